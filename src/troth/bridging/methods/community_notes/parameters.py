"""The fitted parameters of `community-notes`, and the keys under which a `Model` stores them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel, Arrays, Model
from troth.bridging.methods.community_notes.tag_model import TagModel
from troth.bridging.methods.intercept.parameters import InterceptParams
from troth.core.arrays import Bools, Floats


class TagParams(NamedTuple):
    """What the rules on tags need to score a note."""

    half_weight_distance: float
    share_limits: Floats  # (n_outlier_tags,)
    incorrect_rates: Floats  # (n_raters,)
    diligence: TagModel


@dataclass(frozen=True)
class CommunityNotesParams:
    """The second fit, extended to all raters with zeros for those who are not counted."""

    factorization: InterceptParams
    is_counted: Bools  # (n_raters,): whether the rater passed the filter on helpfulness
    is_heavy: Bools  # (n_raters,)
    pseudo_raters: Floats  # (n_pseudo_raters, dims + 1): factors and intercept
    tags: TagParams | None  # None if the ratings had no tags

    def to_model(self) -> Model:
        """Return the parameters under their saved keys."""
        model = self.factorization.to_model()
        rater_arrays: Arrays = {"counted": self.is_counted, "heavy": self.is_heavy}
        shared_arrays: Arrays = {"pseudo_raters": self.pseudo_raters}
        if self.tags is not None:
            diligence = self.tags.diligence
            rater_arrays |= {"incorrect_habit": self.tags.incorrect_rates, "diligence": diligence.raters}
            shared_arrays |= {
                "tag_distance": np.array(self.tags.half_weight_distance),
                "tag_limits": self.tags.share_limits,
                "diligence_overall": np.array(diligence.global_intercept),
                "diligence_ridge": diligence.note_ridge,
            }
        rows = model.rows | {"voters": model.rows["voters"] | rater_arrays}
        return Model("community-notes", rows, model.shared | shared_arrays)

    @classmethod
    def from_model(cls, model: AlignedModel) -> "CommunityNotesParams":
        """Read the parameters from their saved keys. A rater whom the fit did not have is not counted."""
        raters = model.rows["voters"]
        shared = model.shared
        tags = None
        if "tag_limits" in shared:
            diligence = TagModel(
                raters["diligence"], float(shared["diligence_overall"]), shared["diligence_ridge"]
            )
            tags = TagParams(
                float(shared["tag_distance"]), shared["tag_limits"], raters["incorrect_habit"], diligence
            )
        return cls(
            InterceptParams.from_model(model),
            raters["counted"],
            raters["heavy"],
            shared["pseudo_raters"],
            tags,
        )
