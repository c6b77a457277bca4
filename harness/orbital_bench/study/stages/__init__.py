"""What each kind of task does in a worker. Each has its own module, whose source is part of its key."""
