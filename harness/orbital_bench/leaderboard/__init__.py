"""Entries of per-trial outcomes, and the site computed from them. Only `verification` imports torch."""
