"""Krippendorff's alpha, the kappas and raw agreement: overall, by label and by pair of sources."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from tests.support.crowds import simulate_crowd

# The worked example of Krippendorff's "Computing Krippendorff's Alpha-Reliability" (2011). "." is missing.
PUBLISHED_MATRIX = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}
PUBLISHED_CLAIMS = [
    (source, object_id, int(cell))
    for source, row in PUBLISHED_MATRIX.items()
    for object_id, cell in enumerate(row)
    if cell != "."
]
BASELINE_BY_KIND = {"labels": "voting", "open": "voting", "ratings": "voting", "numbers": "median"}

# A value for each (source, object).
SPARSE_MATRICES = st.dictionaries(
    st.tuples(st.integers(0, 3), st.integers(0, 6)), st.integers(1, 4), min_size=1
)


def get_estimate(result, measure="alpha"):
    """Return the `value`, `low` and `high` of one row of `result.agreement`."""
    return result.agreement.filter(measure=measure).row(0)[1:]


def compute_reference_alpha(rows, kind):
    """Return alpha by its definition over all pairs, as `pytest.approx`, or None if it is undefined."""
    values_by_object = {}
    for _, object_id, value in rows:
        values_by_object.setdefault(object_id, []).append(value)
    units = [values for values in values_by_object.values() if len(values) > 1]
    pairable_values = [value for unit in units for value in unit]

    def compute_distance(first, second):
        if kind == "ratings":
            range_count = sum(min(first, second) <= value <= max(first, second) for value in pairable_values)
            return (range_count - (pairable_values.count(first) + pairable_values.count(second)) / 2) ** 2
        return (first - second) ** 2 if kind == "numbers" else first != second

    observed_sum = sum(
        compute_distance(*pair) / (len(unit) - 1) for unit in units for pair in permutations(unit, 2)
    )
    expected_sum = sum(compute_distance(*pair) for pair in permutations(pairable_values, 2))
    if not expected_sum:
        return None
    return pytest.approx(1 - (len(pairable_values) - 1) * observed_sum / expected_sum, abs=1e-9)


@pytest.mark.parametrize(("kind", "expected"), [("labels", 0.743), ("ratings", 0.815), ("numbers", 0.849)])
def test_alpha_matches_the_published_example(kind, expected):
    alpha, low, high = get_estimate(troth.resolve(PUBLISHED_CLAIMS, kind=kind))
    assert alpha == pytest.approx(expected, abs=5e-4)
    assert low < alpha < high <= 1


@settings(max_examples=20)
@given(SPARSE_MATRICES, st.sampled_from(list(BASELINE_BY_KIND)))
def test_every_alpha_matches_the_reference_implementation(matrix, kind):
    rows = [(*key, value) for key, value in matrix.items()]
    result = troth.resolve(rows, BASELINE_BY_KIND[kind], kind)
    assert get_estimate(result)[0] == compute_reference_alpha(rows, kind)
    for *source_pair, alpha in result.pair_agreement().select("source", "other", "alpha").rows():
        assert alpha == compute_reference_alpha([row for row in rows if row[0] in source_pair], kind)
    if result.kind.supports_feature("label_agreement"):
        for label, alpha in result.label_agreement().select("value", "alpha").rows():
            one_vs_rest_rows = [(source, object_id, value == label) for source, object_id, value in rows]
            assert alpha == compute_reference_alpha(one_vs_rest_rows, "labels")


def test_kappas_and_raw_agreement_match_a_two_by_two_contingency_table():
    cell_counts = {"yy": 20, "yn": 5, "ny": 10, "nn": 15}
    value_pairs = [pair for pair, count in cell_counts.items() for _ in range(count)]
    result = troth.resolve(
        [(source, object_id, pair[source]) for object_id, pair in enumerate(value_pairs) for source in (0, 1)]
    )
    assert get_estimate(result, "raw")[0] == pytest.approx(0.7)
    assert get_estimate(result, "fleiss_kappa")[0] == pytest.approx((0.7 - 0.505) / 0.495)
    pair_row = result.pair_agreement().select("shared", "cohen_kappa", "raw").row(0)
    assert pair_row == pytest.approx((50, 0.4, 0.7))
    assert result.label_agreement()["raw"].to_list() == pytest.approx([30 / 45, 40 / 55])


def test_fleiss_kappa_is_omitted_if_claim_counts_differ_between_objects():
    assert troth.resolve(PUBLISHED_CLAIMS, kind="labels").agreement["measure"].to_list() == ["alpha", "raw"]


def test_the_alpha_interval_has_90_percent_coverage():
    true_alpha = (0.8**2 + 0.2**2 / 3 - 0.25) / 0.75
    is_covered = []
    for seed in range(100):
        claims, _ = simulate_crowd([0.8] * 3, object_count=40, seed=seed)
        _, low, high = get_estimate(troth.resolve(claims, "voting"))
        is_covered.append(low <= true_alpha <= high)
    assert 0.83 <= np.mean(is_covered) <= 0.97


def test_perfect_agreement_on_a_small_sample_has_a_wide_interval():
    rows = [(source, object_id, "ab"[object_id % 2]) for source in "xy" for object_id in range(6)]
    alpha, low, _ = get_estimate(troth.resolve(rows))
    assert alpha == 1
    assert low < 0.7


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e200), (0, 1e-200)])
def test_interval_alpha_is_invariant_to_shift_and_scale(shift, scale):
    rows = [
        (source, object_id, shift + scale * float(value)) for source, object_id, value in PUBLISHED_CLAIMS
    ]
    assert get_estimate(troth.resolve(rows, "median"))[0] == pytest.approx(0.849, abs=5e-4)


def test_ordinal_alpha_orders_likert_phrases_by_their_scale():
    levels = ["strongly disagree", "disagree", "neutral", "agree", "strongly agree"]
    rows = [(source, object_id, levels[value - 1]) for source, object_id, value in PUBLISHED_CLAIMS]
    for method in ("auto", "voting"):
        assert get_estimate(troth.resolve(rows, method, "ratings"))[0] == pytest.approx(0.815, abs=5e-4)


def test_the_pair_limit_error_names_the_sources_parameter():
    claims = pl.DataFrame({"source": range(5000), "object": 1, "value": np.arange(5000) % 2})
    result = troth.resolve(claims, "voting")
    with pytest.raises(troth.LimitError, match="sources="):
        result.pair_agreement()
    assert len(result.pair_agreement([0, 1, 2])) == 3
