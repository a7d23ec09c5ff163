"""Derive annotators from the paths of files, for formats that do not record who annotated."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePath

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.io.importers.records import shorten_sheet_names
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.documents import MERGED_EXPORT_HEADER, DocumentSheet, read_document_text

PATH_SOURCE_NAME = "(the file's path)"  # for the summary's `columns`
# The directories that tools create inside one annotator's export.
_LAYOUT_DIRECTORIES = {
    *("annotations", "images", "labels", "train", "val", "valid", "test"),
    *("obj_train_data", "obj_valid_data", "obj_test_data"),
}
# For each configuration file that troth exports, the relative directory that holds the documents.
_EXPORT_DOCUMENT_DIRECTORIES = {"data.yaml": "labels", "annotation.conf": "."}


def split_document_paths(sheets: Sequence[DocumentSheet], options: ReadOptions) -> list[tuple[str, str]]:
    """Return (annotator, document) for each of `sheets`, which each annotate one document.

    The annotator is the first directory in which the paths differ, and the document is the rest of the path.
    If there is no such directory, all files have one annotator. The directories inside one of troth's
    exports always belong to the document.
    """
    export_roots = _find_export_roots(sheets[0], options)
    flattened_sheets, documents = zip(
        *(_flatten_export_path(sheet, export_roots) for sheet in sheets), strict=True
    )
    paths = [
        [*parts[:-1], document or parts[-1]]
        for parts, document in zip(_list_distinct_parts(flattened_sheets), documents, strict=True)
    ]
    if all(len(parts) == 1 for parts in paths):
        directories = PurePath(flattened_sheets[0].name).parts[:-1]
        annotator = _remove_layout_directories(directories)[-1:] or ["annotator"]
        pairs = [(annotator[0], parts[0]) for parts in paths]
    else:
        for sheet, parts in zip(sheets, paths, strict=True):
            if len(parts) == 1:
                raise InputError(
                    f"{sheet.name} is not in an annotator's directory, as the other files are. Move it."
                )
        pairs = [(parts[0], "/".join(parts[1:])) for parts in paths]
        if any(len(parts) > 2 for parts in paths) and len({document for _, document in pairs}) == len(pairs):
            raise InputError(
                f"No document occurs in two annotators' directories, such as {quote_value(pairs[0][0])} and "
                f"{quote_value(pairs[-1][0])}. Give each annotator one directory, with the same paths inside."
            )
    (annotator_name, document), count = Counter(pairs).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{quote_value(annotator_name)} has {count} files for {quote_value(document)}. Keep one."
        )
    return pairs


def name_file_annotators(sheets: Sequence[Sheet], objects_by_sheet: Sequence[Collection[str]]) -> list[str]:
    """Return the annotator of each of `sheets`, which each annotate the objects in `objects_by_sheet`.

    That is the first directory in which the paths differ. It is the whole path if a file has no such
    directory, or if two files of one directory share an object.
    """
    paths = _list_distinct_parts(sheets)
    directory_objects = [
        (parts[0], object_id)
        for parts, objects in zip(paths, objects_by_sheet, strict=True)
        for object_id in objects
    ]
    if all(len(parts) > 1 for parts in paths) and len(set(directory_objects)) == len(directory_objects):
        return [parts[0] for parts in paths]
    names = shorten_sheet_names(sheets)
    return names if len(set(names)) == len(names) else [sheet.name for sheet in sheets]


def _find_export_roots(sheet: DocumentSheet, options: ReadOptions) -> set[PurePath]:
    """Return the document directory of each of troth's exports among the companion files of `sheet`."""
    return {
        path.parent / _EXPORT_DOCUMENT_DIRECTORIES[path.name]
        for path, file in sheet.companion_files.items()
        if path.name in _EXPORT_DOCUMENT_DIRECTORIES
        and read_document_text(file, options).startswith(MERGED_EXPORT_HEADER.rstrip())
    }


def _flatten_export_path(sheet: Sheet, export_roots: Collection[PurePath]) -> tuple[Sheet, str | None]:
    """Return `sheet` renamed to lie directly in its export's root, and its document id in that export.

    If `sheet` is below none of `export_roots`, return it unchanged with None.
    """
    path = PurePath(sheet.name)
    for root in path.parents if export_roots else ():
        if root in export_roots:
            return replace(sheet, name=str(root / path.name)), path.relative_to(root).with_suffix(
                ""
            ).as_posix()
    return sheet, None


def _list_distinct_parts(sheets: Sequence[Sheet]) -> list[list[str]]:
    """Return the parts of each path below the common directory, without suffix and layout directories."""
    paths = [name.split("/") for name in shorten_sheet_names(sheets)]
    # A first directory is skipped only if all are layout directories, since `val` may also be a person.
    while all(len(parts) > 1 and parts[0].lower() in _LAYOUT_DIRECTORIES for parts in paths):
        paths = [parts[1:] for parts in paths]
    return [
        [parts[0].removesuffix(".zip"), *_remove_layout_directories(parts[1:-1]), parts[-1]]
        if len(parts) > 1
        else parts
        for parts in paths
    ]


def _remove_layout_directories(directories: Sequence[str]) -> list[str]:
    return [name for name in directories if name.lower() not in _LAYOUT_DIRECTORIES]
