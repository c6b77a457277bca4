"""EEGNet: its plugin, its pruning, its folded form and what is computed from that."""
