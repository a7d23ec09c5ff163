"""Reads a classifier's predicted probabilities, and pools them with the claims."""
