"""Write spans as a directory in brat's standoff format, or as a CoNLL file with IOB2 tags."""

import re
import unicodedata
from bisect import bisect_left
from itertools import pairwise
from pathlib import Path

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.exporters.annotations import (
    AnnotatedDocument,
    AnnotationSet,
    build_relative_paths,
    replace_label_spaces,
    write_text_file,
)
from troth.io.readers.documents import MERGED_EXPORT_HEADER

_LINE_PATTERN = re.compile(r"[^\r\n]+")
_TOKENIZED_PATTERN = re.compile(r"[^ ]+")
_WORD_PATTERN = re.compile(r"\S+")
_TOKEN_CATEGORIES = "LMN"  # Unicode's letters, marks and numbers; any other character is a token by itself


def write_brat(annotations: AnnotationSet, directory: Path) -> None:
    """Write `NAME.txt` and `NAME.ann` for each document, and the labels as `annotation.conf`."""
    label_names = replace_label_spaces(annotations.list_labels())
    # The id of a CoNLL sentence is its text, which is no usable file name.
    names = (
        document.file_name or (f"sentence-{number}" if document.is_tokenized else document.object)
        for number, document in enumerate(annotations.documents, 1)
    )
    paths = build_relative_paths(name.removesuffix(".txt") for name in names)
    for document, path in zip(annotations.documents, paths, strict=True):
        text, spans = document.get_text_spans("brat")
        lines = []
        for number, (start, end, region) in enumerate(spans, 1):
            # An annotation is one line of its file, so a span has a fragment for each line of the text.
            fragments = list(_LINE_PATTERN.finditer(text, start, end))
            if not fragments:
                raise InputError(f"A span of {quote_value(document.object)} covers only line breaks.")
            offsets = ";".join(f"{fragment.start()} {fragment.end()}" for fragment in fragments)
            covered_text = " ".join(fragment[0] for fragment in fragments)
            lines.append(f"T{number}\t{label_names[region.label]} {offsets}\t{covered_text}\n")
        write_text_file(directory / f"{path}.txt", text)
        write_text_file(directory / f"{path}.ann", "".join(lines))
    entity_types = "".join(f"{name}\n" for name in label_names.values())
    configuration = f"[entities]\n{entity_types}[relations]\n[events]\n[attributes]\n"
    write_text_file(directory / "annotation.conf", MERGED_EXPORT_HEADER + configuration)


def write_conll(annotations: AnnotationSet, path: Path) -> None:
    """Write a line of `token<tab>tag` for each token, and a blank line after each document."""
    label_names = replace_label_spaces(annotations.list_labels())
    lines = []
    for document in annotations.documents:
        text, spans = document.get_text_spans("conll")
        token_ranges = _split_tokens(document, text, {offset for span in spans for offset in span[:2]})
        token_starts = [start for start, _ in token_ranges]
        tags = ["O"] * len(token_ranges)
        for start, end, region in spans:
            indices = range(bisect_left(token_starts, start), bisect_left(token_starts, end))
            if not indices or any(tags[index] != "O" for index in indices):
                problem = (
                    f"overlaps another. Set {mark_option('drop_overlaps', True)} to keep the more probable"
                    if indices
                    else "covers no token"
                )
                raise InputError(
                    f"CoNLL has one tag for each token, but the span from {start} to {end} of "
                    f"{quote_value(document.object, 80)} {problem}."
                )
            for index in indices:
                tags[index] = f"{'B' if index == indices[0] else 'I'}-{label_names[region.label]}"
        lines += [f"{text[start:end]}\t{tag}\n" for (start, end), tag in zip(token_ranges, tags, strict=True)]
        lines.append("\n")
    write_text_file(path, "".join(lines))


def _split_tokens(document: AnnotatedDocument, text: str, span_offsets: set[int]) -> list[tuple[int, int]]:
    """Return the (start, end) of each token. A token also ends at each of `span_offsets`.

    Text that is not tokenized is split at whitespace and around each punctuation mark or symbol.
    """
    token_ranges: list[tuple[int, int]] = []
    for word in (_TOKENIZED_PATTERN if document.is_tokenized else _WORD_PATTERN).finditer(text):
        boundaries = {*word.span(), *span_offsets.intersection(range(*word.span()))}
        if not document.is_tokenized and not word[0].isalnum():
            for offset, character in enumerate(word[0], word.start()):
                if unicodedata.category(character)[0] not in _TOKEN_CATEGORIES:
                    boundaries |= {offset, offset + 1}
        token_ranges += pairwise(sorted(boundaries))
    return token_ranges
