"""From continuous recordings to training, validation and test trials."""
