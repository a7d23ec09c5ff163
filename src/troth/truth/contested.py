"""Describes a contested resolution, in the sentences that the terminal and the report share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from troth.core.formatting import format_count
from troth.reporting.formatting import (
    format_list,
    format_number,
    format_percent,
    truncate_labels_uniquely,
    truncate_text,
)

if TYPE_CHECKING:
    from troth.truth.result import Resolution

CONTESTED_REVIEW_WARNING = (
    "Drop no source until you have checked a few objects. This order assumes that the answers are right. "
    "If the alternative reading is, the bloc that seems least useful is the one to keep."
)

_MAX_NAMED_SOURCES = 4  # of each bloc; the table `blocs` has them all


def format_contested_headline(result: Resolution) -> str:
    """Return the headline. For numbers, it has the median gap between the readings in `to_label`."""
    headline = "These answers are contested"
    disputed = result.extras["to_label"]
    if result.kind.measurement_level != "interval" or disputed.is_empty():
        return headline
    gaps = disputed["value"].cast(pl.Float64) - disputed["alternative"].cast(pl.Float64)
    size = format_number(gaps.abs().to_frame().median().item())
    subject = "they" if result.summary["alternative"]["objects"] == result.summary["objects"] else "some"
    if gaps.sign().n_unique() > 1:
        return f"{headline}: {subject} may be off by about {size}"
    return f"{headline}: {subject} may be about {size} too {'high' if gaps[0] > 0 else 'low'}"


def describe_dispute(result: Resolution) -> str:
    """Return the size of the dispute, the members of each bloc, and the alternative's probability."""
    summary = result.summary
    alternative = summary["alternative"]
    return (
        f"The claims fit two readings, which differ on {alternative['objects']:,} of "
        f"{format_count(summary['objects'], 'object')}. "
        f"The answers follow {_describe_bloc(result, 'leading')}. "
        f"The alternative reading follows {_describe_bloc(result, 'alternative')}, and has a probability of "
        f"{format_percent(alternative['probability'])}. Either bloc may share an error, such as by copying."
    )


def describe_contested_trust(result: Resolution) -> tuple[str, str]:
    """Return a title and a detail on the source whose trust the alternative reading would raise the most."""
    source = result.sources.sort(pl.col("trust") - pl.col("alternative_trust"), maintain_order=True).row(
        0, named=True
    )
    return (
        "Which sources to trust depends on the reading",
        f"{truncate_text(source['source'], 60)} has a trust of {format_number(source['trust'])} if the "
        f"answers are right, and of {format_number(source['alternative_trust'])} if the alternative reading "
        "is. The sources' order assumes that the answers are right, and the intervals of trust cover both "
        "readings.",
    )


def _describe_bloc(result: Resolution, bloc: str) -> str:
    """Return a phrase such as "6 sources (a, b, c and 3 more)"."""
    sources = result.extras["blocs"].filter(bloc=bloc)["source"]
    if sources.is_empty():
        return "no one bloc"
    names = format_list(truncate_labels_uniquely(sources, 40), _MAX_NAMED_SOURCES)
    return f"{format_count(len(sources), 'source')} ({names})"
