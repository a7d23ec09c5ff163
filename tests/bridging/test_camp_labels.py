"""Keywords, representative items and labels of camps and axes."""

import numpy as np
import polars as pl
import pytest

import troth
from troth.bridging.camp_labels import generate_labels
from troth.bridging.methods.registry import DEFAULT_METHOD

parametrize_methods = pytest.mark.parametrize("method", dict.fromkeys(["entropy", DEFAULT_METHOD]))


def add_item_texts(community):
    """Return the votes with texts: about dogs if the majority prefers the item, otherwise about cats."""
    neutral_words = np.array(["picture", "video", "story"])[community.item_indices % 3]
    topics = np.where(community.polarity[community.item_indices, 0] > 0, "dogs", "cats")
    texts = pl.format("The {} of the {}", pl.Series(neutral_words), pl.Series(topics))
    return community.votes.with_columns(text=texts)


def get_last_words(negative_texts, positive_texts):
    """Label each end of an axis with the last word of its first text."""
    return negative_texts[0].split()[-1], positive_texts[0].split()[-1]


@parametrize_methods
def test_camps_and_axes_get_keywords_and_labels(fit_scenario, method, tmp_path):
    community, _ = fit_scenario(method)
    ranking = troth.load(troth.rank(add_item_texts(community), method, namer=get_last_words).save(tmp_path))
    assert [keywords.split(", ")[0] for keywords in ranking.camps["keywords"]] == ["dogs", "cats"]
    assert ranking.camps["label"].to_list() == ["dogs", "cats"]
    for axis_end in ranking.axes.filter(axis=1).rows(named=True):
        assert axis_end["keywords"].startswith(axis_end["label"])
        representative_items = ranking.items.filter(pl.col("item").is_in(axis_end["items"]))
        assert (representative_items["polarity_1"] > 0).to_list() == [axis_end["end"] == "positive"] * 5
    assert ranking.feed("cats").equals(ranking.feed(2))


@pytest.mark.parametrize("text", [None, "", "!?", "的", "x" * 100_000, 7])
def test_text_without_words_gives_no_keywords(fit_scenario, text):
    community, _ = fit_scenario("entropy")
    votes = community.votes.head(400).with_columns(text=pl.when(pl.col("item") < 30).then(pl.lit(text)))
    assert troth.rank(votes, "entropy").axes["keywords"].fill_null("").str.len_chars().max() == 0


def test_invalid_namer_or_missing_text_raises(fit_scenario):
    community, ranking = fit_scenario("entropy")
    with pytest.raises(troth.InputError, match="text"):
        ranking.named(get_last_words)
    with pytest.raises(troth.InputError, match="function"):
        troth.rank(add_item_texts(community), "entropy", namer="gpt")
    with pytest.raises(troth.InputError, match="two labels"):
        troth.rank(add_item_texts(community), "entropy", namer=lambda negative, positive: "ab")


@parametrize_methods
def test_previous_labels_are_copied_only_if_camps_prefer_the_same_items(fit_scenario, method, tmp_path):
    community, _ = fit_scenario(method)
    votes = add_item_texts(community)
    previous = troth.rank(votes.sample(fraction=0.7, seed=0), method, namer=get_last_words)
    ranking = troth.rank(votes.cast({"item": pl.String}), method, previous=previous.save(tmp_path))
    assert ranking.camps["label"].to_list() == ["dogs", "cats"]
    assert ranking.axes["label"].head(2).equals(previous.axes["label"].head(2))
    for changed_ids in (pl.col("item") * 7 % 150, pl.col("item") + 1000):
        unrelated = troth.rank(votes.with_columns(changed_ids), method, previous=previous)
        assert unrelated.camps["label"].count() == unrelated.axes["label"].count() == 0


@pytest.mark.parametrize(
    ("label_pairs", "expected"),
    [
        ([["Cars", "Buses"], ["Tax", "Borrow"]], ["Cars", "Buses, Borrow", "Buses, Tax"]),
        ([["Cars", "Buses"], ["", ""]], ["Cars", "Buses (1)", "Buses (2)"]),
        ([["Locals", "locals"], ["", ""]], [None, None, None]),
    ],
)
def test_camps_get_distinct_labels(label_pairs, expected):
    first_axis = np.array([1.0, 1, -1, -1])
    second_axis = np.array([1.0, -1, 1, -1])
    items = pl.DataFrame(
        {
            "text": list("abcd"),
            "polarity_1": first_axis,
            "polarity_2": second_axis,
            "feed_1": -2 * first_axis,
            "feed_2": first_axis + 0.3 * second_axis,
            "feed_3": first_axis - 0.3 * second_axis,
        }
    )
    replies = iter(label_pairs)
    assert generate_labels(items, lambda negative, positive: next(replies))[0] == expected
