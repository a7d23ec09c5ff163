"""The schema of tags, spans and boxes, and the reading and encoding of their true parts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.core.schema import CLAIM_SCHEMA, Schema
from troth.io import ReadOptions, read_table
from troth.io.dataframes import is_pandas
from troth.truth.claims import Claims
from troth.truth.known_answers import (
    UNCLAIMED,
    build_known_type_error,
    build_unmatched_objects_error,
    find_value_codes,
)
from troth.truth.methods.structured.annotations import KnownParts
from troth.truth.structured_claims import explode_parts

# For each role, the space-separated column names that it is recognized by.
_COLUMN_ALIASES = {
    "start": "start startoffset begin startchar starttime",
    "end": "end endoffset stop endchar endtime",
    "x1": "x1 xmin",
    "y1": "y1 ymin",
    "x2": "x2 xmax",
    "y2": "y2 ymax",
    "value": f"{CLAIM_SCHEMA.column_aliases['value']} labels tags tag",
}


def build_structured_schema(*coordinate_groups: tuple[str, ...]) -> Schema:
    """Return the schema of claims that may have any of `coordinate_groups`, and whose value is optional."""
    coordinates = tuple(name for group in coordinate_groups for name in group)
    return replace(
        CLAIM_SCHEMA,
        required_roles=("source", "object"),
        key_roles=("source", "object", "value", *coordinates),
        optional_roles=("value", *coordinates, "time"),
        column_aliases={**CLAIM_SCHEMA.column_aliases, **_COLUMN_ALIASES},
        numeric_roles=coordinates,
        list_roles=("value",),
        role_groups=tuple(filter(None, coordinate_groups)),
    )


def is_part(coordinates: tuple[str, ...]) -> pl.Expr:
    """Return an expression that is false only for the row of nulls of an object without parts."""
    return pl.col(coordinates[0] if coordinates else "value").is_not_null()


def to_coordinate_matrix(parts: pl.DataFrame, coordinates: tuple[str, ...]) -> Floats:
    """Return the array (n_parts, n_coordinates), which has no columns for tags."""
    columns = (parts[name].cast(pl.Float64).to_numpy() for name in coordinates)
    return np.column_stack([np.zeros((len(parts), 0)), *columns])


def read_true_parts(data: Any, coordinates: tuple[str, ...], options: ReadOptions) -> pl.DataFrame:
    """Return a row of `object`, `value` and `coordinates` for each part, or of nulls for an empty object.

    `data` is a table, a path, or a mapping from each object to its parts. `options` are those of the claims.
    """
    columns = ("object", "value", *coordinates)
    if is_pandas(data, "Series"):
        data = data.to_dict()
    if isinstance(data, Mapping) and "object" not in data:
        data = [
            row for object_id, parts in data.items() for row in _iter_part_rows(object_id, parts, coordinates)
        ]
    if isinstance(data, list | tuple) and not data:
        return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    claim_schema = build_structured_schema(coordinates)
    aliases = {**claim_schema.column_aliases, "value": f"{claim_schema.column_aliases['value']} truth gold"}
    schema = replace(claim_schema, required_roles=("object",), key_roles=columns, column_aliases=aliases)
    table = read_table(data, schema, previous_summary=_build_column_hints(options))
    if not {*coordinates} <= {*table.roles}:
        raise InputError(f"{table.name} needs the columns object, {', '.join(coordinates)}.")
    batches = (explode_parts(batch, coordinates) for table_part in table.parts for batch in table_part())
    truth = pl.concat([batch.rows.select(columns) for batch in batches], how="vertical_relaxed")
    truth = truth.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    return truth.drop_nulls("object").unique(maintain_order=True)


def encode_known_parts(truth: pl.DataFrame, claims: Claims, coordinates: tuple[str, ...]) -> KnownParts:
    """Encode the rows of `truth`, from `read_true_parts`, whose objects occur in `claims`."""
    object_codes = get_indexer(claims.objects, truth["object"])
    known_objects = np.unique(object_codes[object_codes >= 0])
    if not len(known_objects):
        raise build_unmatched_objects_error(truth)
    parts = truth.with_columns(object=object_codes).filter(pl.col("object") >= 0, is_part(coordinates))
    parts = parts.sort("object", *coordinates, "value")
    label_codes, new_labels = _encode_known_labels(claims, parts["value"])
    # Parts that differ only in the spelling of their label are duplicates.
    is_distinct = parts.with_columns(value=label_codes).to_struct().is_first_distinct().to_numpy()
    return KnownParts(
        known_objects,
        np.full(len(known_objects), UNCLAIMED),
        np.full(len(known_objects), np.nan),
        part_object=parts["object"].to_numpy()[is_distinct],
        part_label=label_codes[is_distinct],
        part_coordinates=to_coordinate_matrix(parts, coordinates)[is_distinct],
        new_labels=new_labels,
    )


def _iter_part_rows(object_id: Any, parts: Any, coordinates: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """Yield the rows of one object. A part is a tag, or a sequence of coordinates and an optional label."""
    columns = (*coordinates, "value")
    if not isinstance(parts, list | set | frozenset | tuple):
        parts = [parts]
    for part in parts or [None]:
        cells = part if isinstance(part, list | tuple) else (part,)
        if part is not None and not len(coordinates) <= len(cells) <= len(columns):
            raise InputError(
                f"Give the parts of {quote_value(object_id)} as a list of ({', '.join(columns)})."
            )
        yield {"object": object_id} | dict.fromkeys(columns) | dict(zip(columns, cells, strict=False))


def _build_column_hints(options: ReadOptions) -> dict[str, Any]:
    """Return a summary that makes `read_table` try the column names that were given for the claims."""
    names = {role: options.get_column_name(role) for role in ("object", *_COLUMN_ALIASES)}
    return {"format": "table", "columns": {role: name for role, name in names.items() if name}}


def _encode_known_labels(claims: Claims, labels: pl.Series) -> tuple[Ints, pl.Series]:
    """Return the code of each label, and the unclaimed labels, whose codes follow the claimed ones."""
    values = claims.values  # the last one is null
    if len(values) == 1 and claims.coordinates:  # no claim has a label, so the known labels are ignored
        return np.zeros(len(labels), int), values.clear()
    is_null = labels.is_null().to_numpy()
    if len(labels) and is_null.all():
        raise InputError(
            "The claimed parts have labels, so the known parts need them too, in a column 'value'."
        )
    labels = labels.cast(pl.String)
    is_unclaimed = (find_value_codes(values[:-1], labels, claims.exact) < 0) & ~is_null
    unclaimed_labels = labels.filter(is_unclaimed).unique().sort()
    new_labels = unclaimed_labels.cast(values.dtype, strict=False)
    if new_labels.null_count():
        raise build_known_type_error(unclaimed_labels.filter(new_labels.is_null())[0], values.dtype)
    all_labels = pl.concat([values.cast(pl.String).fill_null(""), unclaimed_labels])
    return find_value_codes(all_labels, labels.fill_null(""), claims.exact), new_labels
