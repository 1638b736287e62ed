"""What users do, with a file or a folder for each command."""
