"""What the conversation shows about each result and file, and the local judge's estimate from that."""
