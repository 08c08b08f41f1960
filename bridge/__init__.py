"""What faces outward: the worker behind the shims, the hosts, and the commands."""
