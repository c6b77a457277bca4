"""The one loop that trains base models and recovers compressed ones."""
