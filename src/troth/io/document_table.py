"""The table of documents: what is known about the image or text that each object stands for."""

from typing import Any

import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.schema import CLAIM_SCHEMA
from troth.io.dataframes import to_text_series
from troth.io.inference.column_roles import describe_columns
from troth.io.options import ReadOptions
from troth.io.readers.dispatch import open_sheets

_ATTRIBUTE_ALIASES = {
    "text": ("text",),
    "file_name": ("file_name",),
    "width": ("image_width", "width"),
    "height": ("image_height", "height"),
}


def read_document_table(data: Any) -> pl.DataFrame:
    """Read a row of `object` and any of `text`, `file_name`, `width` and `height` for each object.

    Rows may repeat, as in a table of claims, but InputError is raised if an object's rows differ.
    """
    frames = []
    for sheet in open_sheets(data, ("object", "text"), ReadOptions())[0]:
        object_aliases = (*CLAIM_SCHEMA.get_column_aliases("object"), "id")
        selection = sheet.select_columns(
            object=sorted(object_aliases, key="text".__eq__), **_ATTRIBUTE_ALIASES
        )
        if "object" not in selection or len(selection) < 2:
            raise InputError(
                f"{sheet.name} needs the column object, and text, file_name, or width and height. "
                f"{describe_columns(sheet)}"
            )
        for chunk in sheet.iter_chunks(selection):
            columns = {cells.name: to_text_series(cells) for cells in chunk.rows}
            for name in columns.keys() & {"width", "height"}:
                sizes = columns[name].str.strip_chars().cast(pl.Float64, strict=False)
                is_invalid = (columns[name] != "") & ~(sizes.is_finite() & (sizes > 0)).fill_null(False)
                chunk.raise_on_invalid(
                    is_invalid, columns[name], f"is no {name}, which must be a positive number."
                )
                columns[name] = sizes
            frames.append(pl.DataFrame(columns).with_columns(pl.col("object").str.strip_chars()))
    documents = pl.concat(frames, how="diagonal").drop_nulls("object").unique(maintain_order=True)
    for object_id in documents["object"].filter(documents["object"].is_duplicated()).head(1):
        raise InputError(f"The documents have different rows for the object {quote_value(object_id)}.")
    return documents
