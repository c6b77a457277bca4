"""Entries of per-trial outcomes, and the site computed from them. Only attacking one again imports torch."""
