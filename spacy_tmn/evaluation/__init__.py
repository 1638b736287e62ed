"""Scores, calibration and coherence, on arrays and strings only."""
