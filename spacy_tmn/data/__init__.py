"""File readers, label handling, splits and the public data sets."""
