"""The baselines, and the tables that set them side by side."""
