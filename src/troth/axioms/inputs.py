"""Parses the `methods` and `axioms` arguments of `audit` and `prove`."""

import importlib
import runpy
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from troth.axioms.definitions import AXIOMS
from troth.axioms.definitions.base import Axiom, Conjunction
from troth.axioms.operators import Rule
from troth.base.execution import get_choice
from troth.core.errors import InputError
from troth.truth.fit import Resolver
from troth.truth.kinds.registry import KINDS, METHOD_KINDS

# In order of preference. The framework has no labels that objects share, so "open" is first.
CATEGORICAL_KINDS = ("open", "labels")
AUDITABLE_METHODS = KINDS["labels"].methods | KINDS["open"].methods

_ABBREVIATIONS = {"poi": "per-object-independence", "pci": "independence", "u-sums": "unbounded-sums"}


def parse_axioms(axioms: Any) -> list[Axiom | Conjunction]:
    """Look up one name or several, and return the distinct axioms in the order given."""
    names = [_expand_abbreviation(name) for name in _to_nonempty_list(axioms, "axiom")]
    return list(dict.fromkeys(get_choice("axiom", name, AXIOMS) for name in names))


def parse_methods(methods: Any) -> dict[str, Resolver | Rule]:
    """Return the distinct built-in methods and user rules, under the unique names that the result shows.

    `methods` is one or several of: a method's name, a function, or `module:function`. None selects every
    method that takes categorical values.
    """
    if methods is None:
        return dict(AUDITABLE_METHODS)
    methods_by_name: dict[str, Resolver | Rule] = {}
    for specification in _to_nonempty_list(methods, "method"):
        name, method = _parse_method(specification)
        if method not in methods_by_name.values():
            unique_name = f"{name}-{len(methods_by_name) + 1}" if name in methods_by_name else name
            methods_by_name[unique_name] = method
    return methods_by_name


def _parse_method(specification: Any) -> tuple[str, Resolver | Rule]:
    """Return the display name and the method or rule for one element of `methods`."""
    if callable(specification):
        return getattr(specification, "__name__", type(specification).__name__).strip("<>"), specification
    if isinstance(specification, str):
        if ":" in specification:
            return specification, _load_rule(specification)
        if specification in METHOD_KINDS and specification not in AUDITABLE_METHODS:
            raise InputError(
                f"The method {specification} takes only {' or '.join(METHOD_KINDS[specification])}, "
                "and the axioms apply to categorical values."
            )
    method = get_choice("method", _expand_abbreviation(specification), AUDITABLE_METHODS)
    return method.name, method


def _load_rule(specification: str) -> Rule:
    """Import `module:function`, searching the working directory first, or run `file.py:function`."""
    location, _, function_name = specification.rpartition(":")
    is_file = location.endswith(".py")
    directory = str(Path(location).expanduser().resolve().parent if is_file else Path.cwd())
    sys.path.insert(0, directory)
    try:
        importlib.invalidate_caches()
        if is_file:
            namespace = runpy.run_path(str(Path(location).expanduser()))
        else:
            namespace = vars(importlib.import_module(location))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {location}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(directory)
    rule: Rule | None = namespace.get(function_name)
    if not callable(rule):
        raise InputError(f"{location} has no function called {function_name!r}.")
    return rule


def _expand_abbreviation(name: Any) -> str:
    return _ABBREVIATIONS.get(str(name).strip().lower().replace("_", "-"), str(name))


def _to_nonempty_list(argument: Any, noun: str) -> list[Any]:
    """Convert an iterable to a list, and wrap anything else in one. `noun` names an element, for errors."""
    is_collection = isinstance(argument, Iterable) and not isinstance(argument, str)
    elements = list(argument) if is_collection else [argument]
    if not elements:
        raise InputError(f"{noun}s is empty. Name at least one {noun}.")
    return elements
