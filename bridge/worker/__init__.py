"""The process behind a shim, and the frames that the two exchange. Start at `serving.py`."""
