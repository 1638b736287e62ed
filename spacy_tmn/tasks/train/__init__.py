"""From a file to a saved pipeline."""
