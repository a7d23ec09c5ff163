"""Import YOLO labels: a directory for each annotator, with a text file for each image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.annotator_paths import PATH_SOURCE_NAME, split_document_paths
from troth.io.importers.records import wrap_structure_errors
from troth.io.importers.submissions import UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.options import ReadOptions
from troth.io.readers.documents import (
    IMAGE_SUFFIXES,
    YOLO_CLASS_FILE_NAMES,
    DocumentSheet,
    read_document_text,
)
from troth.io.readers.files import InputFile

_QUESTION = "box"
_LINE_STRUCTURE = "a class index, x_center, y_center, width and height from 0 to 1, and perhaps a confidence"
_MAX_SHARE = 1.5  # a box may overhang its image, but a larger number is a count of pixels

_ClassNames = dict[int, str]


def read_yolo(sheets: Sequence[DocumentSheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the boxes as claims, with coordinates that are shares of the image's size."""
    companion_files = sheets[0].companion_files
    names_by_directory = _read_class_names(companion_files, options)
    collector = SubmissionCollector("yolo")
    pairs = split_document_paths(sheets, options)
    image_paths = [path for path in companion_files if path.suffix.lower() in IMAGE_SUFFIXES]
    image_suffixes = {path.stem: path.suffix for path in image_paths}
    for sheet, (annotator, image) in zip(sheets, pairs, strict=True):
        class_names = _select_class_names(sheet, names_by_directory)
        collector.add_submission(annotator, image)
        suffix = image_suffixes.get(PurePath(image).name)
        collector.describe_task(image, file_name=suffix and image + suffix, relative_extent=1)
        box_count = 0
        for line_number, line in enumerate(read_document_text(sheet.file, options).split("\n"), 1):
            if line.strip():
                box_count += _add_box(collector, line, class_names, f"{sheet.name}, line {line_number}")
        if not box_count:
            collector.add_answer(_QUESTION, "box")
    _add_background_images(collector, sheets, pairs, image_paths)
    collector.drop_unopened_tasks(sort_by_id=True)

    table = collector.build_table(schema, options, (PATH_SOURCE_NAME, "(the file's name)", "class"), None)
    # COCO's category ids start at 1.
    categories = [(name, index + 1) for names in names_by_directory.values() for index, name in names.items()]
    frame = pl.DataFrame(categories, {"value": pl.String, "id": pl.Int64}, orient="row")
    return replace(table, categories=frame.unique("value", keep="first", maintain_order=True))


def _read_class_names(
    files: Mapping[PurePath, InputFile], options: ReadOptions
) -> dict[PurePath, _ClassNames]:
    """Return the class names by index, for each directory that has a file of them."""
    names_by_directory = {}
    for path, file in files.items():
        if file.base_name not in YOLO_CLASS_FILE_NAMES:
            continue
        text = read_document_text(file, options)
        if file.base_name.endswith(".yaml"):
            names_by_directory[path.parent] = _parse_yaml_names(text, file.name)
        else:
            names_by_directory[path.parent] = dict(enumerate(map(str.strip, text.strip().split("\n"))))
    return names_by_directory


def _parse_yaml_names(text: str, file_name: str) -> _ClassNames:
    """Return the `names` of a dataset's configuration, which are a list or a mapping from indices."""
    import yaml

    with wrap_structure_errors("YAML with a list or mapping of class names under `names`", file_name):
        try:
            names = yaml.load(text, yaml.BaseLoader)["names"]  # keeps a class such as `no` as text
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(file_name) from error
        items = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): name.strip() for index, name in items}


def _select_class_names(
    sheet: DocumentSheet, names_by_directory: Mapping[PurePath, _ClassNames]
) -> _ClassNames:
    """Return the names in the closest directory above `sheet`, or else the input's only names, if any."""
    for directory in PurePath(sheet.name).parents:
        if directory in names_by_directory:
            return names_by_directory[directory]
    first_names, *other_names = names_by_directory.values() or [{}]
    if any(names != first_names for names in other_names):
        raise InputError(
            f"{sheet.name} has no classes.txt, and those of the other annotators differ. Add one."
        )
    return first_names


def _add_box(collector: SubmissionCollector, line: str, class_names: _ClassNames, location: str) -> bool:
    """Add the box on `line`, and return whether it has an area."""
    with wrap_structure_errors(_LINE_STRUCTURE, location):
        class_number, x, y, width, height, *confidence = map(float, line.split())
        is_relative = all(abs(number) <= _MAX_SHARE for number in (x, y, width, height))
        if len(confidence) > 1 or not is_relative or class_number < 0 or not class_number.is_integer():
            raise ValueError(line)
    class_index = int(class_number)
    if class_names and class_index not in class_names:
        raise InputError(
            f"{location}: the class {quote_value(class_index)} is not among the {len(class_names)} names."
        )
    if not width or not height:
        collector.dropped[UNSUPPORTED_REGION_REASON] += 1
        return False
    corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    collector.add_answer(_QUESTION, "box", [class_names.get(class_index, class_index)], corners)
    return True


def _add_background_images(
    collector: SubmissionCollector,
    sheets: Sequence[DocumentSheet],
    pairs: Sequence[tuple[str, str]],
    image_paths: Sequence[PurePath],
) -> None:
    """Add an empty answer for each image that has no label file, in a directory of an annotator's images.

    Such a directory is the label directory itself, or its counterpart with `images` in place of `labels`.
    """
    owners_by_directory = {}
    for sheet, (annotator, image) in zip(sheets, pairs, strict=True):
        parts = PurePath(sheet.name).parent.parts
        for directory in (parts, tuple("images" if part == "labels" else part for part in parts)):
            owners_by_directory[directory] = (annotator, image.removesuffix(PurePath(image).name))
    labelled_pairs = set(pairs)
    for path in image_paths:
        annotator, prefix = owners_by_directory.get(path.parent.parts, ("", ""))
        if annotator and (annotator, prefix + path.stem) not in labelled_pairs:
            collector.add_submission(annotator, prefix + path.stem)
            collector.describe_task(prefix + path.stem, file_name=prefix + path.name, relative_extent=1)
            collector.add_answer(_QUESTION, "box")
