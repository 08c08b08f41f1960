"""opencode, whose two generations have different messages and share one shim."""
