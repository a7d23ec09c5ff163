"""Diagnostics for a labelling project, each computed from a resolution's tables when it is requested."""
