"""A trained model as a wheel that needs neither PyTorch nor spacy_tmn."""
