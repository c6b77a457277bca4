"""The report's figures. Each function yields none where the run lacks what it needs."""
