"""Reads the objects' features, converts text to vectors, and trains a classifier on the crowd's labels."""
