"""A whole decoder as streaming C: from one sample in microvolts to logits."""
