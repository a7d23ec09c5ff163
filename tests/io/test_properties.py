"""Property tests of the readers: round trips through every format, and fuzzing with corrupted files."""

import contextlib
import csv
import gzip
import io
import json
import os

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from tests.support.exports import LABEL_STUDIO_TASKS, POLIS_VOTE_LOG, POLIS_VOTE_MATRIX, make_mturk_batch
from tests.support.file_formats import CLAIM_ROLES, PET_FILES_BY_FORMAT, build_workbook, build_zip
from tests.support.reading import CLAIM_HEADER, parse_claims, parse_votes

EXAMPLE_MULTIPLIER = int(os.environ.get("TROTH_EXAMPLES", 1))  # raise it for a longer search


def is_unambiguous_cell(cell):
    """Exclude text that the CSV reader may reject as merged rows, or read as an escaped formula."""
    is_escaped = cell.startswith("'") and cell.lstrip("'")[:1] in ("\n", "\t")
    return not is_escaped and ("\n" not in cell or not set(cell) & set(",;\t"))


special_cells = st.sampled_from(
    ["NA", "null", "007", "7", "1e5", "=1+1", "true", '"', "#", "sep=;", "{", "x^"]
)
random_cells = st.text("ab ,;|\t\n\"'\\é猫🙂", min_size=1, max_size=6)
cells = (special_cells | random_cells).map(str.strip).filter(bool).filter(is_unambiguous_cell)
claim_tables = st.dictionaries(st.tuples(cells, cells), cells, min_size=1, max_size=8).map(
    lambda values_by_key: [(*key, value) for key, value in values_by_key.items()]
)


def format_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def build_matrix(claims):
    """Return a header of sources, and a row for each object."""
    sources = sorted({claim[0] for claim in claims})
    object_ids = sorted({claim[1] for claim in claims})
    values = {(source, object_id): value for source, object_id, value in claims}
    rows = [
        [object_id, *(values.get((source, object_id), "") for source in sources)] for object_id in object_ids
    ]
    return [["object", *sources], *rows]


def build_parquet(claims):
    buffer = io.BytesIO()
    pl.DataFrame(claims, CLAIM_ROLES, orient="row").write_parquet(buffer)
    return buffer.getvalue()


def build_records(claims):
    return [dict(zip(CLAIM_ROLES, claim, strict=True)) for claim in claims]


SERIALIZERS_BY_FORMAT = {
    "csv": lambda claims: format_csv([CLAIM_ROLES, *claims]),
    "tsv": lambda claims: format_csv([CLAIM_ROLES, *claims], delimiter="\t", lineterminator="\n").encode(
        "utf-16"
    ),
    "quoted": lambda claims: format_csv(
        [["Title"], [], CLAIM_ROLES, *claims], delimiter=";", quoting=csv.QUOTE_ALL
    ),
    "gzip": lambda claims: gzip.compress(format_csv([CLAIM_ROLES, *claims]).encode()),
    "zip": lambda claims: build_zip(
        {f"{shard}.csv": format_csv([CLAIM_ROLES, *claims[shard::2]]) for shard in range(2)}
    ),
    "json": lambda claims: json.dumps(build_records(claims), indent=1),
    "jsonl": lambda claims: "\n".join(map(json.dumps, build_records(claims))),
    "parquet": build_parquet,
    "xlsx": lambda claims: build_workbook(Sheet1=[CLAIM_ROLES, *claims]),
    "wide": lambda claims: format_csv(build_matrix(claims)),
    "wide xlsx": lambda claims: build_workbook(Sheet1=build_matrix(claims)),
}


@pytest.mark.parametrize("file_format", SERIALIZERS_BY_FORMAT)
@settings(max_examples=20 * EXAMPLE_MULTIPLIER)
@given(claims=claim_tables)
def test_any_table_round_trips_through_any_format(write_input, file_format, claims):
    is_wide = file_format.startswith("wide")
    if is_wide:  # in a matrix, these two values would be missing-value markers
        claims = [
            (source, object_id, f"{value}!" if value in ("NA", "null") else value)
            for source, object_id, value in claims
        ]
    path = write_input(SERIALIZERS_BY_FORMAT[file_format](claims))
    # Random cells differ in type, so a matrix needs its columns and its header confirmed.
    options = {"wide": True, "ignore": "none", "header_rows": 1} if is_wide else {}
    loaded = parse_claims(path, **options)
    assert sorted(loaded.rows) == sorted(claims)
    expected_facts = troth.resolve(claims, method="voting").facts
    assert troth.resolve(path, method="voting", **options).facts.equals(expected_facts)


FUZZ_CORPUS = [
    content.encode() if isinstance(content, str) else content
    for content in (
        *PET_FILES_BY_FORMAT.values(),
        POLIS_VOTE_LOG,
        POLIS_VOTE_MATRIX,
        json.dumps(LABEL_STUDIO_TASKS),
        make_mturk_batch(["Answer.taskAnswers"], ("H", "A", "", "", '[{"a":1}]')),
        "voter;item;vote;time;forecast;text\na;i;1,5;1/2/2024 3:04 PM;5%;x\nb;i;2;2024-01-02;0.5;y\n",
        "noteId\tparticipantId\thelpfulnessLevel\tcreatedAtMillis\n1\tA\tHELPFUL\t5\n",
    )
]
byte_fragments = st.binary(max_size=4) | st.sampled_from(
    [b'"', b",", b"\n", b"\r", b"\0", b"null", b"[", b"}", b"9" * 30]
)


@st.composite
def generate_corrupted_file(draw):
    """Draw a file from the corpus, with one to three byte fragments inserted or written over it."""
    content = draw(st.sampled_from(FUZZ_CORPUS))
    for _ in range(draw(st.integers(1, 3))):
        offset = draw(st.integers(0, len(content)))
        fragment = draw(byte_fragments)
        deleted_count = draw(st.sampled_from([0, len(fragment), 9]))
        content = content[:offset] + fragment + content[offset + deleted_count :]
    return content


@settings(max_examples=300 * EXAMPLE_MULTIPLIER)
@given(
    content=generate_corrupted_file()
    | st.binary()
    | st.lists(byte_fragments).map(lambda fragments: CLAIM_HEADER.encode() + b"".join(fragments)),
    parse_input=st.sampled_from([parse_claims, parse_votes]),
    options=st.sampled_from([{}, {}, {}, {"wide": True}, {"transpose": True, "no_header": True}]),
)
def test_any_bytes_give_rows_or_a_troth_error(write_input, content, parse_input, options):
    with contextlib.suppress(troth.TrothError):
        assert parse_input(write_input(content), **options).frame.width >= 3
