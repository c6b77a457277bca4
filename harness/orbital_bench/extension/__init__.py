"""What all plugins share, and the registry that finds them. Each kind lives in the layer that uses it."""
