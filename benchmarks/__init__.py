"""Timings beside the peer libraries. `make bench` runs them."""
