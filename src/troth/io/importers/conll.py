"""Import CoNLL files, which have a line for each token with its BIO tags, and a blank line after a sentence.

The object is the sentence's text, with its tokens joined by spaces. Spans count characters of that text.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.annotator_paths import PATH_SOURCE_NAME, name_file_annotators
from troth.io.importers.submissions import SubmissionCollector
from troth.io.options import ReadOptions
from troth.io.readers.documents import CONLL_TAG_PATTERN, DocumentSheet, read_document_text, split_conll_line

_QUESTION = "span"
_CHUNK_TAGS = {"B-NP", "I-NP"}  # CoNLL-2003 has a column of syntactic chunks before its entities

_Sentence = list[list[str]]  # the fields of each token


def read_conll(sheets: Sequence[DocumentSheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the tagged spans as claims. The annotator is the file, or each of several columns of tags."""
    sentences_by_sheet = [_read_sentences(sheet, options) for sheet in sheets]
    annotators = name_file_annotators(sheets, [[sheet.file.base_name] for sheet in sheets])
    collector = SubmissionCollector("conll")
    first_texts: dict[str, tuple[str, str]] = {}  # a file's name and its text, by the text without spaces
    occurrence_counts = Counter[tuple[str, str]]()  # by annotator and text
    for sheet, sentences, annotator in zip(sheets, sentences_by_sheet, annotators, strict=True):
        tag_indices = _find_tag_columns(sentences)
        token_index = int(_has_token_numbers(sentences, len(tag_indices)))
        for sentence in sentences:
            tokens = [fields[token_index] for fields in sentence]
            text = " ".join(tokens)
            first_name, first_text = first_texts.setdefault("".join(tokens), (sheet.name, text))
            if (
                first_text != text
                and first_name != sheet.name
                and not occurrence_counts[annotator, first_text]
            ):
                raise InputError(
                    f"{first_name} and {sheet.name} split {quote_value(text, 80)} into different tokens."
                )
            occurrence_counts[annotator, text] += 1
            occurrence = occurrence_counts[annotator, text]
            object_id = text if occurrence == 1 else f"{text} ({occurrence})"
            collector.describe_task(object_id, text=text, is_tokenized=True)
            for tag_index in tag_indices:
                source = annotator
                if len(tag_indices) > 1:
                    source = f"{annotator}/{tag_index - tag_indices[0] + 1}"
                _add_sentence(
                    collector, source, object_id, tokens, [fields[tag_index] for fields in sentence]
                )
    return collector.build_table(schema, options, (PATH_SOURCE_NAME, "(the sentence)", "tag"), None)


def _read_sentences(sheet: DocumentSheet, options: ReadOptions) -> list[_Sentence]:
    """Return the sentences. Raise InputError for a line that is not a token with a tag in its last field."""
    sentences: list[_Sentence] = [[]]
    for line_number, line in enumerate(read_document_text(sheet.file, options).split("\n"), 1):
        if fields := split_conll_line(line):
            if len(fields) < 2 or not CONLL_TAG_PATTERN.fullmatch(fields[-1]):
                raise InputError(
                    f"{sheet.name}, line {line_number}: expected a token and a tag such as O or B-ORG; "
                    f"got {quote_value(line.strip(), 80)}."
                )
            sentences[-1].append(fields)
        elif not line.strip():
            sentences.append([])
    return list(filter(None, sentences))


def _find_tag_columns(sentences: Sequence[_Sentence]) -> list[int]:
    """Return the negative indices of the last columns that hold only tags, up to any column of chunks."""
    lines = [fields for sentence in sentences for fields in sentence]
    column_count = 1
    while column_count + 1 < min(map(len, lines), default=0):
        cells = {fields[-column_count - 1] for fields in lines}
        if not all(map(CONLL_TAG_PATTERN.fullmatch, cells)) or cells & _CHUNK_TAGS:
            break
        column_count += 1
    return list(range(-column_count, 0))


def _has_token_numbers(sentences: Sequence[_Sentence], tag_column_count: int) -> bool:
    """Return whether the first column numbers each sentence's tokens from 0 or 1, and is not the token."""
    return all(
        fields[0] in (str(index), str(index + 1)) and len(fields) > tag_column_count + 1
        for sentence in sentences
        for index, fields in enumerate(sentence)
    )


def _add_sentence(
    collector: SubmissionCollector, annotator: str, object_id: str, tokens: Sequence[str], tags: Sequence[str]
) -> None:
    """Add one annotator's spans, unless a `?` shows that the annotator did not tag the whole sentence."""
    if "?" in tags:
        collector.dropped["partly tagged sentence"] += set(tags) != {"?"}
        return
    collector.add_submission(annotator, object_id)
    token_starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))
    spans = list(_decode_tags(tags))
    for start_index, stop_index, label in spans:
        offsets = (token_starts[start_index], token_starts[stop_index] - 1)
        collector.add_answer(_QUESTION, "span", [label or None], offsets)
    if not spans:
        collector.add_answer(_QUESTION, "span")


def _decode_tags(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield (first token, token after the last, label) for each span.

    As in IOB1, a tag that continues no open span with its label starts one.
    """
    start_index = None
    open_label = ""
    for index, tag in enumerate([*tags, "O"]):
        prefix, _, label = tag.partition("-")
        if start_index is not None and (prefix not in "IEL" or label != open_label):
            yield start_index, index, open_label
            start_index = None
        if start_index is None and prefix != "O":
            start_index = index
            open_label = label
        if start_index is not None and prefix in "ELSU":
            yield start_index, index + 1, open_label
            start_index = None
