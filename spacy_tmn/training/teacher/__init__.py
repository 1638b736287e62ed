"""From sentence vectors and a few labels to soft labels. NumPy and SciPy only."""
