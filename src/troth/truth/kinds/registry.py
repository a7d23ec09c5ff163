"""Every kind of answer by name, and the kinds that each method accepts."""

from dataclasses import replace

from troth.core.schema import CLAIM_SCHEMA
from troth.truth.kinds.base import Kind
from troth.truth.kinds.boxes import BoxesKind
from troth.truth.kinds.categorical import LabelsKind, OpenValuesKind
from troth.truth.kinds.numbers import NumbersKind
from troth.truth.kinds.ratings import RatingsKind
from troth.truth.kinds.spans import SpansKind
from troth.truth.kinds.tags import TagsKind
from troth.truth.kinds.text import TextKind
from troth.truth.structured_truth import build_structured_schema

# `detect_from_columns` is tried in this order.
_ALL_KINDS = (
    LabelsKind(),
    RatingsKind(),
    OpenValuesKind(),
    NumbersKind(),
    BoxesKind(),
    SpansKind(),
    TagsKind(),
    TextKind(),
)

KINDS: dict[str, Kind] = {kind.name: kind for kind in _ALL_KINDS}

# For each method's name, the names of the kinds that it accepts.
METHOD_KINDS = {
    method: tuple(name for name, candidate in KINDS.items() if method in candidate.method_names)
    for kind in _ALL_KINDS
    for method in kind.method_names
}
DEFAULT_METHOD = "auto"

# The schema for reading claims before their kind is known.
ANY_KIND_SCHEMA = replace(
    build_structured_schema(*(kind.coordinates for kind in _ALL_KINDS)),
    key_roles=CLAIM_SCHEMA.key_roles,
    list_roles=("value",),
)
