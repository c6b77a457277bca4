"""Where and when the tasks run: on local processes or on a cluster."""
