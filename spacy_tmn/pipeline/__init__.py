"""The spaCy component, its extensions, its scorer and its explanations."""
