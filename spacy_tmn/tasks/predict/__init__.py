"""Predicting the rows of files, in one process, in several, or on Ray."""
