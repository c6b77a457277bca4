"""Pure functions of per-trial outcomes. Nothing here imports torch."""
