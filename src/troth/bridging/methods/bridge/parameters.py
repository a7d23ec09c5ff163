"""The fitted parameters of `bridge`, and the keys under which a `Model` stores them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel, Arrays, Model
from troth.bridging.methods.bridge.activity import ActivityProfile
from troth.bridging.methods.bridge.gaussian import Gaussian
from troth.bridging.methods.bridge.implicit_feedback import ExposureBaselines
from troth.bridging.methods.bridge.statuses import Quorum
from troth.core.arrays import Bools, Floats, Ints

# The saved key of each field of `ExposureBaselines`.
_BASELINE_KEYS = ("down_rates", "top_like_rates", "top_view_rates", "top_up_counts", "activity_moments")


@dataclass(frozen=True)
class ItemScoringParams:
    """The parameters that map the camps' votes on an item to its score, status and polarity."""

    prior: Gaussian
    camp_weights: Floats  # (n_camps,): weights in the score, which sum to 1
    camp_shares: Floats  # (n_camps,): shares of the voters
    quorum: Quorum
    polarity_map: Floats  # (n_camps + 1, n_axes): from mean votes to polarity; the last row is the intercept
    is_contested: bool
    camp_parts: Ints  # (n_camps,): the index of each camp's part of the forum
    camp_baselines: ExposureBaselines | None  # None if every camp's down rate is 1
    max_down_rate: float  # `DownRates.upper_bound`
    shortfall_weights: Floats  # (n_camps,): the result of `compute_shortfall_weights`

    @property
    def down_rate(self) -> float:
        """The mean of the camps' down rates, weighted by their shares of the voters."""
        return (
            1.0 if self.camp_baselines is None else float(self.camp_baselines.down_rates @ self.camp_shares)
        )

    def to_arrays(self) -> Arrays:
        """Return the parameters under their saved keys."""
        arrays: Arrays = {
            "say": self.camp_weights,
            "shares": self.camp_shares,
            "projection": self.polarity_map,
            "contested": np.array([self.is_contested]),
            "mean": self.prior.mean,
            "covariance": self.prior.covariance,
            "needed": self.quorum.is_required,
            "strays": self.quorum.min_vote_ratios,
            "parts": self.camp_parts,
            "max_down_rate": np.array([self.max_down_rate]),
            "shortfall_weights": self.shortfall_weights,
        }
        if self.camp_baselines is not None:
            arrays |= dict(zip(_BASELINE_KEYS, self.camp_baselines, strict=True))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ItemScoringParams":
        """Read the parameters from their saved keys."""
        camp_baselines = None
        if _BASELINE_KEYS[0] in arrays:
            camp_baselines = ExposureBaselines._make(arrays[key] for key in _BASELINE_KEYS)
        return cls(
            prior=Gaussian(arrays["mean"], arrays["covariance"]),
            camp_weights=arrays["say"],
            camp_shares=arrays["shares"],
            quorum=Quorum(arrays["needed"], arrays["strays"]),
            polarity_map=arrays["projection"],
            is_contested=bool(arrays["contested"][0]),
            camp_parts=arrays["parts"],
            camp_baselines=camp_baselines,
            max_down_rate=float(arrays["max_down_rate"][0]),
            shortfall_weights=arrays["shortfall_weights"],
        )


class AnchorHistory(NamedTuple):
    """The anchors that the last confirmed ranking selected. All fields are 0 if none was confirmed."""

    anchors: Ints  # (n_items,): 1 for good, -1 for bad, else 0
    vote_count: int  # of that ranking
    camp_count: int  # of that ranking


@dataclass(frozen=True)
class BridgeParams:
    """The parameters that score new items, and that the next fit takes from this one."""

    scoring: ItemScoringParams
    history: AnchorHistory
    membership: Floats  # (n_voters, n_camps)
    voter_weights: Floats  # (n_voters,): the probability of being honest, times `brigade_weights`
    brigade_weights: Floats  # (n_voters,): the mean weight of the voter's votes after the brigade discount
    item_polarity: Floats  # (n_items, n_axes): the next fit keeps the signs of these axes
    # (n_voters,): the number from 1 of the voter's class if it can withhold a status, and else 0
    voter_classes: Ints
    class_sizes: Floats  # (n_classes,): voters
    activity: ActivityProfile | None  # None if every down rate is 1
    # (n_voters,), and only in a ranking migrated from format 1: discounted voters who are in no camp, but
    # whose agreement a status needs.
    is_objector: Bools | None = None

    def to_model(self) -> Model:
        """Return the parameters under their saved keys."""
        voter_arrays: Arrays = {
            "membership": self.membership,
            "weight": self.voter_weights,
            "trust": self.brigade_weights,
            "class": self.voter_classes,
        }
        if self.is_objector is not None:
            voter_arrays["objector"] = self.is_objector
        item_arrays: Arrays = {"anchor": self.history.anchors, "polarity": self.item_polarity}
        shared_arrays = self.scoring.to_arrays()
        shared_arrays["confirmed_by"] = np.array([self.history.vote_count, self.history.camp_count], float)
        shared_arrays["class_sizes"] = self.class_sizes
        if self.activity is not None:
            voter_arrays["depth"] = self.activity.voter_depths
            voter_arrays["activity"] = self.activity.voter_activity
            shared_arrays["stratum_depths"] = self.activity.stratum_depths
            shared_arrays["smoothing"] = self.activity.smoothing
            shared_arrays["view_coverage"] = np.array([self.activity.view_coverage])
        return Model("bridge", {"voters": voter_arrays, "items": item_arrays}, shared_arrays)

    @classmethod
    def from_model(cls, model: Model | AlignedModel) -> "BridgeParams":
        """Read the parameters from their saved keys. An aligned model has zeros for ids that it lacks."""
        voter_arrays = model.rows["voters"]
        item_arrays = model.rows["items"]
        vote_count, camp_count = model.shared["confirmed_by"]
        activity = None
        if "activity" in voter_arrays:
            activity = ActivityProfile(
                voter_arrays["depth"],
                voter_arrays["activity"],
                model.shared["stratum_depths"],
                model.shared["smoothing"],
                float(model.shared["view_coverage"][0]),
            )
        return cls(
            scoring=ItemScoringParams.from_arrays(model.shared),
            history=AnchorHistory(item_arrays["anchor"], int(vote_count), int(camp_count)),
            membership=voter_arrays["membership"],
            voter_weights=voter_arrays["weight"],
            brigade_weights=voter_arrays["trust"],
            item_polarity=item_arrays["polarity"],
            voter_classes=voter_arrays["class"],
            class_sizes=model.shared["class_sizes"],
            activity=activity,
            is_objector=voter_arrays.get("objector"),
        )
