"""The result of `troth.resolve`. Its methods delegate to the modules that compute each table."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from troth.base.execution import record_input_files
from troth.base.explanation import Explanation
from troth.base.fitted_result import FittedResult
from troth.base.model import Model
from troth.base.result import Scored
from troth.core.errors import InputError, LimitError, mark_option
from troth.io.dataframes import get_id_index
from troth.io.writer import StrPath
from troth.reporting.formatting import format_claim_totals
from troth.truth.claim_table import build_claim_table
from troth.truth.diagnostics import active_learning, agreement, source_ablation, task_export
from troth.truth.diagnostics.confusion import build_confusion_table
from troth.truth.diagnostics.expected_gain import forecast_accuracy
from troth.truth.explain import explain_answer
from troth.truth.kinds.base import Kind
from troth.truth.kinds.registry import ANY_KIND_SCHEMA, KINDS
from troth.truth.label_distribution import build_label_distribution
from troth.truth.metrics import evaluate_answers
from troth.truth.prevalence import MAX_DIFFERENCE_ROWS
from troth.truth.probabilities import build_probability_matrix, build_probability_table
from troth.truth.share_summary import has_reported_shares
from troth.truth.stored_tables import StoredPrevalence, validate_stored_tables
from troth.truth.summary import ResolveSummary

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from troth.reporting.components import Report


@dataclass(frozen=True, eq=False, repr=False)
class Resolution(FittedResult):
    """The estimated true value of each object, and the trust in each source.

    Attributes
    ----------
    answers : DataFrame
        A row for each object, with its value and that value's probability.
    facts : DataFrame
        Every claimed value of every object, in descending order of belief.
    sources : DataFrame
        A row for each source, best first: by `skill` if it is not null, and otherwise by `trust`.
    summary : dict
        The counts and settings of the input, the inferred kind, and the fit.
    """

    answers: pl.DataFrame
    facts: pl.DataFrame
    sources: pl.DataFrame
    summary: ResolveSummary
    extras: dict[str, pl.DataFrame]  # tables that only some methods have, such as `copying` and `parts`
    model: Model

    _schemas = (ANY_KIND_SCHEMA,)

    @property
    def kind(self) -> Kind:
        return KINDS[self.summary["kind"]]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of its file."""
        tables = {"answers": self.answers, "facts": self.facts, "sources": self.sources}
        return tables | (self._prevalence.to_tables() if has_reported_shares(self) else {}) | self.extras

    @property
    def contested(self) -> bool:
        """Whether the claims fit two readings. If so, see `blocs` and `to_label` in `tables`."""
        return self.summary["contested"]

    @property
    def copying(self) -> pl.DataFrame:
        """Pairs of sources that share far more errors than chance allows, strongest first."""
        if "copying" not in self.extras:
            raise InputError(
                f"{mark_option('method', self.summary['method'])} does not detect copying. "
                f"Use {mark_option('method', 'auto')}."
            )
        return self.extras["copying"]

    @property
    def claims(self) -> pl.DataFrame:
        """Every claim, as `source`, `object`, `value`, and the `weight` that it had in the fit."""
        return build_claim_table(self.facts, self.model).sort("object", "value", "source")

    @cached_property
    def probabilities(self) -> pl.DataFrame:
        """Rows of `object`, `value` and `probability`, which sum to 1 for each object.

        Labels and ratings have a row for every label of every object. Other kinds have one for each claimed
        value, and one with a null value for the probability that no claim is correct. Tags, spans and
        boxes have a row for each part that any source marked, and their probabilities need not sum to 1.

        Examples
        --------
        >>> rows = [("ann", "photo", "cat"), ("bo", "photo", "cat"), ("cy", "photo", "dog")]
        >>> troth.resolve(rows, kind="labels").probabilities["value"].to_list()
        ['cat', 'dog']
        """
        return build_probability_table(self)

    @cached_property
    def label_distribution(self) -> pl.DataFrame:
        """How a further source would label each object: rows of `object`, `value` and `share`.

        The shares of an object sum to 1. Train on these if the task is subjective, and on `probabilities` if
        each object has one true label.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").label_distribution.columns
        ['object', 'value', 'share']
        """
        self.kind.require_feature("label_distribution")
        return build_label_distribution(self)

    @cached_property
    def _prevalence(self) -> StoredPrevalence:
        self.kind.require_feature("shares")
        return StoredPrevalence.from_tables(self.model.tables) or self.kind.estimate_prevalence(self)

    @cached_property
    def shares(self) -> pl.DataFrame:
        """Each label's true rate, or the true mean of numbers: `value`, `share`, `low`, `high` and `note`.

        The 90% intervals need known answers, which must be a random sample of the objects. Without them the
        shares are counted from the answers, and the note says that a shared bias cannot be seen.
        With `by`, the first column is the `slice`.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").shares.columns
        ['value', 'share', 'low', 'high', 'note']
        """
        return self._prevalence.shares

    @cached_property
    def differences(self) -> pl.DataFrame:
        """The share of each `value` in each `slice`, minus its share in each `other` slice. It needs `by`.

        The `difference` is `settled` if its 90% interval, from `low` to `high`, excludes 0. `more_known` is
        about how many further known answers in the two slices would settle it, or null if none would.

        Examples
        --------
        >>> rows = [("ann", "one", "pass"), ("ann", "two", "fail")]
        >>> result = troth.resolve(rows, kind="labels", by={"one": "A", "two": "B"})
        >>> result.differences.filter(slice="A", value="pass")["difference"].to_list()
        [1.0]
        """
        if "slices" not in self.summary:
            raise InputError(f"differences compares slices, so it needs {mark_option('by')}.")
        if self._prevalence.differences is None:
            raise LimitError(
                f"differences would exceed the limit of {MAX_DIFFERENCE_ROWS:,} rows. Use fewer slices."
            )
        return self._prevalence.differences

    @cached_property
    def labels(self) -> pl.Series:
        """Every value that was claimed or is an answer, and for ratings from low to high."""
        values = pl.concat([self.facts["value"].unique(), self.answers["value"].unique()])
        return self.kind.sort_labels(values.unique().sort())

    def confusion(self, source: Any = None) -> pl.DataFrame:
        """Count the labels that each source claimed, for each label as the answer.

        Parameters
        ----------
        source : id, optional
            One source. By default, all.

        Returns
        -------
        DataFrame
            For each `source`, answer (`truth`) and `claimed` label, the number of `claims` and their `share`
            of that source's claims on objects with that answer.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").confusion("guesser").columns
        ['source', 'truth', 'claimed', 'claims', 'share']
        """
        return build_confusion_table(self, source)

    def grade(self, truth: Any) -> dict[str, float | None]:
        """Evaluate the answers against true values.

        Parameters
        ----------
        truth : mapping, table or path
            True values of some or all objects, in any form that `known` takes.
            Leave out those that were given as `known`, which are correct by definition.

        Returns
        -------
        dict
            The number of true values as `gold`, then `coverage`, `accuracy`, `calibration_error` and the
            other metrics. A metric that does not apply to the kind or the method is None.

        Examples
        --------
        >>> result = troth.resolve([("ann", "one", "cat"), ("ann", "two", "dog")])
        >>> result.grade({"one": "cat", "two": "fox"})["accuracy"]
        0.5
        """
        return evaluate_answers(self, truth).compute_metrics()

    def calibration(self, truth: Any) -> pl.DataFrame:
        """Compare the answers' probabilities with their accuracy against true values.

        Parameters
        ----------
        truth : mapping, table or path
            True values of some or all objects, in any form that `known` takes.

        Returns
        -------
        DataFrame
            A row for each tenth of probability, from `low` to `high`, that has answers: the number of
            `objects`, their mean `probability`, and the share that were right as `accuracy`.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").calibration("demo/truth.csv").columns
        ['low', 'high', 'objects', 'probability', 'accuracy']
        """
        return evaluate_answers(self, truth).compute_calibration()

    @cached_property
    def agreement(self) -> pl.DataFrame:
        """Inter-rater agreement: rows of `measure` and `value`, with a 90% interval from `low` to `high`.

        The measures are Krippendorff's `alpha`, `fleiss_kappa` if all objects have the same number of
        claims, and `raw`. With `by`, or if the objects are split by question, each `slice` has its own rows.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").agreement["measure"][0]
        'alpha'
        """
        return agreement.build_agreement_table(self)

    def agreement_in_words(self) -> tuple[str, str]:
        """Describe the agreement among the sources in two sentences.

        Returns
        -------
        tuple of str
            Alpha as a statement, and a sentence on what it means.

        Examples
        --------
        >>> troth.resolve([("ann", "photo", "cat")]).agreement_in_words()
        ("Krippendorff's alpha cannot be measured", 'No object has two claims.')
        """
        return agreement.describe_agreement(self)

    def label_agreement(self) -> pl.DataFrame:
        """Measure the sources' agreement on whether each label applies.

        Returns
        -------
        DataFrame
            Each `value` with its `claims`, its `alpha` from `low` to `high`, and `raw`: the probability
            that a second source gives the label if one has.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").label_agreement().columns
        ['value', 'claims', 'alpha', 'low', 'high', 'raw']
        """
        return agreement.build_label_agreement_table(self)

    def pair_agreement(self, sources: Iterable[Any] | None = None) -> pl.DataFrame:
        """Measure the agreement of each pair of sources, on the objects that both made claims about.

        Parameters
        ----------
        sources : iterable of ids, optional
            Only the pairs among these.

        Returns
        -------
        DataFrame
            `source`, `other`, the objects `shared`, `alpha` from `low` to `high`, `cohen_kappa` and `raw`.

        Examples
        --------
        >>> len(troth.resolve("demo/claims.csv").pair_agreement(["careful-1", "guesser"]))
        1
        """
        from troth.truth.diagnostics.pair_agreement import build_pair_agreement_table

        return build_pair_agreement_table(self, sources)

    def doubtful(self, n: int = 10) -> pl.DataFrame:
        """Select the objects with the highest expected gain from one more claim, in descending order.

        Parameters
        ----------
        n : int
            The number of objects. Those with known answers are excluded.

        Returns
        -------
        DataFrame
            Rows of `answers`, with the expected `gain`, and as `ask_1` to `ask_3` the best sources
            that have no claim on the object.

        Examples
        --------
        >>> len(troth.resolve("demo/claims.csv").doubtful(3))
        3
        """
        return active_learning.select_objects_to_label(self, n)

    def worth_knowing(self, n: int = 10) -> pl.DataFrame:
        """Select the objects whose true values would help most as `known` answers, best first.

        Parameters
        ----------
        n : int
            The number of objects. Those with known answers are excluded.

        Returns
        -------
        DataFrame
            Rows of `answers`.

        Examples
        --------
        >>> len(troth.resolve("demo/claims.csv").worth_knowing(20))
        20
        """
        return active_learning.select_objects_to_verify(self, n)

    def write_next(
        self, path: StrPath, n: int = 100, known: bool = False, *, random: bool = False
    ) -> pl.DataFrame:
        """Write the objects to label next as a file to upload. It omits the answers, to avoid bias.

        Parameters
        ----------
        path : path
            A name that ends in `.csv` or `.parquet`.
        n : int
            The number of objects.
        known : bool
            List those that are `worth_knowing`, with an empty `value` to fill in, not the `doubtful` ones.
        random : bool
            List a random sample with an empty `value`, as `shares` needs, spread evenly over any slices.

        Returns
        -------
        DataFrame
            The table that was written.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").write_next("next.csv", 20).columns
        ['object', 'gain', 'ask_1', 'ask_2', 'ask_3']
        """
        table = task_export.build_task_table(self, n, known, random)
        task_export.write_task_table(table, path, self._own_files_read)
        return table

    def export(
        self, path: StrPath, format: str, *, documents: Any = None, drop_overlaps: bool = False
    ) -> Path:
        """Write the merged boxes or spans in a format that training tools read.

        Parameters
        ----------
        path : path
            A file for `coco` and `conll`, and a directory for `yolo` and `brat`.
        format : {"coco", "yolo", "brat", "conll"}
            The first two hold boxes, and the others spans.
        documents : table or path, optional
            `object` with any of `text`, `file_name`, `width` and `height`, where the input did not give them.
        drop_overlaps : bool
            Of spans that overlap, keep only the most probable. Otherwise `conll` refuses them.

        Returns
        -------
        Path
            The file or directory.

        Examples
        --------
        >>> box = {"source": "ann", "object": "a.jpg", "value": "cat", "x1": 1, "y1": 2, "x2": 8, "y2": 9}
        >>> troth.resolve([box], kind="boxes").export("merged.json", "coco").name
        'merged.json'
        """
        from troth.truth.export import export_answers

        return export_answers(
            self.answers,
            self.kind,
            self.model.tables,
            path,
            format,
            documents,
            drop_overlaps,
            self._own_files_read,
        )

    def forecast(self, claims: int | Iterable[int] | None = None) -> pl.DataFrame:
        """Forecast the rise in accuracy from further claims by similar sources, in the order of `doubtful`.

        It cannot detect an error that all sources share, unless known answers show it.

        Parameters
        ----------
        claims : int or iterable of int, optional
            Numbers of further claims. By default, several from 0 to 3 per object.

        Returns
        -------
        DataFrame
            `claims`, the `rise` in the share of right answers, and that share as `accuracy`, which is null
            with fewer than 50 known answers.

        Examples
        --------
        >>> now, later = troth.resolve("demo/claims.csv").forecast([0, 200])["rise"]
        >>> later > now
        True
        """
        return forecast_accuracy(self, claims)

    def review_sources(self, truth: Any = None) -> pl.DataFrame:
        """Estimate what the answers would lose without each source, the least useful first.

        Parameters
        ----------
        truth : mapping, table or path, optional
            True values, in any form that `known` takes. By default the result is its own reference.

        Returns
        -------
        DataFrame
            Each `source` with the objects on which it is `alone`, the answers `changed` without it, its
            `worth` in right answers, its `skill`, any `pattern` in its claims, and whom it `copies`.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").review_sources().filter(pattern="guessing")["source"].to_list()
        ['guesser']
        """
        return source_ablation.review_sources(self, truth)

    def soft_labels(self) -> pl.DataFrame:
        """Return the probabilities as a matrix for training, with a row for each row of `answers`.

        They are probabilities of the true label. For how the sources would split, see `label_distribution`.

        Returns
        -------
        DataFrame
            A column for each label and nothing else, so that `to_numpy()` gives the array.

        Examples
        --------
        >>> rows = [("ann", "photo", "cat"), ("bo", "photo", "cat"), ("cy", "photo", "dog")]
        >>> troth.resolve(rows, kind="labels").soft_labels().columns
        ['cat', 'dog']
        """
        self.kind.require_feature("soft_labels")
        matrix, labels = build_probability_matrix(self)
        return pl.DataFrame(matrix, labels.cast(pl.String).to_list(), orient="row")

    def explain(self, id: Any) -> Explanation:
        """Show the claims on one object, the weight of each, and why the answer was chosen.

        Parameters
        ----------
        id : id
            An object, as in `answers`.

        Returns
        -------
        Explanation
            Sentences and tables. Print it to read it.

        Examples
        --------
        >>> result = troth.resolve([("ann", "photo", "cat"), ("bo", "photo", "cat")])
        >>> result.explain("photo").summary["value"]
        'cat'
        """
        row_index = get_id_index(self.answers["object"], id)
        return explain_answer(self, self.answers.row(row_index, named=True))

    def plot_object(self, id: Any) -> "Figure":
        """Draw one object's tags, spans or boxes: each source's marks, and the accepted and rejected parts.

        Parameters
        ----------
        id : id
            An object, as in `answers`.

        Returns
        -------
        Figure
            A Plotly figure, to restyle, show or export.

        Examples
        --------
        >>> result = troth.resolve([("ann", "photo", ["cat", "sofa"]), ("bo", "photo", ["cat"])])
        >>> result.plot_object("photo").layout.title.text
        'photo'
        """
        from troth.reporting.figures import build_figure

        objects = self.answers["object"]
        return build_figure(self.kind.build_object_chart(self, objects.slice(get_id_index(objects, id), 1)))

    @record_input_files
    def apply(
        self,
        data: Any = None,
        *,
        features: Any = None,
        predictions: Any = None,
        by: Any = None,
        **reading: Any,
    ) -> Scored:
        """Answer new objects as `answer` does, and return a result that can be saved.

        Parameters
        ----------
        data : path, table or rows, optional
            As `resolve` takes them.
        features, predictions, by : optional
            As for `answer`.
        **reading
            [Read options][read-options]. The defaults are those of the fit.

        Returns
        -------
        Scored
            Its `table` has the new answers, and its `summary` says how the rows were read.

        Examples
        --------
        >>> troth.resolve("demo/claims.csv").apply("demo/claims.csv").summary["unknown_sources"]
        0
        """
        from troth.truth.scoring import score_new_claims

        return score_new_claims(self, data, self._build_apply_options(reading), features, predictions, by)

    def answer(
        self,
        claims: Any = None,
        *,
        features: Any = None,
        predictions: Any = None,
        by: Any = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """Answer new objects from what was learned here, with no refit.

        Parameters
        ----------
        claims : path, table or rows, optional
            As `resolve` takes them. A source that was not in the fit counts as a typical one.
        features, predictions : optional
            As `resolve` takes them, if the fit had them. They may include objects that have no claim.
        by : str, mapping, table or path, optional
            The slices of the objects, if the fit had slices. By default, the column that it used.
        **reading
            [Read options][read-options]. The defaults are those of the fit.

        Returns
        -------
        DataFrame
            Rows like `answers`, for the objects in any of the inputs.

        Examples
        --------
        >>> new = [("careful-1", "new", "cat"), ("guesser", "new", "dog")]
        >>> troth.resolve("demo/claims.csv").answer(new)["value"].to_list()
        ['cat']
        """
        return self.apply(claims, features=features, predictions=predictions, by=by, **reading).table

    def __repr__(self) -> str:
        totals = format_claim_totals(self.summary)
        return f"<Resolution by {self.summary['method']}: {totals} ({self.kind.name})>"

    @classmethod
    def from_saved(cls, summary: Any, tables: dict[str, pl.DataFrame], model: Model, version: int) -> Self:
        answers, facts, sources = map(tables.pop, ("answers", "facts", "sources"))
        from troth.truth.migrations import migrate_model, migrate_summary

        summary = migrate_summary(summary)
        extras = {name: table for name, table in tables.items() if name not in StoredPrevalence._fields}
        result = cls(answers, facts, sources, summary, extras, migrate_model(model, summary, version))
        if summary["method"] not in result.kind.methods:
            raise ValueError(f"the kind {summary['kind']!r} has no method {summary['method']!r}")
        validate_stored_tables(model, len(sources), len(facts), summary["claims"])
        return result

    def _build_report(self) -> "Report":
        return self.kind.build_report(self, None)

    def _build_graded_report(self, truth: Any) -> "Report":
        return self.kind.build_report(self, truth)
