import pytest

import troth
from tests.support.reading import format_rows, parse_claims

HEADER = (
    "INPUT:image",
    "OUTPUT:bird",
    "GOLDEN:bird",
    "ASSIGNMENT:task_id",
    "ASSIGNMENT:worker_id",
    "ASSIGNMENT:status",
)
RESULTS = format_rows(
    [
        HEADER,
        ("a.jpg", "wren", "tern", "t1", "ann", "APPROVED"),
        ("a.jpg", "", "tern", "t1", "ann", "EXPIRED"),
        ("",) * 6,
        ("b.jpg", "rook", "", "t2", "bo", "SUBMITTED"),
        ("b.jpg", "wren", "", "t2", "cy", "REJECTED"),
    ],
    "\t",
)


@pytest.mark.parametrize(
    "options",
    [{}, {"source": "ASSIGNMENT:worker_id", "object": "ASSIGNMENT:task_id", "value": "OUTPUT:bird"}],
)
def test_statuses_and_control_tasks(write_input, options):
    loaded = parse_claims(write_input(RESULTS, "in.tsv"), **options)
    assert loaded.rows == [("ann", "t1", "wren"), ("bo", "t2", "rook")]
    assert len(loaded.frame) == 2
    assert loaded.dropped == {"expired assignment": 1, "rejected assignment": 1}
    assert loaded.table.known.rows() == [("t1", "tern")]


def test_input_field_as_object_and_rejected_work(write_input):
    rows = parse_claims(write_input(RESULTS, "in.tsv"), object="image", keep_rejected=True).rows
    assert rows[1:] == [("bo", "b.jpg", "rook"), ("cy", "b.jpg", "wren")]


def test_rectangles_with_escaped_commas(write_input):
    box = r'{"shape":"rectangle"\,"left":0.25\,"top":0.5\,"width":0.5\,"height":0.25\,"label":"car"}'
    quoted_box = '"' + box.replace('"', '""') + '"'
    rows = [("INPUT:image", "OUTPUT:result", "ASSIGNMENT:worker_id"), ("a.jpg", quoted_box, "ann")]
    answers = troth.resolve(write_input(format_rows(rows, "\t"), "in.tsv"), "voting").answers
    assert answers.select("object", "value", "x1", "y1", "x2", "y2").rows() == [
        ("a.jpg", "car", 0.25, 0.5, 0.75, 0.75)
    ]
