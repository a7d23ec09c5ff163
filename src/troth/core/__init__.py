"""Schemas, errors, id encoding, sharding and the executors. This package imports no other part of troth."""
