"""The base of tags, spans and boxes, whose answer is a set of parts."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints
from troth.core.executor import Executor
from troth.core.formatting import format_count, quote_value
from troth.core.normalization import normalize_values
from troth.core.schema import Schema
from troth.core.sorting import factorize_keys
from troth.core.table import InputTable
from troth.io import ReadOptions
from troth.truth.claims import Claims, ClaimShard
from troth.truth.diagnostics import agreement
from troth.truth.diagnostics.distances import DistanceFunction, compute_part_distances
from troth.truth.diagnostics.encoding import FactCounts
from troth.truth.fit import ClaimFit
from troth.truth.kinds.annotation import AnnotationKind
from troth.truth.kinds.base import DEFAULT_READ_OPTIONS, Feature, TableRow
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.structured.overlaps import find_group_argmax, find_overlapping_pairs
from troth.truth.structured_claims import build_structured_claims
from troth.truth.structured_truth import (
    build_structured_schema,
    encode_known_parts,
    is_part,
    read_true_parts,
    to_coordinate_matrix,
)

if TYPE_CHECKING:
    from troth.reporting.components import Chart, Report
    from troth.truth.report.annotation_plots import AnnotationPlotter
    from troth.truth.result import Resolution

_MIN_MATCH_IOU = 0.5  # the intersection over union with a true part at which a part is a true positive
_MAX_EXPLAINED_PARTS = 6  # disputed parts that an explanation describes, to keep it short


class StructuredKind(AnnotationKind):
    """A kind whose answers have a row for each accepted part, and a row of nulls for an empty object."""

    features = frozenset[Feature]({"label_agreement"})
    primary_metric = "f1"
    consensus_column = "support"
    overruled_description = "a plain vote would not give"
    prefers_integer_coordinates = False  # whether coordinates that are all integral get an integer dtype
    extra_metric_names: tuple[str, ...] = ()  # the names of the results of `compute_extra_metrics`

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return build_structured_schema(self.coordinates)

    def detect_from_columns(self, table: InputTable) -> str | None:
        has_coordinates = {*self.coordinates} <= {*table.roles}
        return f"there are columns for {', '.join(self.coordinates)}" if has_coordinates else None

    def build_claims(self, table: InputTable, executor: Executor, exact: bool) -> Claims:
        return build_structured_claims(
            table, executor, exact, self.coordinates, self.prefers_integer_coordinates
        )

    def read_truth(self, data: Any, options: ReadOptions = DEFAULT_READ_OPTIONS) -> pl.DataFrame:
        return read_true_parts(data, self.coordinates, options)

    def encode_known_answers(self, claims: Claims, truth: pl.DataFrame) -> tuple[KnownAnswers, pl.Series]:
        """Return the known parts. The methods apply them, so there are no values to override."""
        return encode_known_parts(self.read_truth(truth), claims, self.coordinates), pl.Series()

    def build_answers(self, claims: Claims, fit: ClaimFit, fact_ranks: Ints) -> pl.DataFrame:
        """Return the accepted parts. `vote` says whether a strict majority of sources gives the same row."""
        parts = fit.tables["parts"].with_columns(vote=2 * pl.col("support") > pl.col("claims"))
        accepted_parts = parts.filter("accepted")
        objects = claims.objects.to_frame().with_columns(
            claims=claims.shards.concat(_count_sources_per_object)
        )
        # The probability that an object has no part, and whether a majority vote would give it none.
        emptiness = parts.group_by("object").agg(
            probability=(1 - pl.col("probability")).product(), vote=~pl.col("vote").any()
        )
        empty_objects = (
            objects.join(accepted_parts, "object", "anti")
            .join(emptiness, "object", "left")
            .with_columns(pl.col("probability").fill_null(1.0), pl.col("vote").fill_null(True))
        )
        if not fit.model.tag:  # a majority vote has no model, and gives no probabilities
            empty_objects = empty_objects.drop("probability")
        return (
            pl.concat([accepted_parts, empty_objects], how="diagonal_relaxed")
            .sort("object", maintain_order=True)
            .select(
                *("object", "value", *self.coordinates, "probability"),
                tied=False,
                claims="claims",
                support="support",
                low=pl.lit(None, pl.Float64),
                high=pl.lit(None, pl.Float64),
                vote="vote",
                overruled=~pl.col("vote"),
            )
        )

    def format_answers(self, answers: pl.DataFrame) -> pl.Series:
        joined = answers.group_by("object", maintain_order=True).agg(self._format_parts().str.join("; "))
        return joined["value"].replace("", "nothing")

    def _format_parts(self) -> pl.Expr:
        """Return an expression for `value` as text such as "name (3, 8)", or null in a row without a part."""
        fields = [pl.col("value").cast(pl.String)]
        if self.coordinates:
            numbers = (
                pl.col(name).round(2).cast(pl.String).str.strip_suffix(".0") for name in self.coordinates
            )
            fields.append(pl.format("({})", pl.concat_str(numbers, separator=", ")))
        text = pl.concat_str(fields, separator=" ", ignore_nulls=True)
        return pl.when(is_part(self.coordinates)).then(text).alias("value")

    def mark_baseline_differences(self) -> pl.Expr:
        return pl.col("overruled")  # `vote` is a Boolean here, not a value

    def summarize_answer(self, first_row: TableRow, answers: pl.DataFrame) -> TableRow:
        rows = answers.filter(object=first_row["object"])
        return {
            "object": first_row["object"],
            "value": self.format_answers(rows)[0],
            "probability": first_row["probability"] if len(rows) == 1 else None,
            "claims": first_row["claims"],
            "overruled": rows["overruled"].any(),
        }

    def iter_reasons(
        self, answer: TableRow, tables: Mapping[str, pl.DataFrame], method: str
    ) -> Iterator[str]:
        """Count the unanimous parts, and describe the disputed parts whose probability is closest to 0.5."""
        parts = tables["parts"].with_columns(self._format_parts())
        if parts.is_empty():
            yield f"No source marked any {self.part_noun}."
            return
        disputed = parts.filter(pl.col("support") < pl.col("claims"))
        unanimous_count = len(parts) - len(disputed)
        if unanimous_count:
            subject = "The only source" if answer["claims"] == 1 else f"All {answer['claims']:,} sources"
            yield f"{subject} marked {format_count(unanimous_count, 'part')}."
        by_uncertainty = disputed.sort((pl.col("probability") - 0.5).abs(), maintain_order=True)
        for part in by_uncertainty.head(_MAX_EXPLAINED_PARTS).iter_rows(named=True):
            decision = "is accepted" if part["accepted"] else "is rejected"
            if part["probability"] is not None:
                decision += f", with probability {part['probability']:.3f}"
            support = f"{part['support']} of {part['claims']} marked it"
            yield f"{quote_value(part['value'], 60)} {decision}: {support}."
        if (disputed["accepted"] != (2 * disputed["support"] > disputed["claims"])).any():
            yield (
                "A plain vote would differ. A mark counts for more if its source seldom invents a part, "
                "and a missing mark if its source seldom misses one."
            )

    def build_probability_table(self, result: Resolution) -> pl.DataFrame:
        return result.extras["parts"].select("object", "value", *self.coordinates, "probability")

    def compare_with_truth(self, answers: pl.DataFrame, truth: pl.DataFrame, exact: bool) -> pl.DataFrame:
        """Mark the true positives as `right`, and repeat each metric in a constant column.

        The metrics depend on the missed true parts, which have no row, so they cannot be aggregated later.
        """
        answers = answers.join(truth, "object", "semi", maintain_order="left")
        predicted_parts = answers.filter(is_part(self.coordinates))
        true_parts = truth.filter(is_part(self.coordinates))
        groups = self._group_by_object_and_label(predicted_parts, true_parts, exact)
        coordinates = np.vstack(
            [to_coordinate_matrix(parts, self.coordinates) for parts in (predicted_parts, true_parts)]
        )
        matched_iou = self._match_parts(groups, coordinates, len(predicted_parts))
        is_true_positive = matched_iou >= _MIN_MATCH_IOU
        true_positive_count = int(is_true_positive.sum())
        metrics = {
            "precision": true_positive_count / len(predicted_parts) if len(predicted_parts) else None,
            "recall": true_positive_count / len(true_parts) if len(true_parts) else None,
            "f1": 2 * true_positive_count / len(groups) if len(groups) else None,
        }
        extra_metrics = self.compute_extra_metrics(groups, coordinates, matched_iou) if len(groups) else ()
        metrics |= zip_longest(self.extra_metric_names, extra_metrics)
        is_truly_empty = ~pl.col("object").is_in(true_parts["object"].implode())
        compared = pl.concat(
            [
                predicted_parts.with_columns(right=pl.Series(is_true_positive, dtype=pl.Boolean)),
                answers.filter(~is_part(self.coordinates)).with_columns(right=is_truly_empty),
            ]
        )
        return compared.with_columns(
            pl.lit(value, pl.Float64).alias(f"metric_{name}") for name, value in metrics.items()
        )

    def _group_by_object_and_label(
        self, predicted_parts: pl.DataFrame, true_parts: pl.DataFrame, exact: bool
    ) -> Ints:
        """Return a group number for each predicted part and then each true part. Only a group's parts match.

        For spans and boxes, the label counts only if both tables have labels.
        """
        keys = pl.concat(
            [
                parts.select("object", pl.col("value").cast(pl.String))
                for parts in (predicted_parts, true_parts)
            ]
        )
        if self.coordinates and not (predicted_parts["value"].count() and true_parts["value"].count()):
            keys = keys.with_columns(value=pl.lit(0))
        elif not exact:
            keys = keys.with_columns(value=normalize_values(keys["value"]))
        return keys.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64)

    def _match_parts(self, groups: Ints, coordinates: Floats, predicted_count: int) -> Floats:
        """Return the IoU of each predicted part with its matched true part, or 0 if it has none.

        The first `predicted_count` parts are predicted, and the rest are true. The matching is greedy and
        one-to-one: each pass matches the pairs that are the best remaining choice of both their parts.
        """
        if not self.coordinates:
            return np.isin(groups[:predicted_count], groups[predicted_count:]).astype(float)
        first, second, pair_iou = find_overlapping_pairs(groups, coordinates, _MIN_MATCH_IOU)
        predicted = np.minimum(first, second)
        true = np.maximum(first, second)
        matched_iou = np.zeros(len(groups))
        is_candidate = (predicted < predicted_count) & (true >= predicted_count)
        while is_candidate.any():
            predicted = predicted[is_candidate]
            true = true[is_candidate]
            pair_iou = pair_iou[is_candidate]
            mutual_best = np.intersect1d(
                find_group_argmax(predicted, pair_iou), find_group_argmax(true, pair_iou)
            )
            matched_iou[predicted[mutual_best]] = pair_iou[mutual_best]
            matched_iou[true[mutual_best]] = pair_iou[mutual_best]
            is_candidate = (matched_iou[predicted] == 0) & (matched_iou[true] == 0)
        return matched_iou[:predicted_count]

    def compute_extra_metrics(
        self, groups: Ints, coordinates: Floats, matched_iou: Floats
    ) -> tuple[float, ...]:
        """Return the metrics named in `extra_metric_names`.

        `groups` and `coordinates` have a row for each predicted part and then each true part. `matched_iou`
        has an element for each predicted part.
        """
        return ()

    def get_metric_expressions(self) -> dict[str, pl.Expr]:
        names = ("precision", "recall", "f1", *self.extra_metric_names)
        return {name: pl.first(f"metric_{name}") for name in names}

    def compute_disagreement(self, answers: pl.DataFrame, facts: pl.DataFrame) -> pl.Series:
        """Return -support / (sources + 1) for each part, and -1 for an object without parts."""
        return -(answers["support"] / (answers["claims"] + 1)).fill_null(1)

    def get_distance_function(self, result: Resolution) -> DistanceFunction:
        return partial(compute_part_distances, coordinates=self.coordinates)

    def count_label_usage(self, result: Resolution) -> tuple[FactCounts, Floats]:
        return agreement.count_part_labels(result)

    @abstractmethod
    def get_plotter(self) -> AnnotationPlotter:
        """Return the function that plots one object's parts, imported on first use like the report."""

    def build_report(self, result: Resolution, truth: Any) -> Report:
        from troth.truth.report.structured import StructuredReportBuilder

        return StructuredReportBuilder(result, truth, self.part_noun, self.get_plotter()).build_report()

    def build_object_chart(self, result: Resolution, objects: pl.Series) -> Chart:
        from troth.truth.report.structured import StructuredReportBuilder

        builder = StructuredReportBuilder(result, None, self.part_noun, self.get_plotter())
        return builder.build_object_charts(objects)[0]


def _count_sources_per_object(shard: ClaimShard) -> Ints:
    """Return the number of distinct sources that saw each object."""
    pair_keys = shard.fact_object[shard.claim_fact].astype(np.int64) * shard.n_sources + shard.claim_source
    return np.bincount(factorize_keys(pair_keys)[0] // shard.n_sources)
