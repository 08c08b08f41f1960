"""The activity file has moved, so that the library can write it too."""

from jev_transform.activity import Activity

__all__ = ["Activity"]
