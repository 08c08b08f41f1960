"""Jev, the hosted judge. Only `client` imports httpx, and only when a question is asked."""
