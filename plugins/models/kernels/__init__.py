"""Building blocks for compiled CPU kernels, which the architectures share."""
