"""From a suite to a graph of tasks, each named by all that can change its result."""
