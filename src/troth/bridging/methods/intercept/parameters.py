"""The fitted parameters of `intercept`, and the keys under which a `Model` stores them."""

from dataclasses import dataclass

import numpy as np

from troth.base.model import AlignedModel, Arrays, Model
from troth.core.arrays import Floats


@dataclass(frozen=True)
class InterceptParams:
    """The parameters besides the item intercepts, which are the ranking's scores."""

    global_intercept: float
    voter_intercepts: Floats  # (n_voters,)
    voter_factors: Floats  # (n_voters, dims)
    item_factors: Floats  # (n_items, dims)
    item_ridge: Floats  # (dims + 1,): the penalties on an item's factors and intercept
    camp_centers: Floats  # (n_camps, dims): the mean factors of each camp's voters

    def to_model(self) -> Model:
        """Return the parameters under their saved keys."""
        rows = {
            "voters": {"factors": self.voter_factors, "intercept": self.voter_intercepts},
            "items": {"factors": self.item_factors},
        }
        shared_arrays: Arrays = {
            "overall": np.array(self.global_intercept),
            "ridge": self.item_ridge,
            "centres": self.camp_centers,
        }
        return Model("intercept", rows, shared_arrays)

    @classmethod
    def from_model(cls, model: Model | AlignedModel) -> "InterceptParams":
        """Read the parameters from their saved keys. An aligned model has zeros for ids that it lacks."""
        return cls(
            global_intercept=float(model.shared["overall"]),
            voter_intercepts=model.rows["voters"]["intercept"],
            voter_factors=model.rows["voters"]["factors"],
            item_factors=model.rows["items"]["factors"],
            item_ridge=model.shared["ridge"],
            camp_centers=model.shared["centres"],
        )
