"""The clustering of near-duplicate statements."""

import polars as pl
import pytest

from troth.bridging.report.deduplication import cluster_similar_items


def cluster_texts(texts, other_texts=()):
    items = pl.DataFrame({"text": [*texts, *other_texts]}).with_columns(votes=10)
    return cluster_similar_items(items.head(len(texts)), items, len(texts))


@pytest.mark.parametrize("unrelated_count", [0, 100])
@pytest.mark.parametrize(
    "texts",
    [
        ["Proposal 1 (good)", "Proposal 2 (good)", "Proposal 13 (bad)"],
        ["Plan A", "Plan B", "Plan C"],
        ["Statement 12 on trees", "Statement 4 on trees", "Statement 6 on cars"],
        [f"The city council should spend its budget on {topic}" for topic in ("parks", "buses", "schools")],
        ["Open a library in Ward 3", "Open a clinic in Ward 3", "Open a library in Ward 4"],
        ["市政府預算增加公園", "市政府預算增加公車", "市政府預算增加學校"],
    ],
)
def test_instances_of_a_template_are_not_merged(texts, unrelated_count):
    assert cluster_texts(texts, [f"w{index}" for index in range(unrelated_count)]) == [[0], [1], [2]]


def test_stop_words_plurals_and_insertions_do_not_separate_duplicates():
    texts = ["We should repair the roads", "We must repair the road", "We should repair the rural roads"]
    assert cluster_texts([*texts, None], ["Plant trees", "Lower taxes"]) == [[0, 1, 2], [3]]
