import pytest

import troth
from tests.support.exports import list_parts, list_sources

TOKENS = ("Acme", "Corp", "left", "Kelby", "#")
SENTENCE = "Acme Corp left Kelby #"
EXPECTED_PARTS = [(SENTENCE, "LOC", 15, 20), (SENTENCE, "ORG", 0, 9)]
IOB2_TAGS = "B-ORG I-ORG O B-LOC O"


def format_sentence(*columns, separator=" ", tokens=TOKENS):
    rows = zip(tokens, *(column.split() for column in columns), strict=True)
    return "".join(separator.join(row) + "\n" for row in rows) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        format_sentence(IOB2_TAGS, separator="\t"),
        format_sentence("I-ORG I-ORG O I-LOC O"),
        format_sentence("B-ORG E-ORG O S-LOC O").replace("\n", "\r\n"),
        "# id = 1\n" + format_sentence("B-ORG L-ORG O U-LOC O"),
        format_sentence(SENTENCE, IOB2_TAGS, tokens="12345"),
        "-DOCSTART- -X- -X- O\n\n"
        + format_sentence("NNP NNP VBD NNP SYM", "B-NP I-NP B-VP B-NP O", IOB2_TAGS),
    ],
)
def test_tag_schemes_and_layouts(write_input, content):
    write_input(content, "in/ann.conll")
    write_input(format_sentence(IOB2_TAGS), "in/bo.txt")
    write_input(format_sentence("O O O O O"), "in/cy.txt")
    result = troth.resolve("in", "voting")
    assert sorted(list_parts(result)) == EXPECTED_PARTS
    assert list_sources(result) == ["ann", "bo", "cy"]


def test_column_for_each_annotator(write_input):
    result = troth.resolve(
        write_input(format_sentence(IOB2_TAGS, "? ? ? ? ?", IOB2_TAGS), "all.txt"), "voting"
    )
    assert sorted(list_parts(result)) == EXPECTED_PARTS
    assert list_sources(result) == ["all/1", "all/3"]


def test_sentences_are_matched_by_text_and_occurrence(write_input):
    short_sentence = format_sentence("B-PER B-PER", tokens=("Ann", "Bo"))
    write_input(short_sentence * 2 + format_sentence(IOB2_TAGS), "in/ann/part.conll")
    write_input(format_sentence(IOB2_TAGS) + short_sentence * 2, "in/bo/part.conll")
    answers = troth.resolve("in", "voting").answers
    assert answers["object"].to_list() == [SENTENCE] * 2 + ["Ann Bo"] * 2 + ["Ann Bo (2)"] * 2
    assert set(answers["support"]) == {2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Acme B-ORG\nCorp ORG\n", "line 2: expected a token and a tag"),
        ("AcmeCorp B-ORG\n", "different tokens"),
    ],
)
def test_invalid_file_raises(write_input, content, message):
    write_input("Acme B-ORG\nCorp I-ORG\n", "in/ann.conll")
    write_input(content, "in/bo.conll")
    with pytest.raises(troth.InputError, match=message):
        troth.resolve("in")
