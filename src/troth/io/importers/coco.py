"""Import COCO detection files, with a file for each annotator or an annotator on each box or image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.schema import PERSON_ALIASES, Schema
from troth.core.table import InputTable
from troth.io.importers.annotator_paths import PATH_SOURCE_NAME, name_file_annotators
from troth.io.importers.records import format_field, resolve_field_name, wrap_structure_errors
from troth.io.importers.rotated_boxes import compute_rotated_bounds
from troth.io.importers.submissions import UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.options import ReadOptions
from troth.io.readers.derived_columns import FILE_COLUMN
from troth.io.readers.documents import DocumentSheet, read_json_document
from troth.io.readers.json_parsing import JsonRecord, flatten_records

_STRUCTURE = "COCO's lists of images, annotations and categories"  # for error messages
_QUESTION = "bbox"
# The fields of an annotation that COCO and its common writers define. Any other may name the annotator.
_STANDARD_FIELDS = {
    *("id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "keypoints"),
    *("num_keypoints", "score", "ignore", "attributes.occluded", "attributes.rotation"),
    *("segmentation.counts", "segmentation.size"),
}
_PERSON_STEMS = (*PERSON_ALIASES.split(), "creator", "createdby")
_ANNOTATOR_NAMES = {stem + suffix for stem in _PERSON_STEMS for suffix in ("", "id", "name")}
# The fields of an image that list who saw it.
_VIEWER_LIST_NAMES = {stem + suffix for stem in _PERSON_STEMS for suffix in ("s", "ids", "list")}


class _CocoFile(NamedTuple):
    name: str
    images: list[JsonRecord]
    annotations: list[JsonRecord]
    categories: dict[str, str]  # the name of each category by its id


def read_coco(sheets: Sequence[DocumentSheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the boxes as claims. The object is the image's file name, since ids differ between files."""
    files = [_parse_file(sheet, options) for sheet in sheets]
    annotator_field = _select_annotator_field(files, options)
    object_field = {None: "file_name", "image_id": "id"}.get(options.object, options.object) or ""
    objects_by_file = [_map_image_ids(file, object_field, annotator_field) for file in files]
    object_sets = [set(objects.values()) for objects in objects_by_file]
    if (
        annotator_field is None
        and len(files) > 1
        and len(set().union(*object_sets)) == sum(map(len, object_sets))
    ):
        raise InputError(
            f"No image has the same {object_field} in {files[0].name} and another file. "
            f"Set {mark_option('object')} to a field of the images that they share, such as id."
        )

    collector = SubmissionCollector("coco")
    file_annotators = name_file_annotators(sheets, object_sets)
    for file, objects, file_annotator in zip(files, objects_by_file, file_annotators, strict=True):
        with wrap_structure_errors(_STRUCTURE, file.name):
            _add_file(collector, file, objects, annotator_field, file_annotator)
    if annotator_field is None:  # otherwise the file says who saw each image
        collector.drop_unopened_tasks()
    column_names = (annotator_field or PATH_SOURCE_NAME, object_field, "category_id")
    table = collector.build_table(schema, options, column_names, None)
    return replace(table, categories=_merge_categories(files))


def _parse_file(sheet: DocumentSheet, options: ReadOptions) -> _CocoFile:
    document = read_json_document(sheet.file, options)
    with wrap_structure_errors(_STRUCTURE, sheet.name):
        categories = {
            str(item["id"]): str(item["name"] or item["id"]) for item in document.get("categories") or ()
        }
        images, annotations = (flatten_records(document[key]) for key in ("images", "annotations"))
        if annotations and not any("bbox" in annotation for annotation in annotations):
            raise InputError(
                f"{sheet.name} has no annotation with a bbox. To read its annotations as a table, set "
                f"{mark_option('sheet', 'annotations')}."
            )
        return _CocoFile(sheet.name, images, annotations, categories)


def _select_annotator_field(files: Sequence[_CocoFile], options: ReadOptions) -> str | None:
    """Return the field of the boxes or images that names the annotator, or None if each file is one.

    Raise InputError if several fields could, or if a single file has only fields of unknown meaning.
    """
    if options.source == FILE_COLUMN:
        return None
    box_fields = dict.fromkeys(name for file in files for box in file.annotations for name in box)
    fields = list(
        box_fields | dict.fromkeys(name for file in files for image in file.images for name in image)
    )
    if options.source is not None:
        return resolve_field_name(options.source, fields, "source", files[0].name, "attributes.")
    candidates = [
        name for name in fields if normalize_column_name(name.rpartition(".")[2]) in _ANNOTATOR_NAMES
    ]
    if len(candidates) == 1:
        annotators = {
            format_field(record.get(candidates[0]))
            for file in files
            for record in file.annotations + file.images
        }
        # Separate installations of a tool give each annotator the same id.
        return candidates[0] if len(annotators - {None}) > 1 or len(files) == 1 else None
    if not candidates and len(files) == 1:
        candidates = [name for name in box_fields if name not in _STANDARD_FIELDS]
    if candidates:
        raise InputError(
            f"{files[0].name}: the annotator may be any of {', '.join(map(quote_value, candidates[:20]))}. "
            f"Choose one, as in {mark_option('source', candidates[0])}. "
            f"If each file is one annotator's, set {mark_option('source', FILE_COLUMN)}."
        )
    return None


def _map_image_ids(file: _CocoFile, object_field: str, annotator_field: str | None) -> dict[str, str]:
    """Return the object of each image id. Raise InputError if two images would be confused."""
    with wrap_structure_errors(f"images that each have id and {object_field}", file.name):
        objects = {str(image["id"]): str(format_field(image[object_field])) for image in file.images}
    keys = Counter((str(image[object_field]), str(image.get(annotator_field or ""))) for image in file.images)
    id_pairs = {(str(image["id"]), str(image[object_field])) for image in file.images}
    if len(id_pairs) > len(objects):
        raise InputError(f"{file.name} gives one id to several images.")
    # If the boxes name their annotator, a file may repeat an image for each of them.
    if annotator_field is None and len(keys) < len(objects):
        (repeated_value, _), _ = keys.most_common(1)[0]
        raise InputError(
            f"{file.name} has several images with the {object_field} {quote_value(repeated_value)}. "
            f"If they differ, set {mark_option('object', 'id')}."
        )
    return objects


def _add_file(
    collector: SubmissionCollector,
    file: _CocoFile,
    objects: dict[str, str],
    annotator_field: str | None,
    file_annotator: str,
) -> None:
    """Add a submission for each image and each annotator who saw it or drew on it."""
    boxes_by_submission: dict[tuple[str | None, str], list[JsonRecord]] = {}
    image_annotators: dict[str, str | None] = {}
    for image in file.images:
        image_id = str(image["id"])
        viewers: list[str | None] = [file_annotator]
        if annotator_field is not None:
            viewers = _list_viewers(image, annotator_field)
        image_annotators[image_id] = (
            file_annotator if annotator_field is None else _format_annotator(image.get(annotator_field))
        )
        for viewer in viewers:
            boxes_by_submission.setdefault((viewer, objects[image_id]), [])
        collector.describe_task(
            objects[image_id],
            file_name=image.get("file_name"),
            image_id=image_id,
            width=image.get("width"),
            height=image.get("height"),
        )
    listed_objects = {object_id for _, object_id in boxes_by_submission}
    for box in file.annotations:
        image_id = str(box["image_id"])
        if image_id not in objects:
            raise InputError(
                f"{file.name}: an annotation has the image_id {quote_value(image_id)}, which no image has."
            )
        annotator = _format_annotator(box.get(annotator_field or "")) or image_annotators[image_id]
        if objects[image_id] in listed_objects and (annotator, objects[image_id]) not in boxes_by_submission:
            raise InputError(
                f"{file.name}: a box of {quote_value(objects[image_id])} has the {annotator_field} "
                f"{quote_value(annotator)}, whom the image does not list among its annotators."
            )
        boxes_by_submission.setdefault((annotator, objects[image_id]), []).append(box)

    seen_objects = {object_id for _, object_id in boxes_by_submission}
    collector.dropped["image with no annotator"] += len(set(objects.values()) - seen_objects)
    for (annotator, object_id), boxes in boxes_by_submission.items():
        collector.add_submission(annotator, object_id)
        if not sum(_add_box(collector, box, file) for box in boxes):
            collector.add_answer(_QUESTION, "box")


def _list_viewers(image: JsonRecord, annotator_field: str) -> list[str | None]:
    """Return the annotators who, according to the image's own fields, have seen it."""
    viewers = [image[annotator_field]] if image.get(annotator_field) is not None else []
    for name, value in image.items():
        if isinstance(value, list) and normalize_column_name(name) in _VIEWER_LIST_NAMES:
            viewers += value
    return list(map(_format_annotator, viewers))


def _format_annotator(value: object) -> str | None:
    return (format_field(value) or "").strip() or None


def _add_box(collector: SubmissionCollector, annotation: JsonRecord, file: _CocoFile) -> bool:
    """Add the annotation's `bbox` of x, y, width and height. Return whether it is one object's box."""
    if str(annotation.get("iscrowd")).lower() in ("1", "true"):
        collector.dropped["crowd region"] += 1
        return False
    x, y, width, height = map(float, annotation.get("bbox") or (0, 0, 0, 0))
    if not width or not height:
        collector.dropped[UNSUPPORTED_REGION_REASON] += 1
        return False
    category_id = format_field(annotation.get("category_id"))
    if file.categories and category_id is not None and category_id not in file.categories:
        raise InputError(
            f"{file.name}: the category_id {quote_value(category_id)} is not among its categories."
        )
    label = file.categories.get(category_id or "", category_id)
    degrees = float(annotation.get("attributes.rotation") or 0)  # CVAT's rotation of bbox about its centre
    corners = compute_rotated_bounds(x, y, width, height, degrees, pivot_share=0.5)
    collector.add_answer(_QUESTION, "box", [label], corners)
    return True


def _merge_categories(files: Sequence[_CocoFile]) -> pl.DataFrame:
    """Return `value` and `id` for each category name, with the id from the first file that has the name."""
    pairs = [(name, category_id) for file in files for category_id, name in file.categories.items()]
    categories = pl.DataFrame(pairs, {"value": pl.String, "id": pl.String}, orient="row")
    return categories.unique("value", keep="first", maintain_order=True).cast({"id": pl.Int64}, strict=False)
