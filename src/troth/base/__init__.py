"""The base classes of every job: methods, fitted models and results."""
