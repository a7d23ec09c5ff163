"""JSON documents and JSON Lines."""

import json

import pytest

import troth
from tests.support.file_formats import PET_FILES_BY_FORMAT
from tests.support.reading import parse_claims
from troth.core.errors import InputError
from troth.io.readers import json_reader


@pytest.mark.parametrize("template", ["[{},{},{}]", "{}\n{}\n\n{}\n"])
def test_json_scalars_are_read_as_text(write_input, any_block_size, template):
    records = (
        '{"source": 1700000000000000001, "object": "007", "value": true, "tags": [1]}',
        '{"source": 1.0, "object": 7, "value": 2.5}',
        '{"source": "a", "object": null, "value": NaN}',
    )
    loaded = parse_claims(write_input(template.format(*records)))
    assert loaded.rows == [("1700000000000000001", "007", "true"), ("1", "7", "2.5")]


@pytest.mark.parametrize("template", ["[{0},{0}]", "{0}\n{0}\n"])
def test_nested_objects_are_flattened_and_selected_lists_raise(write_input, template):
    path = write_input(template.format('{"user": {"id": 3}, "task": "t", "label": "x", "tags": ["a"]}'))
    assert parse_claims(path).rows[0] == ("3", "t", "x")
    with pytest.raises(InputError, match="'tags' contains lists"):
        parse_claims(path, value="tags")


def test_syntax_error_in_json_lines_raises_with_its_line_number(write_input):
    with pytest.raises(InputError, match=r"line 5, .* not valid JSON"):
        parse_claims(write_input(PET_FILES_BY_FORMAT["JSON Lines"] + '{"source": \n'))


@pytest.mark.parametrize(("key", "options"), [("time", {}), ("Updated_At", {}), ("when", {"time": "when"})])
def test_key_that_first_occurs_after_the_sample_is_read(write_input, monkeypatch, key, options):
    monkeypatch.setattr(json_reader, "SAMPLE_BYTES", 100)
    records = [{"source": "a", "object": index, "value": "dog"} for index in range(9)]
    for value, date in (("new", "2024-02-02"), ("old", "2024-01-01")):
        records.append({"source": "a", "object": "z", "value": value, key: date})
    result = troth.resolve(write_input("\n".join(map(json.dumps, records))), "voting", **options)
    assert result.answers["value"][-1] == "new"
