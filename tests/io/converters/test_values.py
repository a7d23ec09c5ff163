"""The interpretation of claimed values and votes that are written as words."""

import pytest

import troth
from tests.support.reading import format_rows
from tests.support.retry_commands import run_retry_commands
from troth.core.errors import InputError


def test_unrecognized_vote_raises_with_its_line_number(write_input):
    with pytest.raises(InputError, match=r"in\.csv, line 3"):
        troth.rank(write_input("voter,item,vote\na,i,1\nb,i,maybe\n"), method="mean")


@pytest.mark.parametrize("variants", [("cat", "cat\u200b"), ("cat", "\ufeffcat"), ("Straße", "STRASSE")])
def test_values_that_differ_in_case_or_zero_width_characters_are_merged(variants):
    rows = [(source, "o", value) for source, value in zip("ab", variants, strict=True)]
    assert troth.resolve(rows, method="voting").facts["claims"].to_list() == [2]


def test_postgresql_boolean_literals_are_votes():
    ranking = troth.rank([("a", "i", "t"), ("a", "j", "f")], method="mean")
    assert ranking.items.select("item", "score").rows() == [("i", 1), ("j", -1)]


OPEN_ANSWERS = {"a": "3.1", "b": "3.10", "c": "5 MW", "d": "5 mW", **{f"o{n}": f"v{n}" for n in range(9)}}
OPEN_CLAIMS = [(source, object_id, value) for object_id, value in OPEN_ANSWERS.items() for source in "xyz"]


@pytest.mark.parametrize("kind", ["open", "auto"])
def test_open_values_are_merged_only_within_an_object(small_shards, kind):
    result = troth.resolve([*OPEN_CLAIMS, ("w", "d", "5  mw")], kind=kind)
    assert dict(result.answers.select("object", "value").rows()) == OPEN_ANSWERS
    assert len(result.facts) == len(OPEN_ANSWERS)
    assert result.summary["merged"] == {"value spelt another way": 1}


def test_known_open_value_matches_the_spelling_of_its_own_object(small_shards):
    result = troth.resolve(OPEN_CLAIMS, kind="open", known={"a": "5 mw", "b": "3.1", "d": "5 MW"})
    assert result.answers["value"].head(4).to_list() == ["5 mw", "3.10", "5 MW", "5 mW"]


@pytest.mark.parametrize("step", [0.25, 1])
def test_word_among_measurements_is_refused(write_input, step):
    rows = [(source, index, 10 * index + source * step) for index in range(8) for source in range(3)]
    write_input("source,object,value\n" + format_rows([*rows, (3, 0, "unknown")]))
    outputs = run_retry_commands("troth resolve in.csv")[1]
    kinds = {options: output["summary"]["kind"] for options, output in outputs.items()}
    assert kinds == {"--abstain unknown": "numbers", "--kind open": "open"}
