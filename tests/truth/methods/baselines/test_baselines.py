"""Each baseline against a dense reference implementation of its paper's formulas, and its edge cases."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.configured_methods import resolve_with_config
from tests.support.crowds import simulate_crowd
from troth.truth import segment_ops
from troth.truth.methods.baselines import CATEGORICAL_METHODS, NUMERIC_METHODS
from troth.truth.methods.baselines.bwa import BwaConfig
from troth.truth.methods.baselines.dawid_skene import DawidSkeneConfig

SOURCE_COUNT = 6
OBJECT_COUNT = 30
LABEL_COUNT = 3
ITERATION_COUNT = 4


def sample_claim_tensor():
    """Return one-hot claims of shape (source, object, label), in which source 0 has every object."""
    rng = np.random.default_rng(0)
    shape = (SOURCE_COUNT, OBJECT_COUNT)
    true_labels = np.arange(OBJECT_COUNT) % LABEL_COUNT
    claimed_labels = np.where(rng.random(shape) < 0.6, true_labels, rng.integers(LABEL_COUNT, size=shape))
    has_claim = rng.random(shape) < 0.7
    has_claim[0] = True
    has_claim[1:, -12:] = False  # objects with one claim, which dawid-skene merges
    return (claimed_labels[..., None] == np.arange(LABEL_COUNT)) * has_claim[..., None].astype(float)


CLAIM_TENSOR = sample_claim_tensor()
CLAIMS = pl.DataFrame(np.argwhere(CLAIM_TENSOR), ["source", "object", "value"])
HAS_CLAIM = CLAIM_TENSOR.any(axis=2)  # (source, object)
CLAIM_COUNTS = CLAIM_TENSOR.sum(axis=(1, 2))  # (source,)
VOTE_COUNTS = CLAIM_TENSOR.sum(axis=0)  # (object, label)


def sum_by_fact(source_values):
    return np.einsum("s,sok->ok", source_values, CLAIM_TENSOR)


def sum_by_source(fact_values):
    return np.einsum("ok,sok->s", fact_values, CLAIM_TENSOR)


def normalize_rows(array):
    return array / array.sum(axis=-1, keepdims=True)


def compute_average_log_beliefs():
    belief = np.full_like(VOTE_COUNTS, 0.5)
    for _ in range(ITERATION_COUNT + 1):
        belief = sum_by_fact(np.log(CLAIM_COUNTS) * sum_by_source(belief) / CLAIM_COUNTS)
    return belief / belief.max()


def compute_investment_beliefs(grow_beliefs):
    belief = normalize_rows(VOTE_COUNTS)
    trust = np.ones(SOURCE_COUNT)
    for _ in range(ITERATION_COUNT + 1):
        stakes = trust / CLAIM_COUNTS
        trust = stakes * sum_by_source(belief / (sum_by_fact(stakes) + (VOTE_COUNTS == 0)))
        belief = grow_beliefs(sum_by_fact(trust / CLAIM_COUNTS))
    return belief / belief.max()


def compute_truthfinder_beliefs():
    trust = np.full(SOURCE_COUNT, 0.9)
    for _ in range(ITERATION_COUNT + 1):
        belief = 1 / (1 + np.exp(0.3 * sum_by_fact(np.log(1 - trust))))
        trust = sum_by_source(belief) / CLAIM_COUNTS
    return belief


def compute_crh_beliefs():
    weights = np.ones(SOURCE_COUNT)
    for _ in range(ITERATION_COUNT):
        scores = sum_by_fact(weights)
        truth = normalize_rows(np.isclose(scores, scores.max(axis=1, keepdims=True)))
        loss = sum_by_source(1 - truth) / CLAIM_COUNTS
        weights = -np.log(loss / loss.sum())
    return normalize_rows(sum_by_fact(weights))


def compute_dawid_skene_beliefs():
    posterior = normalize_rows(VOTE_COUNTS)
    for _ in range(ITERATION_COUNT + 1):
        confusion = normalize_rows(np.einsum("ot,sok->stk", posterior, CLAIM_TENSOR) + 1e-10)
        likelihood = np.exp(np.einsum("sok,stk->ot", CLAIM_TENSOR, np.log(confusion)))
        posterior = normalize_rows(posterior.mean(axis=0) * likelihood)
    return posterior


def compute_bwa_beliefs():
    scores = normalize_rows(VOTE_COUNTS)
    vote_errors = VOTE_COUNTS.sum(axis=1) @ (scores * (1 - scores))
    prior_errors = 15 * 4 * (1 - 1 / LABEL_COUNT) * vote_errors / CLAIM_COUNTS.sum()
    for _ in range(ITERATION_COUNT + 1):
        squared_errors = ((scores - CLAIM_TENSOR) ** 2 * HAS_CLAIM[..., None]).sum(axis=1)
        precision = (15 + CLAIM_COUNTS[:, None]) / (prior_errors + squared_errors)
        weighted_votes = np.einsum("sk,sok->ok", precision, CLAIM_TENSOR)
        scores = (scores.mean(axis=0) + weighted_votes) / (1 + HAS_CLAIM.T @ precision)
    return normalize_rows(scores)


REFERENCE_IMPLEMENTATIONS = {
    "average-log": compute_average_log_beliefs,
    "investment": lambda: compute_investment_beliefs(lambda investment: investment**1.2),
    "pooled-investment": lambda: compute_investment_beliefs(
        lambda investment: investment * normalize_rows(investment**1.4)
    ),
    "truthfinder": compute_truthfinder_beliefs,
    "crh": compute_crh_beliefs,
    "dawid-skene": compute_dawid_skene_beliefs,
    "bwa": compute_bwa_beliefs,
}


@pytest.mark.parametrize("method", REFERENCE_IMPLEMENTATIONS)
def test_beliefs_match_the_reference_implementation(method, monkeypatch):
    monkeypatch.setattr(segment_ops, "_BLOCK_CELLS", 20)  # splits the shard into several blocks
    facts = troth.resolve(CLAIMS, method, "labels", max_iter=ITERATION_COUNT, tol=0).facts
    expected = REFERENCE_IMPLEMENTATIONS[method]()[facts["object"], facts["value"]]
    assert facts["belief"].to_numpy() == pytest.approx(expected, abs=1e-4)


def test_mean_and_median_have_their_standard_values():
    rows = [(source, "x", number) for source, number in enumerate([1, 2, 4, 13])]
    rows += [(source, "y", number) for source, number in enumerate([6, 5, 5])]
    assert troth.resolve(rows, "mean").answers["value"].to_list() == pytest.approx([5, 16 / 3])
    assert troth.resolve(rows, "median").answers["value"].to_list() == [3, 5]


def test_rounding_error_does_not_make_the_mean_overrule_the_median():
    symmetric_rows = [(source, index, (index + source) / 10) for index in range(100) for source in range(3)]
    answers = troth.resolve([*symmetric_rows, (3, 0, 0.4)], "mean").answers
    assert answers["overruled"].arg_true().to_list() == [0]


@pytest.mark.parametrize("method", sorted({method.name for method in CATEGORICAL_METHODS + NUMERIC_METHODS}))
def test_majority_wins_and_scores_stay_finite_after_10000_iterations(method):
    result = troth.resolve([("a", "x", 2), ("b", "x", 2), ("c", "x", 1)], method, max_iter=10_000, tol=0)
    assert round(result.answers["value"][0]) == 2
    assert not result.answers["tied"][0]
    assert all(
        column.is_finite().all() for table in result.tables.values() for column in table.select(cs.float())
    )


@pytest.mark.parametrize(
    ("method", "sparse_config"),
    [("dawid-skene", DawidSkeneConfig(max_dense_labels=1)), ("bwa", BwaConfig(max_dense_labels=1))],
)
def test_sparse_fit_matches_dense_fit_when_every_label_is_claimed(method, sparse_config, small_shards):
    claims, _ = simulate_crowd([0.8, 0.7, 0.6, 0.6, 0.5, 0.5], label_count=2, object_count=200)
    claims = claims.filter(pl.col("value").n_unique().over("object") == 2)
    dense = troth.resolve(claims, method, max_iter=ITERATION_COUNT, tol=0)
    sparse = resolve_with_config(claims, method, sparse_config, max_iter=ITERATION_COUNT, tol=0)
    assert "counts" not in sparse.model.tables
    assert_frame_equal(sparse.answers, dense.answers, abs_tol=1e-6)
    assert_frame_equal(sparse.sources, dense.sources, rel_tol=0.01)


@pytest.mark.parametrize("method", ["dawid-skene", "bwa"])
def test_fit_with_1000_labels_is_accurate_and_answers_new_objects(method):
    claims, truth = simulate_crowd([0.9] * 40, label_count=1000, object_count=300)
    result = troth.resolve(claims, method)
    assert result.grade(truth)["accuracy"] > 0.85
    new_claims = [("honest-0", 999, "v2"), ("honest-1", 999, "v1"), ("honest-2", 999, "v2")]
    assert result.answer(new_claims)["value"].to_list() == ["v2"]


@pytest.mark.parametrize("method", ["dawid-skene", "bwa"])
def test_too_many_values_for_one_object_exceed_the_limit(method):
    with pytest.raises(troth.LimitError, match="Use the method auto"):
        troth.resolve([(source, "x", f"v{source}") for source in range(6000)], method)
