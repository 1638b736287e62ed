"""On sentence vectors and arrays: suggestions, the label audit, and trends."""
