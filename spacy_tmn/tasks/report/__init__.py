"""The HTML report on a model and a file."""
