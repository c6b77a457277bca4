"""A whole decoder on an emulated Cortex-M."""
