"""A decoder, which is a front end and a network; its checkpoints, and the fastest way to compute it."""
