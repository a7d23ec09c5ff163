"""Describes each camp, and each end of each polarity axis, by representative items, keywords and a label.

An *affinity* is an array of shape (n_items,) that says how strongly each item belongs to one camp or end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from troth.bridging.keywords import extract_terms, select_keywords
from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value

Namer = Callable[[list[str], list[str]], Sequence[str]]

# A column of `camps` and `axes`, present only if a language model made their labels. It has the model's name.
LABEL_MODEL_COLUMN = "label_model"

_AXIS_ENDS = ("negative", "positive")


@dataclass(frozen=True)
class CampLabelConfig:
    """Sample sizes and thresholds for describing camps and axes."""

    representative_item_count: int = 5  # items per camp or end; few enough to read in a table cell
    namer_text_count: int = 10  # texts per end; few enough for one prompt to a language model
    keyword_text_count: int = 300  # texts per end; bounds the cost of extracting terms
    min_stable_correlation: float = 0.7  # over the items; at 0.7, about half of the variance is shared


DEFAULT_CAMP_LABEL_CONFIG = CampLabelConfig()


def describe_camps_and_axes(
    items: pl.DataFrame, voter_camps: Ints, config: CampLabelConfig = DEFAULT_CAMP_LABEL_CONFIG
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the tables `Ranking.camps` and `Ranking.axes`, with null labels."""
    camp_sizes = np.bincount(voter_camps)[1:]
    camp_count = len(camp_sizes)
    polarity = _stack_numbered_columns(items, "polarity")
    axis_count = polarity.shape[1]
    end_affinities = [sign * axis for axis in polarity.T for sign in (-1, 1)]
    affinities = [*_compute_camp_preferences(items).T, *end_affinities]
    descriptions = pl.DataFrame(
        {
            "label": [None] * len(affinities),
            "keywords": _find_keywords(items, affinities, config.keyword_text_count),
            "items": [
                items["item"].gather(_find_top_rows(affinity, config.representative_item_count))
                for affinity in affinities
            ],
        },
        schema={"label": pl.String, "keywords": pl.String, "items": pl.List(items["item"].dtype)},
    )
    camps = pl.DataFrame(
        {"camp": np.arange(camp_count) + 1, "voters": camp_sizes, "share": camp_sizes / len(voter_camps)}
    )
    axes = pl.DataFrame(
        {"axis": np.arange(2 * axis_count) // 2 + 1, "end": _AXIS_ENDS * axis_count},
        schema_overrides={"end": pl.String},
    )
    camp_descriptions = descriptions.head(camp_count).select("keywords", "label", "items")
    return camps.hstack(camp_descriptions), axes.hstack(descriptions.slice(camp_count))


def validate_namer(namer: Any, item_columns: Sequence[str]) -> None:
    """Raise InputError unless `namer` is callable and the items have a `text` column."""
    if not callable(namer):
        raise InputError(
            "namer must be a function that takes two lists of texts and returns two labels, "
            f"not {quote_value(namer)}."
        )
    if "text" not in item_columns:
        raise InputError(
            f"namer needs the items' text. Add a column named text, or set {mark_option('text')} to one."
        )


def generate_labels(
    items: pl.DataFrame, namer: Namer, config: CampLabelConfig = DEFAULT_CAMP_LABEL_CONFIG
) -> tuple[list[str | None], list[str | None]]:
    """Return a label for each camp, and one for each end of each axis, with one call of `namer` per axis.

    A camp joins the labels of the ends on which its preferences load over half as much as on the strongest.
    """
    validate_namer(namer, items.columns)
    polarity = _stack_numbered_columns(items, "polarity")
    has_text = items["text"].is_not_null().to_numpy()
    end_labels: list[str | None] = []
    for axis in polarity.T:
        end_texts = [
            items["text"].gather(_find_top_rows(sign * axis * has_text, config.namer_text_count)).to_list()
            for sign in (-1, 1)
        ]
        end_labels += _parse_label_pair(namer(*end_texts)) if any(end_texts) else [None, None]
    unit_axes = polarity - polarity.mean(axis=0)
    unit_axes /= np.maximum(np.linalg.norm(unit_axes, axis=0), 1e-12)
    preferences = _compute_camp_preferences(items)
    loadings = preferences.T @ unit_axes  # (n_camps, n_axes)
    is_dominant = np.abs(loadings) > np.abs(loadings).max(axis=1, initial=0, keepdims=True) / 2
    end_signs = np.sign(loadings) * is_dominant
    camp_labels = []
    for camp_loadings, camp_signs in zip(loadings, end_signs, strict=True):
        # Camps with the same dominant ends also take the axes on which they are at opposite ends.
        peer_loadings = loadings[(end_signs == camp_signs).all(axis=1)]
        axis_indices = np.flatnonzero((camp_signs != 0) | (peer_loadings * camp_loadings < 0).any(axis=0))
        labels = (end_labels[2 * axis_index + (camp_loadings[axis_index] > 0)] for axis_index in axis_indices)
        camp_labels.append(", ".join(dict.fromkeys(filter(None, labels))) or None)
    return _disambiguate_camp_labels(camp_labels, preferences), end_labels


def _disambiguate_camp_labels(labels: list[str | None], preferences: Floats) -> list[str | None]:
    """Return `labels` without duplicates. `preferences` has shape (n_items, n_camps).

    Camps that share a label get a numeric suffix. If any two of them have opposed preferences, the label
    does not describe a side, and they get None.
    """
    keys = [label and label.casefold() for label in labels]
    unique_labels = list(labels)
    for key in set(filter(None, keys)):
        camp_indices = [index for index, other_key in enumerate(keys) if other_key == key]
        if len(camp_indices) > 1:
            are_opposed = (preferences[:, camp_indices].T @ preferences[:, camp_indices] < 0).any()
            for number, index in enumerate(camp_indices, 1):
                unique_labels[index] = None if are_opposed else f"{labels[index]} ({number})"
    return unique_labels


def find_stable_camps(
    items: pl.DataFrame, previous_items: pl.DataFrame, config: CampLabelConfig = DEFAULT_CAMP_LABEL_CONFIG
) -> list[int]:
    """Return the numbers of the camps whose preferences are stable. The tables' rows are the same items."""
    return _find_correlated_columns(
        _compute_camp_preferences(items),
        _compute_camp_preferences(previous_items),
        config.min_stable_correlation,
    )


def find_stable_axes(
    items: pl.DataFrame, previous_items: pl.DataFrame, config: CampLabelConfig = DEFAULT_CAMP_LABEL_CONFIG
) -> list[int]:
    """Return the numbers of the axes whose polarities are stable. The tables' rows are the same items."""
    return _find_correlated_columns(
        _stack_numbered_columns(items, "polarity"),
        _stack_numbered_columns(previous_items, "polarity"),
        config.min_stable_correlation,
    )


def _find_correlated_columns(current: Floats, previous: Floats, min_correlation: float) -> list[int]:
    """Return the numbers, from 1, of the columns whose Pearson correlation exceeds `min_correlation`."""
    if len(current) < 2:
        return []
    shared_count = min(current.shape[1], previous.shape[1])
    current = current[:, :shared_count] - current[:, :shared_count].mean(axis=0)
    previous = previous[:, :shared_count] - previous[:, :shared_count].mean(axis=0)
    thresholds = min_correlation * np.linalg.norm(current, axis=0) * np.linalg.norm(previous, axis=0)
    return [int(column) + 1 for column in np.flatnonzero((current * previous).sum(axis=0) > thresholds)]


def _parse_label_pair(namer_output: Any) -> list[str | None]:
    """Return the namer's labels, trimmed. Raise InputError unless they are a list or tuple of two strings."""
    is_pair = isinstance(namer_output, list | tuple) and len(namer_output) == 2
    if not (is_pair and all(isinstance(label, str) for label in namer_output)):
        raise InputError(f"namer must return two labels, one for each end, not {repr(namer_output)[:80]}.")
    return [label.strip() for label in namer_output]


def _stack_numbered_columns(table: pl.DataFrame, prefix: str) -> Floats:
    """Return the columns prefix_1, prefix_2 and so on as a matrix, omitting those that are all null."""
    columns = [column for column in table.select(f"^{prefix}_[0-9]+$") if column.count()]
    return pl.DataFrame(columns).to_numpy() if columns else np.zeros((len(table), 0))


def _compute_camp_preferences(items: pl.DataFrame) -> Floats:
    """Return each camp's feed score minus the mean over the camps, shape (n_items, n_camps)."""
    feed_scores = _stack_numbered_columns(items, "feed")
    return feed_scores - feed_scores.mean(axis=1, keepdims=True) if feed_scores.size else feed_scores


def _find_top_rows(affinity: Floats, max_count: int) -> Ints:
    """Return up to `max_count` rows with the largest positive `affinity`. Ties go to the earlier row."""
    threshold = np.partition(affinity, -max_count)[-max_count] if len(affinity) > max_count else 0
    rows = np.flatnonzero((affinity >= threshold) & (affinity > 0))
    return rows[np.argsort(-affinity[rows], kind="stable")[:max_count]]


def _find_keywords(items: pl.DataFrame, affinities: list[Floats], text_count: int) -> list[str | None]:
    """Return comma-separated keywords for each affinity, from the `text_count` texts at each extreme."""
    if "text" not in items.columns or not affinities:
        return [None] * len(affinities)
    has_text = items["text"].is_not_null().to_numpy()
    samples = [
        np.concatenate([_find_top_rows(sign * affinity * has_text, text_count) for sign in (-1, 1)])
        for affinity in affinities
    ]
    all_rows = np.unique(np.concatenate(samples))
    terms = extract_terms(items["text"].gather(all_rows))
    keyword_lists = [
        select_keywords(terms, np.where(np.isin(all_rows, sample), affinity[all_rows], np.nan))
        if len(sample)
        else []
        for affinity, sample in zip(affinities, samples, strict=True)
    ]
    return [", ".join(keywords) or None for keywords in keyword_lists]
