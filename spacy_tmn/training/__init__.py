"""Running spaCy's training loop: batcher, logger, scaling to the data."""
