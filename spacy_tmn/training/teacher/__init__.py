"""The teacher: a sentence encoder that gives soft labels to the texts that have no gold ones."""
