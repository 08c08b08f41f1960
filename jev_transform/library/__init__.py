"""The engine for programs that hold their own messages. `jev_transform` exports the public names."""
