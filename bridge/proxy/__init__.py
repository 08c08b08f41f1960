"""A local proxy that prunes the requests of any client. Start at `app.py`."""
