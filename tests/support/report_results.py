"""Small cached results of each type, for the report tests."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

import troth
from tests.support.samples import sample_claims, sample_votes
from troth.cli.demo_data import generate_photo_labels, generate_town_votes

# Strings that HTML, a script element, Plotly, Jinja or TeX would interpret if they were not escaped.
MARKUP_STRINGS = [
    "<img src=x onerror=window.ran=1>",
    "</script><script>window.ran=1</script>",
    "<!--<script>",
    '<a href="x">link</a><br><b>bold</b>',
    "&lt;i&gt; &amp; %{x} {{7*7}} $x^2$",
]


@cache
def get_town_ranking(method="bridge", dims=None):
    return troth.rank(generate_town_votes(), method, dims)


@cache
def get_simulated_ranking(scenario):
    return troth.rank(troth.simulate(scenario, voters=400, items=100).votes)


@cache
def get_photo_resolution():
    return troth.resolve(generate_photo_labels()[0])


@cache
def get_copying_resolution():
    """Return a resolution in which the sources a, b and c make identical claims, with accuracy 0.5."""
    rng = np.random.default_rng(0)

    def sample_values(accuracy):
        return np.where(rng.random(200) < accuracy, 0, rng.integers(1, 9, 200))

    copied_values = sample_values(0.5)
    values_by_source = dict.fromkeys("abc", copied_values) | {name: sample_values(0.85) for name in "uvwxyz"}
    return troth.resolve(
        (source, f"o{object_index}", f"{object_index}-{value}")
        for source, values in values_by_source.items()
        for object_index, value in enumerate(values)
    )


@cache
def get_markup_ranking():
    """Return a ranking with markup in the group names, half the item ids, and the other items' texts."""
    votes = sample_votes(item_count=2 * len(MARKUP_STRINGS))
    ids = {f"i{index}": text for index, text in enumerate(MARKUP_STRINGS)}
    texts = {f"i{index + len(MARKUP_STRINGS)}": text for index, text in enumerate(MARKUP_STRINGS)}
    item = pl.col("item")
    votes = votes.with_columns(item.replace(ids), text=item.replace_strict(texts, default=None))
    camps = troth.rank(votes).voters.drop_nulls("camp")
    group_names = pl.when(camp=1).then(pl.lit("<b>&amp;")).otherwise(pl.lit("$x^2$"))
    return troth.rank(votes, groups=camps.select("voter", group=group_names))


@cache
def get_markup_resolution():
    rows = [
        (source, object_id, MARKUP_STRINGS[(object_index + (source_index == 0)) % len(MARKUP_STRINGS)])
        for source_index, source in enumerate(MARKUP_STRINGS)
        for object_index, object_id in enumerate(MARKUP_STRINGS)
    ]
    return troth.resolve(rows, kind="labels")


@cache
def get_audit():
    return troth.audit(["voting", "sums"], size=7, samples=0)


@cache
def get_stress_result():
    return troth.stress(generate_town_votes(), ["mean", "intercept"], most=150)


@cache
def get_vote_comparison():
    return troth.compare(generate_town_votes())


@cache
def get_claim_comparison():
    return troth.compare(*generate_photo_labels(), methods=["auto", "voting", "dawid-skene"])


def replace_items(ranking, row_indices, **columns):
    """Return `ranking` with the items and counts at `row_indices`, which may repeat, and `columns` set."""
    expanded = replace(ranking, items=ranking.items[row_indices].with_columns(**columns))
    camp_count = len(ranking.camps)
    vars(expanded)["counts"] = ranking.counts[
        (camp_count * row_indices[:, None] + np.arange(camp_count)).ravel()
    ]
    return expanded


@cache
def get_grouped_ranking():
    """Return a ranking with predefined groups whose names contain markup."""
    voters = get_town_ranking().voters.select(
        "voter", group=pl.col("camp").replace_strict({1: MARKUP_STRINGS[0], 2: MARKUP_STRINGS[4]})
    )
    return troth.rank(generate_town_votes(), groups=voters)


@cache
def get_likes_ranking():
    return troth.rank(generate_town_votes().filter(vote=1))


RESULT_FACTORIES = {
    "bridge": get_town_ranking,
    "entropy": lambda: get_town_ranking("entropy", 3),
    "contested": lambda: get_simulated_ranking("sockpuppets-45"),
    "groups": get_grouped_ranking,
    "likes": get_likes_ranking,
    "labels": get_photo_resolution,
    "copying": get_copying_resolution,
    "numbers": lambda: troth.resolve(sample_claims("numbers", source_count=45)),
    "audit": get_audit,
    "audit of data": lambda: troth.audit("sums", data=sample_claims()),
    "stress": get_stress_result,
    "compared votes": get_vote_comparison,
    "compared claims": get_claim_comparison,
}
