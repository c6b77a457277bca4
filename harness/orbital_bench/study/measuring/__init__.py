"""Measurements that join a finished run, from this machine or from a board."""
