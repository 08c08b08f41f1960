"""Leaves old tool output out of a conversation, and keeps what the model still needs."""
