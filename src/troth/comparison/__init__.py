"""`troth.compare`: runs several methods of `resolve` or `rank` on one input."""
