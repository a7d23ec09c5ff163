import pytest

import troth
from tests.support.reading import format_rows, parse_claims

COUNT_ROWS = [
    (f"t{index}", *[(3, 0), (0, 3), (2, 1), (0, 3), (3, 0), (1, 2)][index % 6]) for index in range(24)
]


def test_equal_row_sums_are_counts_and_give_fleiss_kappa(write_input):
    result = troth.resolve(write_input(format_rows([("task_id", 0, 1), *COUNT_ROWS])), wide=True)
    assert result.agreement.filter(measure="fleiss_kappa")["value"].item() == pytest.approx(5 / 9)
    answers = dict(result.answers.select("object", "value").rows())
    assert {key: str(value) for key, value in answers.items()} == {
        name: "0" if first > second else "1" for name, first, second in COUNT_ROWS
    }


def test_named_sources_are_not_counts(write_input):
    path = write_input(format_rows([("task_id", "ann", "bo"), *COUNT_ROWS]))
    assert {row[0] for row in parse_claims(path, wide=True, source="ann,bo").rows} == {"ann", "bo"}


def test_option_reads_unequal_sums(write_input):
    path = write_input("photo,cat,dog,note\na,2,,x\nb,0,1,y\nc,0,0,z\n")
    loaded = parse_claims(path, label_counts=True, value="cat,dog")
    assert [row[1:] for row in loaded.rows] == [("a", "cat"), ("a", "cat"), ("b", "dog")]
    assert len({row[0] for row in loaded.rows}) == 3
    assert loaded.dropped == {"row with no count": 1}
    assert parse_claims(path, label_counts=True, ignore="note").rows == loaded.rows
    with pytest.raises(troth.InputError, match="'x' in column 'note' is not a whole number"):
        parse_claims(path, label_counts=True)


def test_huge_count_is_refused(write_input):
    with pytest.raises(troth.LimitError, match="5,000,000"):
        parse_claims(write_input("photo,cat,dog\na,1e12,1\n"), label_counts=True)


def test_total_row_is_dropped_and_one_other_sum_is_refused(write_input):
    header = ("task_id", "cat", "dog")
    loaded = parse_claims(write_input(format_rows([header, *COUNT_ROWS, ("Total", 36, 36)])), wide=True)
    assert (len(loaded.rows), loaded.dropped) == (72, {"row of totals": 1})
    with pytest.raises(troth.InputError, match="label_counts=True"):
        parse_claims(write_input(format_rows([header, *COUNT_ROWS, ("last", 4, 4)])), wide=True)
