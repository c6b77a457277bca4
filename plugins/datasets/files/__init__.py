"""The `files` dataset: a user's own recordings."""
