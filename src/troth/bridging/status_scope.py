"""Says which camps an item's status covers. It omits small groups, and camps in other parts of the forum."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.bridging.camps import MIN_CAMP_SIZE
from troth.bridging.methods.bridge.parameters import ItemScoringParams
from troth.core.arrays import Bools, Ints

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

# The reasons that a model stores for "supported" and "rejected". The group captures the direction.
_UNANIMOUS_REASON_PATTERN = r"^Every camp's own votes are clearly (for it|against it)\.$"


def get_camp_parts(ranking: "Ranking") -> Ints:
    """Return the index of each camp's part of the forum, shape (n_camps,)."""
    if ranking.summary["method"] != "bridge":
        return np.zeros(len(ranking.camps), np.int64)
    return ItemScoringParams.from_arrays(ranking.model.shared).camp_parts


def mark_required_camps(ranking: "Ranking") -> Bools:
    """Mark the camps whose agreement a status needs, shape (n_camps,)."""
    if ranking.summary["method"] != "bridge":
        return np.ones(len(ranking.camps), bool)
    return ItemScoringParams.from_arrays(ranking.model.shared).quorum.is_required


def describe_required_camps(ranking: "Ranking", noun: str) -> str:
    """Return a phrase such as "every camp" or "every group of 5 or more". `noun` is the word for a camp."""
    if not mark_required_camps(ranking).all():
        return f"every {noun} of {MIN_CAMP_SIZE} or more"
    if get_camp_parts(ranking).any():
        return f"every {noun} in the same part of the forum"
    return f"every {noun}"


def qualify_status_reasons(ranking: "Ranking", reasons: pl.Series) -> pl.Series:
    """Reword the stored `reasons` that say "every camp", if some camps were not required or there is one."""
    if not mark_required_camps(ranking).all():
        replacement = (
            f"Every group of {MIN_CAMP_SIZE} or more voters is clearly ${{1}}. "
            "Smaller groups may have voted otherwise."
        )
    elif get_camp_parts(ranking).any():
        replacement = (
            "The camps in its part of the forum are clearly ${1}. "
            "The camps in other parts cast few or no votes on it."
        )
    elif len(ranking.camps) == 1:
        replacement = "The votes are clearly ${1}."
    else:
        return reasons
    return reasons.cast(pl.String).str.replace(_UNANIMOUS_REASON_PATTERN, replacement)
