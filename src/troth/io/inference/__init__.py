"""Infer the header row and the role of each column."""
