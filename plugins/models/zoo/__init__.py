"""Any braindecode classifier by name, pruning for six of them, and folding for any network."""
