"""The parameters that every ranking stores in its `Model`, beside those of its method."""

from dataclasses import dataclass

import polars as pl

from troth.base.model import AlignedModel, Arrays, Model
from troth.bridging.camps import VOTER_CAMPS_KEY, CampVoteTotals
from troth.core.arrays import Floats, Ints
from troth.core.table import VoteScale


@dataclass(frozen=True, eq=False)
class RankingArrays:
    """The method-independent arrays in `Model.rows`, which can be aligned to the ids of a new input."""

    voter_camps: Ints  # (n_voters,): camp number from 1, or 0 for none
    voter_vote_counts: Ints  # (n_voters,): votes in the fit
    item_scores: Floats  # (n_items,)
    camp_totals: CampVoteTotals


def get_ranking_arrays(model: Model | AlignedModel) -> RankingArrays:
    """Read the arrays from their saved keys. An aligned model has zeros for ids that its fit did not have."""
    return RankingArrays(
        voter_camps=model.rows["voters"][VOTER_CAMPS_KEY],
        voter_vote_counts=model.rows["voters"]["votes"],
        item_scores=model.rows["items"]["score"],
        camp_totals=CampVoteTotals.from_arrays(model.rows["items"]),
    )


@dataclass(frozen=True, eq=False)
class RankingParams(RankingArrays):
    """All method-independent parameters of a ranking. Every array is in the sort order of the ids."""

    voter_ids: pl.Series
    voter_rows: pl.Series  # (n_voters,): row index in `Ranking.voters`
    item_ids: pl.Series
    item_rows: pl.Series  # (n_items,): row index in `Ranking.items`
    status_reasons: pl.Series  # (n_items,): a sentence that explains the status, or null
    vote_scale: VoteScale | None  # the scale on which later votes are read, if it is known

    def add_to_model(self, model: Model) -> Model:
        """Return a copy of `model` that also holds these parameters, under their saved keys."""
        voter_arrays: Arrays = {VOTER_CAMPS_KEY: self.voter_camps, "votes": self.voter_vote_counts}
        item_arrays: Arrays = {"score": self.item_scores, **self.camp_totals.to_arrays()}
        rows = {
            "voters": model.rows.get("voters", {}) | voter_arrays,
            "items": model.rows.get("items", {}) | item_arrays,
        }
        id_tables = {
            "voters": pl.DataFrame({"voter": self.voter_ids, "row": self.voter_rows}),
            "items": pl.DataFrame(
                {"item": self.item_ids, "row": self.item_rows, "reason": self.status_reasons}
            ),
        }
        values = model.values | {"scale": self.vote_scale.to_dict() if self.vote_scale else None}
        return Model(model.tag, rows, model.shared, model.tables | id_tables, values)

    @classmethod
    def from_model(cls, model: Model) -> "RankingParams":
        """Read the parameters that `add_to_model` stored, without copying arrays."""
        scale_fields = model.values["scale"]
        return cls(
            **vars(get_ranking_arrays(model)),
            voter_ids=model.tables["voters"]["voter"],
            voter_rows=model.tables["voters"]["row"],
            item_ids=model.tables["items"]["item"],
            item_rows=model.tables["items"]["row"],
            status_reasons=model.tables["items"]["reason"],
            vote_scale=VoteScale.from_dict(scale_fields) if scale_fields else None,
        )
