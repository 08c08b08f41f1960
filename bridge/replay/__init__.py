"""Plays recorded sessions back, request by request, to see what pruning would have cost and lost."""
