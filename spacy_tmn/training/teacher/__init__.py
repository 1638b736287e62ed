"""The teacher: a sentence encoder that gives soft pseudo-labels to unlabelled texts."""
