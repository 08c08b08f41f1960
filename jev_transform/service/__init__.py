"""The core beneath every way in. Start at `sessions.py`."""
