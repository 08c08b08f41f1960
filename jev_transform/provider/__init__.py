"""What we know about the model: its prices, its cache and its reasoning."""
