"""`make gpu-check`: whether a GPU gives the CPU's answers, and how fast."""
