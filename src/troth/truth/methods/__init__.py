"""The methods of `resolve`: `auto/` (the default), `operators/`, `baselines/` and `structured/`.

The modules beside them hold code that several methods share.
"""
