"""The doccano importer, on synthetic exports."""

import pytest

import troth
from tests.support.exports import format_json_lines
from tests.support.reading import parse_claims


def write_project(write_input, field="label", **labels_by_member):
    """Write a file for each member, with an example for each list of labels. Return the directory."""
    for member, label_lists in labels_by_member.items():
        records = (
            {"id": index, "text": f"t{index}", field: labels, "Comments": []}
            for index, labels in enumerate(label_lists)
        )
        write_input(format_json_lines(records), f"{field}/{member}.jsonl")
    return field


def test_file_name_is_the_source(write_input):
    directory = write_project(write_input, admin=[[], []], ann=[["fox"], []], bo=[["fox"], ["hare"]])
    assert parse_claims(directory).rows == [("ann", "0", "fox"), ("bo", "0", "fox"), ("bo", "1", "hare")]


def test_hash_separates_the_labels_in_csv(write_input):
    for member in ("ann", "bo"):
        write_input("id,text,label,Comments\n1,t,fox#hare,\n", f"csv/{member}.csv")
    assert troth.resolve("csv").answers.select("object", "value").rows() == [("1", "fox"), ("1", "hare")]


@pytest.mark.parametrize(
    ("field", "span"),
    [("label", [0, 3, "PER"]), ("entities", {"start_offset": 0, "end_offset": 3, "label": "PER"})],
)
def test_empty_example_is_a_claim_only_from_members_who_finished(write_input, field, span):
    all_but_last = [[span]] * 4 + [[]]
    directory = write_project(
        write_input,
        field,
        ann=all_but_last,
        bo=all_but_last,
        cy=all_but_last,
        di=[[span]] * 5,
        ed=[[span]] + [[]] * 4,
        admin=[[]] * 5,
    )
    result = troth.resolve(directory)
    assert result.answers["end"].to_list() == [3] * 4 + [None]
    assert result.summary["dropped"] == {"example that the member did not label": 9}


def test_metadata_named_source_is_not_the_annotator(write_input):
    example = {"id": 1, "text": "t", "source": "forum", "label": ["pos"], "Comments": []}
    for member in ("ann", "bo"):
        write_input(format_json_lines([example, example | {"id": 2}]), f"in/{member}.jsonl")
    assert troth.resolve("in", "voting").sources["source"].sort().to_list() == ["ann", "bo"]
