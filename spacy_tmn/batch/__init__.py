"""Predicting files: inputs, outputs, the process pool and Ray."""
