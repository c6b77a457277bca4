"""ShallowConvNet: braindecode's ShallowFBCSPNet, with its pruning, kernels and bounds."""
