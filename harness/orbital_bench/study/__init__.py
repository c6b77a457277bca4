"""Suite to plan, plan to tasks, tasks to store."""
