"""The result of `leaderboard`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from troth.base.execution import open_executor, validate_count
from troth.base.explanation import Explanation
from troth.base.fitted_result import FittedResult
from troth.base.model import Model
from troth.base.result import Scored
from troth.core.convergence import StoppingCriteria
from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.io import ReadOptions
from troth.pairwise.encoding import build_comparison_network
from troth.pairwise.explain import explain_leaderboard_entry
from troth.pairwise.findings import describe_comparisons
from troth.pairwise.inputs import COMPARISON_SCHEMA, read_comparisons
from troth.pairwise.methods.registry import METHODS
from troth.pairwise.migrations import migrate_leaderboard
from troth.pairwise.next_pairs import MAX_NEXT_PAIRS, select_next_pairs
from troth.pairwise.parameters import NO_EFFECTS, LeaderboardParams
from troth.pairwise.summary import LeaderboardSummary
from troth.pairwise.tables import build_covariate_table, build_score_table
from troth.reporting.components import Report


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard(FittedResult):
    """Items ranked by their scores in pairwise comparisons, and the judges who compared them.

    Attributes
    ----------
    items : DataFrame
        A row for each item, best first, with its score, 95% interval, range of ranks and outcome counts.
    sources : DataFrame
        A row for each judge, most trusted first, with its side bias and outcome counts.
    covariates : DataFrame
        A row for each covariate, with its `effect` and 95% interval. An answer with twice the amount gains a
        third of the effect, in log-odds.
    summary : dict
        How the input was read, and the counts and diagnostics of the fit.
    """

    items: pl.DataFrame
    sources: pl.DataFrame
    covariates: pl.DataFrame
    summary: LeaderboardSummary
    model: Model

    _schemas = (COMPARISON_SCHEMA,)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of its file."""
        tables = {"items": self.items, "sources": self.sources}
        return tables | {"covariates": self.covariates} if len(self.covariates) else tables

    def head_to_head(self, item: Any) -> pl.DataFrame:
        """Compare one item with each of the others, by the model's probabilities and the observed counts.

        Parameters
        ----------
        item : id
            An id in `items`.

        Returns
        -------
        DataFrame
            A row for each `opponent`, best first. `win_chance` is the result of the method of that name, and
            `better` is the probability that the item's true score is the higher. `wins`, `ties`, `losses`
            and `both_bad` count the item's comparisons with that opponent.

        Examples
        --------
        >>> troth.leaderboard("demo/comparisons.csv").head_to_head("albatross").columns
        ['opponent', 'win_chance', 'better', 'wins', 'ties', 'losses', 'both_bad']
        """
        params = LeaderboardParams.from_model(self.model)
        item_index = self._get_item_index(item)
        ranked_items = params.get_item_indices(self.items["item"])
        opponents = ranked_items[ranked_items != item_index]
        win_probability, order_probability = params.compute_win_probabilities(
            np.full(len(opponents), item_index), opponents
        )
        outcome_counts = np.zeros((len(ranked_items), 4), np.int64)
        for side, opponent_side in (("left", "right"), ("right", "left")):
            pairs = params.pair_outcomes.filter(pl.col(side) == item_index)
            pair_counts = pairs.select(f"{side}_wins", "ties", f"{opponent_side}_wins", "both_bad").to_numpy()
            outcome_counts[pairs[opponent_side].to_numpy()] += pair_counts
        wins, ties, losses, both_bad = outcome_counts[opponents].T
        return pl.DataFrame(
            {
                "opponent": params.item_ids[opponents],
                "win_chance": win_probability,
                "better": order_probability,
                "wins": wins,
                "ties": ties,
                "losses": losses,
                "both_bad": both_bad,
            }
        )

    def win_chance(self, item: Any, opponent: Any) -> float:
        """Return the probability that a careful, unbiased judge prefers one item to another.

        Parameters
        ----------
        item, opponent : id
            Ids in `items`. They need not have been compared with each other.

        Returns
        -------
        float
            A tie counts as half a win, and the two answers are equal in every covariate. The probability is
            averaged over the uncertainty in both scores.

        Examples
        --------
        >>> troth.leaderboard("demo/comparisons.csv").win_chance("albatross", "wren") > 0.9
        True
        """
        win_probability, _ = LeaderboardParams.from_model(self.model).compute_win_probabilities(
            np.array([self._get_item_index(item)]), np.array([self._get_item_index(opponent)])
        )
        return float(win_probability[0])

    def next_pairs(self, n: int = 10) -> pl.DataFrame:
        """Return the pairs for which one more comparison is most informative.

        Parameters
        ----------
        n : int
            The maximum number of distinct pairs.

        Returns
        -------
        DataFrame
            `left` and `right`, best first, with `win_chance` and `better` for the left item as in
            `head_to_head`. Pairs that connect unconnected groups come first.

        Examples
        --------
        >>> len(troth.leaderboard("demo/comparisons.csv").next_pairs(5))
        5
        """
        validate_count("n", n, MAX_NEXT_PAIRS)
        return select_next_pairs(self, n)

    def explain(self, id: Any, of: str | None = None) -> Explanation:
        """Explain an item's rank or a judge's trust.

        Parameters
        ----------
        id : id
            An item or a judge.
        of : {"item", "judge"}, optional
            The role of an id that is both an item and a judge. By default it is the item.

        Returns
        -------
        Explanation
            Its `reasons` are sentences, and its `tables` hold the evidence.

        Examples
        --------
        >>> troth.leaderboard("demo/comparisons.csv").explain("albatross").summary["rank"]
        1
        """
        return explain_leaderboard_entry(self, id, of)

    def __repr__(self) -> str:
        return f"<Leaderboard by {self.summary['method']}: {describe_comparisons(self.summary)}>"

    def _get_item_index(self, item: Any) -> int:
        """Return the item's index in the model, or raise InputError."""
        item_index = int(self.model.get_row_indices("items", pl.Series([str(item)]))[0])
        if item_index < 0:
            raise InputError(
                f"There is no item {quote_value(item)} in this leaderboard. "
                f"Its first item is {quote_value(self.items[0, 0])}."
            )
        return item_index

    def _apply_model(self, data: Any, options: ReadOptions) -> Scored:
        """Score the items in new comparisons, with the judges' parameters held fixed."""
        method = METHODS[self.summary["method"]]
        covariate_names = tuple(self.covariates["covariate"])
        with open_executor() as executor:
            table = read_comparisons(data, options, covariate_names, self.summary)
            network = build_comparison_network(table, executor, covariate_names)
            model = self.model.align_to_ids(judges=network.judge_ids, items=network.item_ids)
            items = build_score_table(network, method.score(network, StoppingCriteria(), model))
        summary = {
            "job": "score",
            "method": method.name,
            **network.read_summary,
            "comparisons": int(network.pair_outcomes.total.sum()),
            "judges": network.judge_ids.count(),
            "unknown_judges": network.judge_ids.filter(~model.get_known_mask("judges")).count(),
            "items": len(items),
        }
        items = items.with_columns(new=~model.get_known_mask("items"))
        return Scored("items", items.sort("score", descending=True, maintain_order=True), summary)

    def _build_report(self) -> Report:
        from troth.pairwise.report import build_leaderboard_report

        return build_leaderboard_report(self)

    @classmethod
    def from_saved(cls, summary: Any, tables: dict[str, pl.DataFrame], model: Model, version: int) -> Self:
        if summary["method"] not in METHODS:
            raise ValueError(f"unknown method {quote_value(summary['method'])}")
        missing_tables = {"judges", "items", "pairs"} - model.tables.keys()
        if missing_tables:
            raise ValueError(f"the model lacks the tables {sorted(missing_tables)}")
        if version < 3:
            summary, tables, model = migrate_leaderboard(summary, tables, model)
        covariates = tables.get("covariates", build_covariate_table((), NO_EFFECTS))
        return cls(tables["items"], tables["sources"], covariates, summary, model)
