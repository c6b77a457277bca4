"""Trained decoders: their checkpoints, their size and their fast paths."""
