"""The kinds of answer. `base.py` defines the interface, and `registry.py` lists the implementations."""
