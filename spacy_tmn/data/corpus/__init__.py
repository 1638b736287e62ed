"""From rows to labels, splits and DocBins."""
