"""Normalising, counting and choosing words, and their vectors. NumPy only."""
