"""Attacks propose, the judge decides, and verifiers prove."""
