"""One plain description of a network, which folding, kernels, bounds, pruning and export all read."""
