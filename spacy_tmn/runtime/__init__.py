"""Decisions and the saved files. NumPy only."""
