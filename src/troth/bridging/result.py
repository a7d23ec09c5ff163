"""`Ranking`, the result of `troth.rank`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import polars as pl

from troth.base.execution import build_read_options, open_executor
from troth.base.explanation import Explanation
from troth.base.fitted_result import FittedResult
from troth.base.model import Model
from troth.base.result import Scored
from troth.bridging.camp_labels import (
    LABEL_MODEL_COLUMN,
    Namer,
    find_stable_axes,
    find_stable_camps,
    generate_labels,
)
from troth.bridging.camps import get_voter_camps
from troth.bridging.explain import explain_item_or_voter
from troth.bridging.fit import RankSettings, VoteFit
from troth.bridging.methods.registry import METHODS
from troth.bridging.migrations import migrate_ranking_model
from troth.bridging.new_items import add_scored_items
from troth.bridging.parameters import RankingParams
from troth.bridging.summary import RankSummary
from troth.bridging.tables import VoteAggregates, aggregate_votes, build_item_table, sort_descending
from troth.bridging.votes import build_vote_network
from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.table import VoteScale
from troth.io import ReadOptions, read_votes
from troth.reporting.formatting import format_vote_totals

if TYPE_CHECKING:
    from troth.reporting.components import Report

# Optional columns of `items` that depend on the votes, so a rescored item does not inherit them.
_VOTE_DERIVED_COLUMNS = ("forecast", "surprisingly_popular", "core_status", "rules", "bridge_status")


class _ScoredVotes(NamedTuple):
    """The outcome of scoring new votes with a fitted model."""

    summary: dict[str, Any]
    items: pl.DataFrame  # in the order of the item ids
    aggregates: VoteAggregates
    fit: VoteFit


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(FittedResult):
    """Items ranked by common ground, with their voters and camps.

    Attributes
    ----------
    items : DataFrame
        One row per item in descending order of score, with its status and each camp's approval.
    voters : DataFrame
        One row per voter, with their camp and weight.
    camps, axes : DataFrame
        One row per camp, and one per end of each axis of opinion.
    counts : DataFrame
        For each item and camp, the numbers of votes for, votes against and passes.
    summary : dict
        Statistics of the input, the inferred options and the fit.
    """

    items: pl.DataFrame
    voters: pl.DataFrame
    camps: pl.DataFrame
    axes: pl.DataFrame
    summary: RankSummary
    extras: dict[str, pl.DataFrame]  # the method's own tables, by name
    model: Model

    @property
    def contested(self) -> bool:
        """Whether the votes have two interpretations that give different rankings."""
        return bool(self.summary["contested"])

    @cached_property
    def counts(self) -> pl.DataFrame:
        """For each item and camp, the numbers of votes for, votes against and passes, ordered as `items`."""
        totals = self._params.camp_totals
        order = np.argsort(self._params.item_rows.to_numpy())
        camp_count = totals.vote_counts.shape[1]
        keys = {
            "item": self._params.item_ids.gather(order.repeat(camp_count)),
            "camp": np.tile(np.arange(camp_count) + 1, len(order)),
        }
        counts = {
            "votes_for": totals.up_counts,
            "votes_against": totals.down_counts,
            "passes": totals.pass_counts,
        }
        return pl.DataFrame(
            keys | {name: array[order].ravel().astype(np.int64) for name, array in counts.items()}
        )

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of its file."""
        return {
            "items": self.items,
            "voters": self.voters,
            "camps": self.camps,
            "axes": self.axes,
            "counts": self.counts,
            **self.extras,
        }

    @property
    def vote_scale(self) -> VoteScale | None:
        """The scale on which later votes are read, or None if the fitted votes did not determine one."""
        return self._params.vote_scale

    def score(self, votes: Any, **reading: Any) -> pl.DataFrame:
        """Score new items, with the voters' parameters fixed at their fitted values.

        Parameters
        ----------
        votes : path, table or rows
            As for `rank`. Only these votes are counted, so pass all of an item's votes each time.
        **reading
            [Read options][read-options]. The defaults are those of the fit.

        Returns
        -------
        DataFrame
            The columns of `items`, with one row per item in `votes`.

        Examples
        --------
        >>> new = [("resident-1", "new", 1), ("resident-2", "new", 1)]
        >>> troth.rank("demo/votes.csv").score(new).select("item", "votes").rows()
        [('new', 2)]
        """
        return self.apply(votes, **reading).table

    def feed(
        self,
        camp: int | str | None = None,
        new: pl.DataFrame | None = None,
        *,
        thread: str | int | None = None,
    ) -> pl.DataFrame:
        """Sort the items by common ground, or by the preferences of one camp.

        Parameters
        ----------
        camp : int or str, optional
            A camp's number or label. By default, the items are sorted by common ground.
        new : DataFrame, optional
            Rows from `score` to add. Of two rows for one item, the one with more votes is used.
        thread : str or int, optional
            Return only the items of this thread, which may be none. Ids are compared as text.

        Returns
        -------
        DataFrame
            The items in descending order of the feed's `score`. `common_ground` is the ranking's score.

        Examples
        --------
        >>> troth.rank("demo/votes.csv").feed(2).columns
        ['item', 'score', 'common_ground', 'status', 'votes', 'text']
        """
        score_column = self._get_feed_column(camp)
        detail_columns = [
            name for name in ("status", "votes", "text", "thread") if name in self.items.columns
        ]
        columns = [
            pl.col("item"),
            pl.col(score_column).alias("score"),
            pl.col("score").alias("common_ground"),
            *detail_columns,
        ]
        feed = self.items.select(columns)
        if new is not None:
            required_columns = dict.fromkeys(["item", "score", score_column, *detail_columns])
            if not isinstance(new, pl.DataFrame) or not required_columns.keys() <= set(new.columns):
                raise InputError(
                    "new must be a DataFrame from this ranking's score method, "
                    f"with the columns {', '.join(required_columns)}."
                )
            feed = self._merge_new_rows(feed, new.select(columns))
        if thread is not None:
            if "thread" not in feed.columns:
                raise InputError(
                    f"{mark_option('thread')} requires a ranking of votes that have a thread column."
                )
            # pandas writes the id 7 as 7.0 if its column has a missing value.
            thread_id = str(thread).strip()
            matches = feed.filter(thread=thread_id)
            feed = matches if len(matches) else feed.filter(thread=f"{thread_id}.0")
        return feed.sort("score", "common_ground", descending=True, nulls_last=True, maintain_order=True)

    def named(self, namer: Namer) -> "Ranking":
        """Label the axes and camps.

        Parameters
        ----------
        namer : callable
            For each axis, `namer(negative, positive)` receives the texts at both ends and returns two labels.

        Returns
        -------
        Ranking
            A copy in which `axes` and `camps` have a `label`. A camp has those of the ends that it prefers.

        Examples
        --------
        >>> ranking = troth.rank("demo/votes.csv").named(lambda negative, positive: ["cars", "bikes"])
        >>> sorted(ranking.camps["label"])
        ['bikes', 'cars']
        """
        return self._generate_labels(namer, self.items)

    def explain(self, id: Any, of: str | None = None, *, votes: Any = None, **reading: Any) -> Explanation:
        """Explain how each camp voted on an item, what was discounted, and why the item has its status.

        Parameters
        ----------
        id : id
            The id of an item or a voter.
        of : {"item", "voter"}, optional
            Which is meant if `id` names both. The default is the item.
        votes : path, table or rows, optional
            New votes, as for `score`. `id` is then one of their items, with the values that `score` gives it.
        **reading
            [Read options][read-options] for `votes`.

        Returns
        -------
        Explanation
            Sentences and tables. Print it to read it.

        Examples
        --------
        >>> troth.rank("demo/votes.csv").explain("p1").summary["status"]
        'supported'
        """
        if votes is None:
            return explain_item_or_voter(self, id, of)
        if of not in (None, "item"):
            raise InputError(
                f"With votes, of must be 'item', not {quote_value(of)}: "
                "new votes explain only items, since the voters are not refitted."
            )
        options = build_read_options({"abstain": self.summary.get("abstain")} | reading)
        scored = self._score_votes(votes, options)
        ranking = add_scored_items(self, scored.items, scored.aggregates, scored.fit)
        return explain_item_or_voter(ranking, id, "item")

    @classmethod
    def from_saved(cls, summary: Any, tables: dict[str, pl.DataFrame], model: Model, version: int) -> Self:
        """Restore a ranking that was saved in format `version`. Removes the standard tables from `tables`."""
        if summary["method"] not in METHODS or not {"voters", "items"} <= model.tables.keys():
            raise ValueError("the method is unknown, or a table of ids is missing")
        items, voters, camps, axes = map(tables.pop, ("items", "voters", "camps", "axes"))
        tables.pop("counts", None)  # derived from the model
        return cls(
            items, voters, camps, axes, summary, tables, migrate_ranking_model(model, summary, version)
        )

    def __repr__(self) -> str:
        suffix = ", contested" if self.contested else ""
        return f"<Ranking by {self.summary['method']}: {format_vote_totals(self.summary)}{suffix}>"

    @cached_property
    def _params(self) -> RankingParams:
        return RankingParams.from_model(self.model)

    def _get_item_rows(self, item_ids: pl.Series) -> pl.Series:
        """Return the row index in `items` of each id, or null if the fit did not have it."""
        item_indices = pl.Series(self.model.get_row_indices("items", item_ids)).replace(-1, None)
        return self._params.item_rows.gather(item_indices)

    def _get_feed_column(self, camp: Any) -> str:
        """Return the name of the column of `items` by which the feed of `camp` is sorted."""
        return "score" if camp in (None, "bridge") else f"feed_{self._get_camp_number(camp)}"

    def _get_camp_number(self, camp: Any) -> int:
        """Return the number of the one camp whose number or, failing that, whose label equals `camp`."""
        rows = self.camps.select("camp", "label").rows()
        matches = [number for number, _ in rows if camp in (number, str(number))]
        if not matches:
            matches = [number for number, label in rows if camp == label]
        if len(matches) != 1:
            choices = ", ".join(f"{number} ({label})" if label else str(number) for number, label in rows)
            raise InputError(f"There is no one camp {camp!r}. This ranking's camps are: {choices or 'none'}.")
        return int(matches[0])

    def _generate_labels(self, namer: Namer, items: pl.DataFrame, model_name: str | None = None) -> "Ranking":
        """Return a copy with labels from the texts in `items`. `model_name` marks them as model-made."""
        camp_labels, end_labels = generate_labels(items, namer)
        return self._replace_labeled_tables(
            _set_labels(self.camps, pl.lit(pl.Series(camp_labels, dtype=pl.String)), model_name),
            _set_labels(self.axes, pl.lit(pl.Series(end_labels, dtype=pl.String)), model_name),
        )

    def _clear_labels(self) -> "Ranking":
        no_label = pl.lit(None, pl.String)
        return self._replace_labeled_tables(
            _set_labels(self.camps, no_label, None), _set_labels(self.axes, no_label, None)
        )

    def _copy_labels_from(self, previous: "Ranking") -> "Ranking":
        """Return a copy with the labels of `previous`, for the camps and axes that prefer the same items."""
        if not previous.axes["label"].count():
            return self
        previous_rows = previous._get_item_rows(self.items["item"])
        shared_items = self.items.filter(previous_rows.is_not_null())
        previous_items = previous.items[previous_rows.drop_nulls()]
        is_stable_camp = pl.col("camp").is_in(find_stable_camps(shared_items, previous_items))
        is_stable_axis = pl.col("axis").is_in(find_stable_axes(shared_items, previous_items))
        return self._replace_labeled_tables(
            _copy_labels(self.camps, previous.camps, is_stable_camp),
            _copy_labels(self.axes, previous.axes, is_stable_axis),
        )

    def _replace_labeled_tables(self, camps: pl.DataFrame, axes: pl.DataFrame) -> "Ranking":
        """Return a copy with these tables, except that user-supplied groups keep their names as labels."""
        return replace(self, camps=self.camps if "groups" in self.summary else camps, axes=axes)

    def _apply_model(self, data: Any, options: ReadOptions) -> Scored:
        scored = self._score_votes(data, options)
        items, _ = sort_descending(scored.items, "score")
        return Scored("items", items, scored.summary)

    def _score_votes(self, data: Any, options: ReadOptions) -> _ScoredVotes:
        """Read the votes in `data`, and score their items with the fitted voter parameters."""
        method = METHODS[self.summary["method"]]
        table = read_votes(data, replace(options, rating_details=method.reads_rating_details), self.summary)
        with open_executor() as executor:
            # A few votes do not determine their scale: 1 and 0 may be up and down, or up and a pass.
            table = replace(table, scale=table.scale or self.vote_scale)
            network = build_vote_network(table, executor, options.scale)
            model = self.model.align_to_ids(voters=network.voter_ids, items=network.item_ids)
            fit = method.score(network, RankSettings(), model)
            aggregates = aggregate_votes(network, get_voter_camps(model), len(self.camps), fit.camp_totals)
            items = build_item_table(aggregates, fit)
        summary = {
            "job": "score",
            "method": method.name,
            **network.read_summary,
            "votes": network.vote_count,
            "voters": len(network.voter_ids),
            "unknown_voters": int((~model.get_known_mask("voters")).sum()),
            "items": len(items),
            "contested": self.contested,
        }
        return _ScoredVotes(summary, self._add_missing_columns(items), aggregates, fit)

    def _add_missing_columns(self, scored_items: pl.DataFrame) -> pl.DataFrame:
        """Add the columns of `items` that `scored_items` lacks, such as the text of a fitted item."""
        missing_names = [name for name in self.items.columns if name not in scored_items.columns]
        if not missing_names and "thread" not in self.items.columns:
            return scored_items
        rows = self._get_item_rows(scored_items["item"])
        if "thread" in self.items.columns and "thread" in scored_items.columns:
            scored_items = scored_items.with_columns(
                pl.col("thread").fill_null(self.items["thread"].gather(rows))
            )
        missing_columns = (
            self.items[name].clear(len(rows))
            if name in _VOTE_DERIVED_COLUMNS
            else self.items[name].gather(rows)
            for name in missing_names
        )
        return scored_items.with_columns(missing_columns).select(
            *self.items.columns, pl.exclude(self.items.columns)
        )

    def _merge_new_rows(self, feed: pl.DataFrame, new_rows: pl.DataFrame) -> pl.DataFrame:
        """Add `new_rows` to `feed`, which is ordered as `items`. An item keeps its row with most votes."""
        new_rows = new_rows.sort("votes", maintain_order=True).unique(
            "item", keep="last", maintain_order=True
        )
        feed_rows = self._get_item_rows(new_rows["item"])
        has_more_votes = new_rows["votes"] > feed["votes"].gather(feed_rows).fill_null(-1)
        replaced_rows = feed_rows.filter(has_more_votes).drop_nulls()
        is_retained = pl.repeat(True, len(feed), eager=True).scatter(replaced_rows, False)
        return pl.concat([feed.filter(is_retained), new_rows.filter(has_more_votes)], how="vertical_relaxed")

    def _build_report(self) -> "Report":
        from troth.bridging.report.sections import build_rank_report

        return build_rank_report(self)


def _copy_labels(table: pl.DataFrame, previous_table: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    """Set `label` to that of the same row of `previous_table` where `condition` holds, otherwise to null."""
    labels = previous_table["label"].extend_constant(None, len(table)).head(len(table))
    model_names = previous_table.get_column(LABEL_MODEL_COLUMN, default=pl.Series(dtype=pl.String))
    return _set_labels(table, pl.when(condition).then(labels), next(iter(model_names.drop_nulls()), None))


def _set_labels(table: pl.DataFrame, labels: pl.Expr, model_name: str | None) -> pl.DataFrame:
    """Replace `label`. If a language model made the labels, add `model_name` to each row that has one."""
    table = table.drop(LABEL_MODEL_COLUMN, strict=False).with_columns(label=labels)
    if model_name is None:
        return table
    return table.with_columns(
        pl.when(pl.col("label").is_not_null()).then(pl.lit(model_name)).alias(LABEL_MODEL_COLUMN)
    )
