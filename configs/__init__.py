"""The shipped training configs, installed as `spacy_tmn.configs`."""
