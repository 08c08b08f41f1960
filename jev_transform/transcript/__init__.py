"""A host's messages in our neutral form: messages, calls, shell commands and markers."""
