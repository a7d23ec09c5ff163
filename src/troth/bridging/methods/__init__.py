"""The methods of `rank`: the default `bridge/`, the published factorisations and the plain mean."""
