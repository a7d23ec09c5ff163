import shutil

import pytest

import troth
from tests.support.exports import list_parts, list_sources

BOX_LINE = "0.5 0.25 0.5 0.25\n"
CAT_BOX = ("street", "cat", 0.25, 0.125, 0.75, 0.375)
NO_BOX = ("wall", None, None, None, None, None)


@pytest.mark.parametrize("is_archived", [False, True])
def test_each_annotator_has_a_layout_and_class_order(write_input, is_archived):
    write_input(f"0 {BOX_LINE}", "in/ann/street.txt")
    write_input("", "in/ann/wall.txt")
    write_input("cat\ndog\n", "in/ann/classes.txt")
    write_input(f"1 {BOX_LINE}".replace("\n", " 0.9\r\n"), "in/val/labels/train/street.txt")
    write_input(b"\xff\xd8", "in/val/images/train/wall.jpg")
    write_input("names:\n  0: no\n  1: cat\n", "in/val/data.yaml")
    result = troth.resolve(shutil.make_archive("in", "zip", "in") if is_archived else "in", "voting")
    assert list_parts(result) == [CAT_BOX, NO_BOX]
    assert list_sources(result) == ["ann", "val"]
    assert result.answers["claims"].to_list() == [2, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2", "line 2: invalid structure"),
        ("0 320 240 50 50", "line 2: invalid structure"),
        (f"5 {BOX_LINE}", "not among the 1 names"),
    ],
)
def test_invalid_line_raises(write_input, line, message):
    write_input("cat\n", "in/classes.txt")
    write_input(f"0 {BOX_LINE}{line}", "in/ann/street.txt")
    with pytest.raises(troth.InputError, match=message):
        troth.resolve("in")


def test_batches_above_annotators_raise(write_input):
    for path in ("one/ann/a", "one/bo/a", "two/ann/b", "two/bo/b"):
        write_input(f"0 {BOX_LINE}", f"in/{path}.txt")
    with pytest.raises(troth.InputError, match="No document occurs in two"):
        troth.resolve("in")
