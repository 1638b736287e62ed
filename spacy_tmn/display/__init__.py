"""Explanations and topics as HTML and terminal text."""
