from pathlib import Path

import pytest

import troth
from tests.support.exports import list_parts, list_sources

TEXT = "Acme Corp headed to Kelby at dawn.\n"
ANNOTATIONS = (
    "T1\tORG 0 9\tAcme Corp\nT2\tLOC 20 25\tKelby\nR1\tOrigin Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\tok\n"
)


@pytest.fixture
def brat_directory(write_input):
    for annotator, annotations in (("ann", ANNOTATIONS), ("bo", ANNOTATIONS), ("cy", "")):
        write_input(TEXT, f"in/{annotator}/news/memo.txt")
        write_input(annotations, f"in/{annotator}/news/memo.ann")
    return Path("in")


@pytest.mark.parametrize("pattern", [None, "*/news/*", "*/news/*.ann"])
def test_directory_for_each_annotator(brat_directory, pattern):
    result = troth.resolve(sorted(brat_directory.glob(pattern)) if pattern else brat_directory, "voting")
    assert sorted(list_parts(result)) == [("news/memo", "LOC", 20, 25), ("news/memo", "ORG", 0, 9)]
    assert list_sources(result) == ["ann", "bo", "cy"]
    assert result.summary["dropped"] == {"relation between regions": 2, "answer about a region": 2}
    assert result.model.tables["documents"]["text"].to_list() == [TEXT]


def test_each_fragment_is_a_span(write_input):
    result = troth.resolve(write_input("T1\tLOC 0 5;16 23\tNorth America\n", "memo.ann"), "voting")
    assert sorted(list_parts(result)) == [("memo", "LOC", 0, 5), ("memo", "LOC", 16, 23)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("memo.txt", f"Dear {TEXT}", "offsets cannot be compared"), ("memo.ann", "T1\tORG 0\tAcme", "line 1")],
)
def test_invalid_document_raises(brat_directory, name, content, message):
    (brat_directory / "cy/news" / name).write_text(content)
    with pytest.raises(troth.InputError, match=message):
        troth.resolve(brat_directory)


@pytest.mark.parametrize(
    ("text", "offsets", "message"),
    [
        ("😀 Zoë met Bob.", "3 6", "UTF-16"),
        ("é Zoë met Bob.", "3 7", "UTF-8 bytes"),
        ("a\r\nZoë met Bob.", "2 5", "file has CRLF"),
        ("a\nZoë met Bob.", "3 6", "file has LF"),
        ("\ufeffZoë met Bob.", "1 4", "byte-order mark"),
        ("Dear Zoë", "0 3", "edited"),
        ("Zoë", "10 13", "edited"),
    ],
)
def test_offsets_that_miss_the_quoted_text_raise(write_input, text, offsets, message):
    write_input(text.encode(), "in/memo.txt")
    write_input(f"T1\tPER {offsets}\tZoë\n", "in/memo.ann")
    with pytest.raises(troth.InputError, match=f"line 1.*{message}"):
        troth.resolve("in")


@pytest.mark.parametrize("line_end", ["\tZoë Lee\r\n", "\tZoë Lee \n", "\n"])
def test_quoted_text_is_optional_and_may_differ_in_whitespace(write_input, line_end):
    write_input("😀\r\nZoë\nLee".encode(), "in/memo.txt")
    write_input(f"T1\tPER 3 10{line_end}".encode(), "in/memo.ann")
    assert list_parts(troth.resolve("in", "voting")) == [("memo", "PER", 3, 10)]
