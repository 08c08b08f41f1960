"""What is remembered about one conversation between its requests."""
