"""A run's report: one offline page, and its figures and tables as files. Nothing here imports torch."""
