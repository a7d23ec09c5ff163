import json
from pathlib import Path

import pytest

import troth
from tests.support.exports import list_parts, make_annotation

TEXT = "Zoë's firm,\r\nAcme\nCorp, left."
SPANS = [("first name", 0, 3), ("ORG", 13, 22)]


def resolve_spans(spans):
    rows = [
        {"source": "ann", "object": 1, "value": label, "start": start, "end": end}
        for label, start, end in spans
    ]
    return troth.resolve(rows, "voting", "spans")


def test_brat_is_read_back(write_input):
    directory = resolve_spans(SPANS).export("out", "brat", documents=[(1, TEXT)])
    assert (directory / "1.txt").read_bytes() == TEXT.encode()
    assert (directory / "1.ann").read_text(
        "utf-8"
    ) == "T1\tfirst_name 0 3\tZoë\nT2\tORG 13 17;18 22\tAcme Corp\n"
    reread = troth.resolve(directory, "voting")
    assert sorted(list_parts(reread)) == [
        ("1", "ORG", 13, 17),
        ("1", "ORG", 18, 22),
        ("1", "first_name", 0, 3),
    ]
    assert (reread.export("again", "brat") / "1.txt").read_bytes() == TEXT.encode()


def test_conll_is_read_back_and_written_again_unchanged(write_input):
    path = resolve_spans(SPANS).export("out.conll", "conll", documents=[(1, TEXT)])
    tokens, tags = zip(
        *(line.split("\t") for line in path.read_text("utf-8").strip().split("\n")), strict=True
    )
    assert " ".join(tokens) == "Zoë ' s firm , Acme Corp , left ."
    assert " ".join(tags) == "B-first_name O O O O B-ORG I-ORG O O O"
    reread = troth.resolve(path, "voting")
    assert sorted(text[start:end] for text, _, start, end in list_parts(reread)) == ["Acme Corp", "Zoë"]
    assert reread.export("again.conll", "conll").read_bytes() == path.read_bytes()
    assert (reread.export("brat", "brat") / "sentence-1.ann").exists()


def test_conll_keeps_the_order_and_tokens_of_its_input(write_input):
    content = "U.S.\tB-LOC\nwins\tO\n\nAnd\tO\nso\tO\n\n"
    assert troth.resolve(write_input(content, "in.conll")).export("out.conll", "conll").read_text() == content


def test_overlapping_spans_need_an_option(write_input):
    result = resolve_spans([("ORG", 0, 9), ("PER", 0, 4)])
    with pytest.raises(troth.InputError, match="drop_overlaps=True"):
        result.export("out.conll", "conll", documents=[(1, "Acme Corp")])
    path = result.export("out.conll", "conll", documents=[(1, "Acme Corp")], drop_overlaps=True)
    assert path.read_text() == "Acme\tB-ORG\nCorp\tI-ORG\n\n"


@pytest.mark.parametrize(
    ("documents", "message"), [(None, "requires the text"), ([(1, "Zoë")], "not a range")]
)
def test_missing_or_short_text_raises(write_input, documents, message):
    with pytest.raises(troth.InputError, match=message):
        resolve_spans(SPANS).export("out", "brat", documents=documents)


def test_label_studio_supplies_the_field_that_the_spans_mark(write_input):
    annotation = make_annotation(1, names={"start": 3, "end": 8, "text": "Paris", "labels": ["CITY"]})
    task = {"id": 1, "data": {"text": "A title here", "body": "To Paris"}, "annotations": [annotation]}
    troth.resolve(write_input(json.dumps([task]), "in.json"), "voting").export("out.conll", "conll")
    assert Path("out.conll").read_text() == "To\tO\nParis\tB-CITY\n\n"
