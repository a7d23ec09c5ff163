"""The `community-notes` method: the core model of X's scorer, from its published guide."""
