"""The interface of a kind of answer. A new kind is a subclass of `Kind`, listed in `registry.py`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError, mark_option
from troth.core.executor import Executor
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.core.schema import CLAIM_SCHEMA, Schema
from troth.core.table import InputTable
from troth.io import ReadOptions, read_side_table
from troth.io.dataframes import to_text_series
from troth.truth import probabilities, tables
from troth.truth.claims import Claims, build_claims
from troth.truth.comparators import EQUALITY_COMPARATOR, ColumnComparator
from troth.truth.diagnostics import agreement
from troth.truth.diagnostics.encoding import FactCounts
from troth.truth.diagnostics.krippendorff import AgreementEstimate, MeasurementLevel
from troth.truth.diagnostics.source_scoring import SourceScorer
from troth.truth.fit import ClaimFit, Resolver
from troth.truth.known_answers import KnownAnswers, encode_known_answers
from troth.truth.slices.assignment import Slices
from troth.truth.stored_tables import StoredPrevalence

if TYPE_CHECKING:
    from troth.reporting.components import Chart, Report
    from troth.truth.result import Resolution

TableRow = dict[str, Any]

# The features of a resolution that only some kinds have.
Feature = Literal[
    "confusion", "label_agreement", "label_distribution", "pair_agreement", "shares", "soft_labels"
]

_SUPPORTED_KINDS: dict[Feature, str] = {
    "confusion": "labels or ratings",
    "label_agreement": "labels, ratings, tags, spans or boxes",
    "label_distribution": "labels or ratings",
    "pair_agreement": "labels, ratings, open values or numbers",
    "shares": "labels, ratings or numbers",
    "soft_labels": "labels or ratings",
}

DEFAULT_READ_OPTIONS = ReadOptions()


class Kind(ABC):
    """Everything that varies with the type of the answers. Code outside this package calls these members.

    The defaults suit a kind in which a source claims one value for an object.
    """

    name: str
    schema: Schema = CLAIM_SCHEMA
    coordinates: tuple[str, ...] = ()  # the columns that locate a part: lower bounds, then upper bounds
    features: frozenset[Feature] = frozenset()
    measurement_level: MeasurementLevel = "nominal"
    primary_metric = "accuracy"  # the key of `get_metric_expressions` by which methods are ranked
    is_higher_metric_better = True  # the direction of `primary_metric`
    comparator: ColumnComparator = EQUALITY_COMPARATOR  # for the output of `format_answers`
    consensus_column = "tied"  # the column of the answers that the terminal shows for how contested each is
    # Completes "Differs counts the answers that are not ...", which `mark_baseline_differences` marks.
    baseline_description = "those of a plain vote, which settles a tie by sort order"
    overruled_description = "overrule a plain vote"  # completes "Answers that ..." for `overruled` rows
    has_labels = False  # whether all objects share one set of values
    has_open_values = False  # whether each object has its own set of values, which are correct or incorrect
    is_estimate = False  # whether answers are computed from the claims, not selected among them

    @property
    @abstractmethod
    def resolvers(self) -> Sequence[Resolver]:
        """The methods that accept this kind, the default first."""

    @property
    def method_names(self) -> Sequence[str]:
        """The names of `resolvers`. A kind that imports those lazily overrides this."""
        return list(self.methods)

    @cached_property
    def methods(self) -> dict[str, Resolver]:
        """The resolvers by name."""
        return {method.name: method for method in self.resolvers}

    def accepts_methods(self, method_names: Iterable[str]) -> bool:
        return {*self.method_names} >= {*method_names}

    def supports_feature(self, feature: Feature) -> bool:
        return feature in self.features

    def require_feature(self, feature: Feature) -> None:
        """Raise InputError unless this kind has `feature`."""
        if not self.supports_feature(feature):
            raise InputError(
                f"{feature} needs {_SUPPORTED_KINDS[feature]}, "
                f"but these claims were read with {mark_option('kind', self.name)}."
            )

    # Reading the input

    def detect_from_columns(self, table: InputTable) -> str | None:
        """Return the evidence if the columns of `table` alone imply this kind, and otherwise None."""
        return None

    def build_claims(self, table: InputTable, executor: Executor, exact: bool) -> Claims:
        """Encode and shard the rows of `table`."""
        return build_claims(table, executor, exact)

    def parse_values(self, claims: Claims) -> pl.Series:
        """Return the distinct values with the dtype of the answers. Raise InputError for an invalid one."""
        return claims.values

    def read_truth(self, data: Any, options: ReadOptions = DEFAULT_READ_OPTIONS) -> pl.DataFrame:
        """Read true values, in any form that `known` takes, into rows of `object` and `value`."""
        return read_side_table(data, options=options)

    def encode_known_answers(self, claims: Claims, truth: pl.DataFrame) -> tuple[KnownAnswers, pl.Series]:
        """Return the known answers for the methods, and their values for `apply_known_answers`."""
        known = encode_known_answers(truth, claims)
        return known, self.parse_known_values(claims, known)

    def parse_known_values(self, claims: Claims, known: KnownAnswers) -> pl.Series:
        """Return the known values with the dtype of the answers."""
        return known.raw_values

    # Building and explaining the answers

    @abstractmethod
    def build_answers(self, claims: Claims, fit: ClaimFit, fact_ranks: Ints) -> pl.DataFrame:
        """Return the answers table, with the unweighted baseline's answer in the column `vote`."""

    def apply_known_answers(
        self, claims: Claims, answers: pl.DataFrame, known_rows: Ints, known_values: pl.Series
    ) -> pl.DataFrame:
        """Return `answers` with `known_values` in `known_rows`."""
        return tables.override_known_answers(answers, known_rows, known_values)

    def compute_source_columns(
        self, claims: Claims, answers: pl.DataFrame, known: KnownAnswers
    ) -> dict[str, Floats]:
        """Return further columns of the sources table, which follow from the final `answers`."""
        return {}

    def compute_source_skill(
        self, claims: Claims, fit: ClaimFit, answers: pl.DataFrame, known: KnownAnswers
    ) -> Floats | None:
        """Return the sources' skill under `auto`, or None if a constant answer cannot earn trust."""
        return None

    def sort_labels(self, labels: pl.Series) -> pl.Series:
        """Return `labels` in this kind's own order. A kind without one leaves them as they are."""
        return labels

    def format_answers(self, answers: pl.DataFrame) -> pl.Series:
        """Return one value for each object in `answers`, which represents its complete answer."""
        return answers["value"]

    def format_display_values(self, values: pl.Series) -> pl.Series:
        """Return `values` for a report's table: as text, so that they are not rounded like measurements."""
        return to_text_series(values)

    def mark_baseline_differences(self) -> pl.Expr:
        """Return an expression over the answers that marks those that differ from the baseline's.

        Unlike `overruled`, the default also marks a tie that was broken differently.
        """
        return pl.col("value") != pl.col("vote")

    def summarize_answer(self, first_row: TableRow, answers: pl.DataFrame) -> TableRow:
        """Return one row that represents all rows of `answers` for the object of `first_row`."""
        return first_row

    @abstractmethod
    def iter_reasons(
        self, answer: TableRow, tables: Mapping[str, pl.DataFrame], method: str
    ) -> Iterator[str]:
        """Yield sentences that justify `answer`, from the object's `values`, `claims` and `parts` tables."""

    def build_probability_table(self, result: Resolution) -> pl.DataFrame:
        """Return `result.probabilities` for a method that stored no posterior over all labels."""
        return probabilities.build_from_beliefs(result)

    def estimate_prevalence(self, result: Resolution) -> StoredPrevalence:
        """Return the shares for a method that stored none. Only the feature "shares" needs this."""
        raise NotImplementedError

    # Evaluating against true values

    def compare_with_truth(self, answers: pl.DataFrame, truth: pl.DataFrame, exact: bool) -> pl.DataFrame:
        """Return the answers for the objects of `truth`, with a Boolean column `right`.

        Every object of `truth` must occur in `answers`.
        """
        answer_rows = get_indexer(answers["object"], truth["object"])
        return self.compare_row_by_row(answers[answer_rows], truth["value"], exact)

    def compare_row_by_row(self, answers: pl.DataFrame, true_values: pl.Series, exact: bool) -> pl.DataFrame:
        """Add the column `right`, and any that the metrics need, given one true value for each row."""
        return answers.with_columns(right=answers["value"] == true_values)

    @abstractmethod
    def get_metric_expressions(self) -> dict[str, pl.Expr]:
        """Return this kind's standard metrics, as aggregations over the output of `compare_with_truth`."""

    # Diagnostics and the report

    @abstractmethod
    def compute_disagreement(self, answers: pl.DataFrame, facts: pl.DataFrame) -> pl.Series:
        """Return a score for each row of `answers` that rises with the disagreement among the sources.

        It stands in for the uncertainty where a method gives neither probabilities nor intervals.
        """

    @property
    def distance_description(self) -> str:
        """The distance that Krippendorff's alpha uses, as shown to the user."""
        return self.measurement_level

    def estimate_agreement(self, result: Resolution, slices: Slices) -> dict[str, AgreementEstimate]:
        """Return the agreement measures by name, in each of `slices`, whose objects have several claims."""
        return agreement.estimate_value_agreement(result, slices)

    def count_label_usage(self, result: Resolution) -> tuple[FactCounts, Floats]:
        """Return the sources that gave each label to each object, and the sources that saw each object.

        Both are counts, for the objects that at least two sources saw.
        """
        return agreement.count_pairable_facts(result)

    @abstractmethod
    def create_source_scorer(self, result: Resolution) -> SourceScorer:
        """Return the scoring rules that `review_sources` applies to this kind."""

    @abstractmethod
    def build_report(self, result: Resolution, truth: Any) -> Report:
        """Return the report, evaluated against `truth` unless that is None.

        Implementations import their report module on first use, to keep it out of the start-up time.
        """

    def build_object_chart(self, result: Resolution, objects: pl.Series) -> Chart:
        """Return a chart of the marks and parts of the one object in `objects`."""
        raise InputError(f"plot_object draws tags, spans and boxes, but this result's kind is {self.name}.")


def build_answer_table(claims: Claims, /, **columns: Any) -> pl.DataFrame:
    """Return the standard answer columns in order, null unless given in `columns`, and then any others."""
    standard_columns = dict.fromkeys(
        ("value", "probability", "tied", "claims", "low", "high", "vote", "overruled")
    )
    dtypes = {"probability": pl.Float64, "low": pl.Float64, "high": pl.Float64, "claims": pl.Int64}
    return pl.DataFrame({"object": claims.objects, **standard_columns, **columns}, schema_overrides=dtypes)


def format_value(value: object) -> str:
    """Format a value for a sentence: a float with 7 significant digits, or 15 if integral; others quoted."""
    if isinstance(value, float):
        precision = 15 if value.is_integer() else 7
        return f"{value:.{precision}g}"
    return quote_value(value, 80)
