"""Topic Memory Networks for short text classification in spaCy."""
