"""Hides secrets in text that leaves the process."""
