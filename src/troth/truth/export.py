"""Export the answers of a resolution of boxes or spans, with what its input said about each document."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from troth.base.execution import normalize_choice
from troth.core.errors import InputError, OutputError, mark_option
from troth.core.formatting import escape_control_characters
from troth.io.dataframes import to_text_series
from troth.io.document_table import read_document_table
from troth.io.exporters.annotations import UNLABELLED, AnnotatedDocument, AnnotationSet, Region
from troth.io.exporters.boxes import write_coco, write_yolo
from troth.io.exporters.spans import write_brat, write_conll
from troth.io.manifest import INDEX_FILE_NAME
from troth.io.writer import StrPath, write_directory, write_file
from troth.truth.kinds.base import Kind


class _Exporter(NamedTuple):
    kind_name: str
    write: Callable[[AnnotationSet, Path], None]
    writes_directory: bool


EXPORTERS = {
    "coco": _Exporter("boxes", write_coco, writes_directory=False),
    "yolo": _Exporter("boxes", write_yolo, writes_directory=True),
    "brat": _Exporter("spans", write_brat, writes_directory=True),
    "conll": _Exporter("spans", write_conll, writes_directory=False),
}


def export_answers(
    answers: pl.DataFrame,
    kind: Kind,
    model_tables: Mapping[str, pl.DataFrame],
    path: StrPath,
    format: str,
    documents: Any,
    drop_overlaps: bool,
    input_fingerprints: Sequence[str],
) -> Path:
    """Write `answers` as `Resolution.export` describes. `model_tables` may have documents and categories."""
    format = normalize_choice("format", format, EXPORTERS)
    exporter = EXPORTERS[format]
    if kind.name != exporter.kind_name:
        raise InputError(
            f"{mark_option('format', format)} holds {exporter.kind_name}, but the answers are {kind.name}."
        )
    if drop_overlaps and kind.name != "spans":
        raise InputError(f"{mark_option('drop_overlaps')} applies only to spans.")
    if exporter.writes_directory and (Path(path).expanduser() / INDEX_FILE_NAME).exists():
        raise OutputError(
            f"{escape_control_characters(path)} holds a saved result, which the export would replace. "
            "Choose another output directory, such as one inside it."
        )

    # The documents keep the input's order, and the caller's attributes override the input's.
    attributes_by_object: dict[str, dict[str, Any]] = {}
    for table in (
        model_tables.get("documents"),
        None if documents is None else read_document_table(documents),
    ):
        for row in () if table is None else table.iter_rows(named=True):
            attributes = attributes_by_object.setdefault(row.pop("object"), {})
            attributes |= {name: value for name, value in row.items() if value is not None}
    regions_by_object = _group_regions(answers, kind.coordinates)
    annotated_documents = [
        AnnotatedDocument(
            object_id,
            _drop_overlapping_spans(regions_by_object[object_id])
            if drop_overlaps
            else regions_by_object[object_id],
            **attributes_by_object.get(object_id, {}),
        )
        for object_id in dict.fromkeys([*attributes_by_object, *regions_by_object])
        if object_id in regions_by_object
    ]
    category_ids = dict(model_tables["categories"].rows()) if "categories" in model_tables else {}
    write_contents = partial(exporter.write, AnnotationSet(annotated_documents, category_ids))
    publish = write_directory if exporter.writes_directory else write_file
    return publish(path, write_contents, [documents], input_fingerprints)


def _group_regions(answers: pl.DataFrame, coordinate_names: Sequence[str]) -> dict[str, list[Region]]:
    """Return the accepted regions of each object, by its id as text. An object may have none."""
    rows = answers.select(
        to_text_series(answers["object"]),
        to_text_series(answers["value"]).fill_null(UNLABELLED),
        "probability",
        *coordinate_names,
    )
    regions_by_object: dict[str, list[Region]] = {}
    for object_id, label, probability, *coordinates in rows.iter_rows():
        regions = regions_by_object.setdefault(object_id, [])
        if coordinates[0] is not None:
            regions.append(Region(label, tuple(coordinates), probability))
    return regions_by_object


def _drop_overlapping_spans(spans: Sequence[Region]) -> list[Region]:
    """Keep each span that overlaps no kept one, in descending order of probability and then of length."""
    kept_spans: list[Region] = []
    for span in sorted(
        spans, key=lambda span: (-(span.probability or 0), span.coordinates[0] - span.coordinates[1])
    ):
        start, end = span.coordinates
        if all(end <= kept.coordinates[0] or kept.coordinates[1] <= start for kept in kept_spans):
            kept_spans.append(span)
    return kept_spans
