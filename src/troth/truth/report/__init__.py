"""The report of a resolution."""
