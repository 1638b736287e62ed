"""What has changed between periods, and which kinds of text are new."""
