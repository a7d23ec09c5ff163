"""The interface of a ranking method: its settings, its output and its registry entry."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import polars as pl

from troth.base.method import Fit, Method
from troth.base.model import AlignedModel
from troth.bridging.camps import CampVoteTotals
from troth.bridging.summary import RankMethodSummary
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints
from troth.core.convergence import StoppingCriteria

MAX_DIMS = 16  # latent dimensions; one iteration costs O(dims ** 2) for each vote


@dataclass(frozen=True)
class RankSettings:
    """The arguments of `rank` that a method uses, aligned to the network's voters and items."""

    stopping: StoppingCriteria = field(default_factory=StoppingCriteria)
    dims: int | None = None  # None selects the method's default
    anchors: Floats | None = None  # (n_items,): 1 if known good, -1 if known bad, otherwise 0
    previous_model: AlignedModel | None = None  # an earlier fit by the same method
    voter_groups: Ints | None = None  # (n_voters,): user-supplied camp number from 1, or 0 for none
    verified: bool = False  # if true, every account is a real person and none is discounted
    resample_count: int = 0  # refits that measure stability
    down_rate: float | None = None  # share of dislikes that are recorded as down votes; None estimates it

    def select_voters(self, voter_mask: Bools) -> "RankSettings":
        """Return the settings for a fit of the voters in `voter_mask`, with all items."""
        voter_groups = None if self.voter_groups is None else self.voter_groups[voter_mask]
        model = self.previous_model
        if model is not None:
            voter_arrays = {key: array[voter_mask] for key, array in model.rows["voters"].items()}
            model = replace(
                model,
                rows=model.rows | {"voters": voter_arrays},
                row_indices=model.row_indices | {"voters": model.row_indices["voters"][voter_mask]},
            )
        return replace(self, voter_groups=voter_groups, previous_model=model)


@dataclass(frozen=True)
class VoteFit(Fit):
    """A method's output, in the network's order of items and voters. A field is None if not estimated."""

    score: Floats  # (n_items,)
    low: Floats | None = None  # (n_items,): lower bound of the score's 95% interval
    high: Floats | None = None  # (n_items,): upper bound
    status: pl.Series | None = None  # (n_items,)
    reason: pl.Series | None = None  # (n_items,): a sentence that explains the status
    approval: Floats | None = None  # (n_items, n_camps): from 0 to 1
    feed_scores: Floats | None = None  # (n_items, n_camps): sort key of each camp's feed; default `approval`
    discounted_votes: Floats | None = None  # (n_items,): vote weight that the defences removed
    item_polarity: Floats | None = None  # (n_items, n_axes)
    voter_polarity: Floats | None = None  # (n_voters, n_axes)
    helpfulness: Floats | None = None  # (n_voters,): coordinate on the common-ground axis
    voter_camps: Ints | None = None  # (n_voters,): camp number from 1, or 0 for none
    camp_totals: CampVoteTotals | None = None  # set if the method has computed them, to save a pass
    voter_weights: Floats | None = None  # (n_voters,): mean weight of the voter's votes in the score
    extra_columns: dict[str, pl.Series] = field(default_factory=dict)  # appended to the table of items
    contested: bool = False
    summary_fields: RankMethodSummary = field(default_factory=RankMethodSummary)


@dataclass(frozen=True)
class RankingMethod(Method[VoteNetwork, RankSettings, VoteFit]):
    """A ranking method, and the optional arguments of `rank` that it supports."""

    filter_votes: Callable[[VoteNetwork], VoteNetwork] | None = None  # drops voters or items before the fit
    reads_rating_details: bool = False  # whether a Community Notes download's tags and times are needed
    supports_anchors: bool = False
    supports_groups: bool = False  # also implies support for `resamples` and `down_rate`
