"""Reads the providers' message formats into a transcript, and applies edits to them. Start at `reader.py`."""
