"""What a plugin is, and how the harness finds it."""
