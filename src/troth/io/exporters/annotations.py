"""The input of the exporters, and the naming rules that they share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value

UNLABELLED = "unlabelled"  # the label of a region that has none, since every format requires one
_UNSAFE_CHARACTERS = re.compile(r'[<>:"|?*\x00-\x1f]|^\.')  # invalid on Windows, or hiding the file
_MAX_FILE_NAME_BYTES = 240  # common file systems allow 255, including the suffix


class Region(NamedTuple):
    """One accepted span or box."""

    label: str
    coordinates: tuple[float, ...]  # (start, end) or (x1, y1, x2, y2)
    probability: float | None


@dataclass(frozen=True)
class AnnotatedDocument:
    """One image or text with its regions. An attribute that the input did not give is None."""

    object: str
    regions: Sequence[Region]
    text: str | None = None
    is_tokenized: bool | None = None  # whether `text` is a sequence of tokens joined by single spaces
    file_name: str | None = None
    image_id: int | None = None
    width: float | None = None  # in pixels
    height: float | None = None
    relative_extent: float | None = None  # the coordinate of the far edges: 1 or 100, or None for pixels

    def get_size(self, format: str) -> tuple[float, float]:
        """Return (width, height); raise InputError if the size is unknown."""
        if not self.width or not self.height:
            raise self._build_missing_error(format, "the image's size", "width and height")
        return self.width, self.height

    def get_text_spans(self, format: str) -> tuple[str, list[tuple[int, int, Region]]]:
        """Return the text and each region's (start, end, region), in order of position.

        Raise InputError if the text is unknown, or if a region is not a range of its characters.
        """
        if self.text is None:
            raise self._build_missing_error(format, "the text", "text")
        spans = []
        for region in sorted(self.regions, key=lambda region: (region.coordinates, region.label)):
            start, end = region.coordinates
            if start % 1 or end % 1 or not 0 <= start < end <= len(self.text):
                raise InputError(
                    f"The span from {start:g} to {end:g} of {quote_value(self.object)} is not a range of the "
                    f"{len(self.text):,} characters of its text."
                )
            spans.append((int(start), int(end), region))
        return self.text, spans

    def _build_missing_error(self, format: str, attribute: str, columns: str) -> InputError:
        return InputError(
            f"{mark_option('format', format)} requires {attribute}, which is unknown for "
            f"{quote_value(self.object)}. Pass a table of object, {columns} as {mark_option('documents')}."
        )


@dataclass(frozen=True)
class AnnotationSet:
    """The documents to write, and the input's id of each label, which may be None."""

    documents: Sequence[AnnotatedDocument]
    category_ids: dict[str, int | None] = field(default_factory=dict)

    def list_labels(self) -> list[str]:
        """Return the input's labels in the order of their ids, and then any other labels in sort order."""
        used_labels = {region.label for document in self.documents for region in document.regions}
        declared_labels = sorted(self.category_ids, key=lambda label: self.category_ids[label] or 0)
        return declared_labels + sorted(used_labels - self.category_ids.keys())


def replace_label_spaces(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to one with underscores for whitespace. Raise InputError if two would become equal."""
    labels_by_name: dict[str, str] = {}
    for label in labels:
        other_label = labels_by_name.setdefault(re.sub(r"\s", "_", label), label)
        if other_label != label:
            raise InputError(
                f"The labels {quote_value(other_label)} and {quote_value(label)} would get one name."
            )
    return {label: name for name, label in labels_by_name.items()}


def build_relative_paths(names: Iterable[str]) -> list[str]:
    """Convert each name to a path that stays inside a directory; raise InputError if two paths are equal.

    A relative path keeps its directories. Of a URL or any other path, only the last part remains.
    """
    names_by_key: dict[str, str] = {}
    paths = []
    for name in names:
        parts = name.replace("\\", "/").split("/")
        if any(part in ("", ".", "..") or ":" in part for part in parts):
            parts = parts[-1:]
        parts = [_UNSAFE_CHARACTERS.sub(lambda match: f"%{ord(match[0]):02X}", part) for part in parts]
        path = "/".join(parts)
        if not all(0 < len(part.encode()) <= _MAX_FILE_NAME_BYTES for part in parts):
            problem = f"{quote_value(name, 80)} cannot be the name of a file."
        elif path.casefold() in names_by_key:  # some file systems ignore case
            other_name = names_by_key[path.casefold()]
            problem = f"{quote_value(other_name, 80)} and {quote_value(name, 80)} would share a file."
        else:
            names_by_key[path.casefold()] = name
            paths.append(path)
            continue
        raise InputError(f"{problem} Pass a table of object and file_name as {mark_option('documents')}.")
    return paths


def write_text_file(path: Path, text: str) -> None:
    """Write `text` as UTF-8 with its line endings unchanged, and create any missing directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
