"""The text that stands in for a result that was cut."""
