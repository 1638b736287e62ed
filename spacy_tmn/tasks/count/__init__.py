"""How many texts of each label a file has."""
