"""The method for text: transcripts are aligned and fused word by word, as in ROVER (Fiscus, 1997).

A source's error rate is estimated from its distance to the other sources, and not to the fused text, which
a highly weighted source would determine itself. A transcript has less weight if its source's error rate is
above the median, and if it is far from the object's other transcripts. A word's score also increases with
similarly spelt alternatives, and with each further source that wrote it.
"""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import polars as pl

from troth.base.model import AlignedModel, Model
from troth.core.arrays import Floats
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.core.executor import Shards
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, FittedAnswers, ResolveSettings
from troth.truth.methods.structured.config import TextConfig
from troth.truth.methods.structured.fit import build_methods
from troth.truth.methods.structured.fusion import (
    FusedTranscripts,
    WordNetwork,
    build_word_network,
    count_error_coincidences,
    decode_word_network,
)
from troth.truth.methods.structured.parameters import TextParams
from troth.truth.methods.structured.transcripts import (
    EncodedTranscripts,
    KnownTexts,
    encode_transcripts,
    sum_transcript_errors,
)

_DEFAULT_CONFIG = TextConfig()


@dataclass(frozen=True, kw_only=True)
class TextFit(ClaimFit):
    """A fit whose answers are fused texts."""

    unweighted_texts: pl.Series  # for each object, the text if every claim has one vote in each slot


def fit_text(
    claims: Claims,
    settings: ResolveSettings,
    model: AlignedModel | None = None,
    *,
    is_voting: bool = False,
    config: TextConfig = _DEFAULT_CONFIG,
) -> ClaimFit:
    """Fuse each object's transcripts: by fitting, with the parameters of `model`, or by plurality vote."""
    known = settings.known if isinstance(settings.known, KnownTexts) else KnownTexts()
    shards = claims.shards
    transcripts = shards.map(encode_transcripts, claims.values, known, claims.exact, config.max_comparisons)

    source_weights: Floats
    params = None
    convergence = Convergence()
    if is_voting:
        source_weights = np.ones(len(claims.sources))
        networks = shards.map(build_word_network, transcripts, source_weights, is_voting, config)
    elif model is not None:
        params = TextParams.from_model(model)
        source_weights = _compute_source_weights(params.error_rates, params.median_error_rate, config)
        networks = shards.map(build_word_network, transcripts, source_weights, is_voting, config)
    else:
        error_rates, convergence = _estimate_error_rates(claims, transcripts, settings.stopping, config)
        median_error_rate = float(np.median(error_rates))
        source_weights = _compute_source_weights(error_rates, median_error_rate, config)
        networks = shards.map(build_word_network, transcripts, source_weights, is_voting, config)
        params = TextParams(error_rates, median_error_rate, _estimate_coincidence_rate(networks, config))

    unweighted = shards.map(decode_word_network, transcripts, networks, None, config)
    if params is None:
        fused = unweighted
        word_table = _collect_word_table(claims, fused).with_columns(probability=pl.lit(None, pl.Float64))
        text_probabilities = None
    else:
        fused = shards.map(decode_word_network, transcripts, networks, params, config)
        word_table = _collect_word_table(claims, fused)
        text_probabilities = fused.concat(attrgetter("probability"))

    is_unknown = ~pl.col("object").is_in(claims.objects.gather(known.objects).implode())
    return TextFit(
        trust=np.ones(len(claims.sources)) if params is None else 1 - params.error_rates,
        belief=fused.concat(attrgetter("belief")),
        answers=FittedAnswers(_join_words(claims, word_table), probability=text_probabilities),
        unweighted_texts=_join_words(claims, _collect_word_table(claims, unweighted)),
        source_weight=source_weights,
        claim_weight=networks.map(attrgetter("claim_weight")),
        model=Model() if params is None else params.to_model(),
        convergence=convergence,
        tables={"parts": word_table.filter(is_unknown).with_columns(pl.col("value").str.strip_chars())},
    )


def _estimate_error_rates(
    claims: Claims, transcripts: Shards[EncodedTranscripts], stopping: StoppingCriteria, config: TextConfig
) -> tuple[Floats, Convergence]:
    """Estimate each source's error rate, (n_sources,), by fixed-point iteration with the sources' weights.

    A rate is the overall rate times the smoothed ratio of the source's errors to the mean errors on the same
    objects, which adjusts for the difficulty of those objects.
    """
    prior_count = config.prior_transcript_count

    def update_error_rates(error_rates: Floats) -> tuple[Floats, float]:
        weights = _compute_source_weights(error_rates, float(np.median(error_rates)), config)
        observed, expected, checked_counts = claims.shards.sum(sum_transcript_errors, transcripts, weights)
        overall_rate = (observed.sum() + prior_count * config.prior_error_rate) / (
            checked_counts.sum() + prior_count
        )
        prior_errors = prior_count * overall_rate
        new_rates = overall_rate * (observed + prior_errors) / (expected + prior_errors)
        new_rates = new_rates.clip(config.min_error_rate, config.max_error_rate)
        return new_rates, float(np.abs(new_rates - error_rates).max())

    initial_rates = np.full(len(claims.sources), config.prior_error_rate)
    return iterate_until_converged(
        update_error_rates, initial_rates, stopping, max_iter=config.max_iter, tol=config.tol
    )


def _compute_source_weights(error_rates: Floats, median_error_rate: float, config: TextConfig) -> Floats:
    """Return weights that are 1 at the median error rate, bounded for low rates, and near 0 for high ones."""
    weights: Floats = (2 / (1 + error_rates / median_error_rate)) ** config.weight_exponent
    return weights


def _estimate_coincidence_rate(networks: Shards[WordNetwork], config: TextConfig) -> float:
    """Return the smoothed share of the pairs of minority words in one slot that are the same word."""
    matching_count, pair_count = networks.sum(count_error_coincidences)
    prior_matches = config.prior_pair_count * config.prior_coincidence_rate
    return (matching_count + prior_matches) / (pair_count + config.prior_pair_count)


def _collect_word_table(claims: Claims, fused: Shards[FusedTranscripts]) -> pl.DataFrame:
    """Concatenate the shards' word tables, and replace the object indices by ids."""
    word_table: pl.DataFrame = pl.concat(fused.iter_results(attrgetter("word_table")))
    return word_table.with_columns(object=claims.objects.gather(word_table["object"]))


def _join_words(claims: Claims, word_table: pl.DataFrame) -> pl.Series:
    """Return the text of each object, in the order of `claims.objects`. It is empty if there are no words."""
    texts = word_table.group_by("object").agg(pl.col("value").str.join("").str.strip_chars())
    ordered_texts = claims.objects.to_frame().join(texts, "object", "left", maintain_order="left")
    return ordered_texts["value"].fill_null("")


METHODS = build_methods(
    fit_text,
    "Lines up the transcripts and picks each word, trusting most the sources that stay close to the others.",
    "Lines up the transcripts and picks each word by a plain vote.",
)
