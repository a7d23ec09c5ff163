"""Keeps the schema names in the OpenAPI document independent of class names."""

from collections.abc import Callable
from typing import TypeVar

_ModelClass = TypeVar("_ModelClass", bound=type)


def set_schema_name(schema_name: str) -> Callable[[_ModelClass], _ModelClass]:
    """Return a class decorator that publishes a model as `schema_name`, on which generated clients depend.

    Pydantic has no such option: it takes a schema's key from `__qualname__` and its title from `__name__`.
    """

    def rename_class(model: _ModelClass) -> _ModelClass:
        model.__name__ = schema_name
        model.__qualname__ = schema_name
        return model

    return rename_class
