"""The contract of each kind of plugin, one to a file."""
