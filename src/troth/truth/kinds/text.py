"""Text: transcripts, fused word by word into a text that may differ from all of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.core.arrays import Ints
from troth.core.executor import Executor
from troth.core.formatting import format_count, quote_value
from troth.core.table import InputTable
from troth.truth.claims import Claims
from troth.truth.diagnostics.distances import DistanceFunction, compute_text_distances
from troth.truth.fit import ClaimFit
from troth.truth.kinds.annotation import AnnotationKind
from troth.truth.kinds.base import TableRow, build_answer_table
from troth.truth.known_answers import KnownAnswers, encode_known_answers
from troth.truth.methods.structured.alignment import tokenize_texts

if TYPE_CHECKING:
    from troth.reporting.components import Report
    from troth.truth.result import Resolution

_MAX_EXPLAINED_WORDS = 5  # disputed words that an explanation describes, to keep it short


class TextKind(AnnotationKind):
    """The answer is one text, and its words are the parts."""

    name = "text"
    part_noun = "word"
    overruled_description = "differ from a plain vote on each word"

    def build_claims(self, table: InputTable, executor: Executor, exact: bool) -> Claims:
        """Keep each transcript verbatim. `exact` applies later, when the words are compared."""
        return replace(super().build_claims(table, executor, exact=True), exact=exact)

    def parse_values(self, claims: Claims) -> pl.Series:
        return claims.values.cast(pl.String)

    def encode_known_answers(self, claims: Claims, truth: pl.DataFrame) -> tuple[KnownAnswers, pl.Series]:
        from troth.truth.methods.structured.transcripts import KnownTexts

        known = encode_known_answers(truth, claims)
        texts = known.raw_values.cast(pl.String)
        return KnownTexts(known.objects, known.values, known.numbers, texts=texts), texts

    def build_answers(self, claims: Claims, fit: ClaimFit, fact_ranks: Ints) -> pl.DataFrame:
        """Return the fused texts. `vote` repeats the text unless an unweighted vote gives other words."""
        from troth.truth.methods.structured.text import TextFit

        assert isinstance(fit, TextFit) and fit.answers is not None
        fused_texts = pl.Series(fit.answers.value)
        is_overruled = tokenize_texts(fused_texts, claims.exact) != tokenize_texts(
            fit.unweighted_texts, claims.exact
        )
        return build_answer_table(
            claims,
            value=fused_texts,
            probability=fit.answers.probability,
            tied=False,
            claims=claims.shards.concat(attrgetter("object_claim_counts")),
            vote=fit.unweighted_texts.zip_with(is_overruled, fused_texts),
            overruled=is_overruled,
        )

    def iter_reasons(
        self, answer: TableRow, tables: Mapping[str, pl.DataFrame], method: str
    ) -> Iterator[str]:
        """Count the unanimous words, and describe the least probable of the others."""
        if answer["claims"] == 1:
            yield "Only one source spoke."
            return
        words = tables["parts"]
        disputed = words.filter(pl.col("support") < pl.col("claims"))
        unanimous_count = len(words) - len(disputed)
        word_count = format_count(len(words), "word")
        yield f"All {answer['claims']:,} sources wrote {unanimous_count:,} of its {word_count}."
        least_probable = disputed.sort("probability", "support", "position").head(_MAX_EXPLAINED_WORDS)
        for word in least_probable.iter_rows(named=True):
            sentence = (
                f"Word {word['position'] + 1}, {quote_value(word['value'])}, was written by {word['support']}"
            )
            if word["probability"] is not None:
                sentence += f", and has probability {word['probability']:.3f}"
            yield f"{sentence}."
        if answer["overruled"]:
            yield f"A plain vote on each word would give {quote_value(answer['vote'], 200)}."

    def compare_row_by_row(self, answers: pl.DataFrame, true_values: pl.Series, exact: bool) -> pl.DataFrame:
        """Add the word-level Levenshtein distance as `edits`, and the true length as `true_words`."""
        from rapidfuzz.distance import Levenshtein

        answer_words = tokenize_texts(answers["value"], exact)
        true_words = tokenize_texts(true_values, exact)
        edits = np.array(list(map(Levenshtein.distance, answer_words.to_list(), true_words.to_list())))
        return answers.with_columns(edits=edits, true_words=true_words.list.len(), right=edits == 0)

    def get_metric_expressions(self) -> dict[str, pl.Expr]:
        word_error_rate = pl.sum("edits") / pl.sum("true_words").clip(1)
        return {"accuracy": pl.mean("right"), "word_error_rate": word_error_rate}

    def compute_disagreement(self, answers: pl.DataFrame, facts: pl.DataFrame) -> pl.Series:
        """Return -(sum of the beliefs in an object's claims) / (claims + 1)."""
        mean_belief = (pl.col("belief") * pl.col("claims")).sum() / (pl.sum("claims") + 1)
        return -facts.group_by("object").agg(mean_belief).sort("object")["belief"]

    def get_distance_function(self, result: Resolution) -> DistanceFunction:
        return partial(compute_text_distances, exact=result.summary["exact_values"])

    def build_report(self, result: Resolution, truth: Any) -> Report:
        from troth.truth.report.text import TextReportBuilder

        return TextReportBuilder(result, truth, self.part_noun).build_report()
