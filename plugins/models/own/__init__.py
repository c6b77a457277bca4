"""The user's own network, from a file that they name on the command line."""
