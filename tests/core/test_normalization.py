import pytest

import troth


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("New  York", "new york", True),
        ("caf\u00e9", "CAFE\u0301", True),
        ("ＡＢＣ", "abc", True),
        ("1", "1.00", True),
        ("+1e3", "1000", True),
        (".5", "0.50", True),
        ("-0", "0", True),
        ("1700000000000000001", "1700000000000000001.0", True),
        ("1700000000000000001", "1700000000000000002", False),
        ("10²", "102", False),
        ("007", "7", False),
        ("10", "1", False),
    ],
)
def test_equivalent_spellings_are_merged_unless_exact(first, second, same):
    claims = [("a", "o", first), ("b", "o", second), ("c", "o", second)]
    facts = troth.resolve(claims, "voting", kind="open").facts
    assert facts["value"].to_list() == ([second] if same else [second, first])
    assert len(troth.resolve(claims, "voting", kind="open", exact=True).facts) == 2


@pytest.mark.parametrize("kind", ["auto", "labels", "open", "tags"])
@pytest.mark.parametrize(
    "labels",
    [
        ("3.1", "3.10", "3.12.1"),
        ("3.1", "3.10", "3.9"),
        ("2.2", "2.20", "appendix"),
        ("5 mW", "5 MW", "5 mw"),
        ("2Mb", "2MB", "2 kB"),
    ],
)
def test_versions_and_unit_symbols_stay_distinct(kind, labels):
    expected = list(labels) * 3
    claims = [(source, index, label) for index, label in enumerate(expected) for source in "abc"]
    result = troth.resolve(claims, kind=kind, known=dict(enumerate(labels)))
    assert result.answers["value"].to_list() == expected
    assert result.summary["merged"] == {}


@pytest.mark.parametrize("known_value", ["5 mW", "5 MW"])
def test_unit_symbols_on_one_object_are_distinct_facts(known_value):
    claims = [("a", "o", "5 mW"), ("b", "o", "5 MW"), ("c", "o", "5 MW")]
    result = troth.resolve(claims, "voting", kind="open", known={"o": known_value})
    assert len(result.facts) == 2
    assert result.answers["value"].to_list() == [known_value]


@pytest.mark.parametrize("kind", ["labels", "open"])
@pytest.mark.parametrize(("variant", "label"), [("Cat", "cat"), ("2 gb", "2 GB"), ("0.50", "0.5")])
def test_summary_names_a_merged_spelling(kind, variant, label):
    claims = [("a", "o", variant), ("b", "o", label), ("c", "o", label), ("a", "p", "unsure")]
    assert troth.resolve(claims, "voting", kind=kind).summary["spelling_example"] == [variant, label]


def test_grading_distinguishes_versions_and_unit_symbols():
    claims = [(source, index, value) for index, value in enumerate(["3.1", "5 mW", "cat"]) for source in "ab"]
    grade = troth.resolve(claims, "voting", kind="open").grade({0: "3.10", 1: "5 MW", 2: "Cat"})
    assert grade["accuracy"] == pytest.approx(1 / 3)
