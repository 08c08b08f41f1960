"""The user's settings, and where they and our stored data are found."""
