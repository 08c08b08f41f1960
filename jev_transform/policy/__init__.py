"""Decides what to cut and when. Nothing in this folder does I/O or changes its arguments. Start at `plan.py`."""
