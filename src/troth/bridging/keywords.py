"""Extracts the keywords that distinguish two sets of texts, in scripts with and without spaces between words.

The tables here have one row per term occurrence, with the columns `text_index` and `term`.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from troth.core.arrays import Floats


@dataclass(frozen=True)
class KeywordConfig:
    """Limits and thresholds for extracting terms and selecting keywords."""

    max_keywords: int = 6  # per camp or axis end; as many as fit on one line
    max_text_length: int = 400  # characters read from each text; bounds the cost of long texts
    max_ngram_length: int = 5  # characters; words in unspaced scripts are rarely longer
    stem_length: int = 6  # letters; words with this prefix in common count as forms of one word
    min_z_score: float = 1.645  # standard errors above a random set of texts; a one-sided 5% test
    min_positive_share: float = 0.75  # fraction of a term's absolute affinity; excludes terms of both sides
    max_opposite_share: float = 0.02  # fraction of the texts; a term this common on the other side is a topic
    max_neighbor_share: float = (
        0.6  # fraction of an n-gram's uses; above it, the neighbour is part of the word
    )


DEFAULT_KEYWORD_CONFIG = KeywordConfig()

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_SPACED_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]"
_TOKEN_PATTERN = rf"{_SPACED_LETTER}+(?:['-]{_SPACED_LETTER}+)*|\S"
# Stop words carry no topic, but small conversations use them unevenly by chance.
_CHINESE_STOP_PATTERN = (
    "我覺得|我觉得|我認為|我认为|應該|应该|可以|不是|就是|因為|因为|所以|如果|但是|沒有|没有|這樣|这样|或是|還是|还是|以及|需要"
    "|就算|即使|希望|支持|反對|反对|同意|問題|问题|重要|普遍|雖然|虽然|我們|我们|他們|他们|一個|一个|[的了是我很也都或及與与而嗎吗呢吧這这那]"
)
# Matches a Chinese n-gram that starts or ends with a function word, and so is a fragment of a phrase.
_FRAGMENT_PATTERN = "^[對对有在會会要被把讓让和跟從从為为就能]..|^不[會会要能]|[不在像被把讓让跟就]$"
_NEGATION_PATTERN = (
    r"\b(?:no|not|never|cannot|against|oppose[ds]?|stop|ban|banned|abolish|scrap)\b|n't\b"
    "|反對|反对|禁止|不應|不应|不該|不该|不要|不支持"
)
_STOP_WORDS = """
a able about above across actually after again against all almost along already also although always am among
an and another any anyone anything are aren't around as at away back bad be because become becomes been before
being believe best better between big both but by can can't cannot come comes could couldn't current currently
did didn't do does doesn't doing don't done down due during each either else enough especially etc even ever
every everyone everything far feel few find first for from get gets getting give given gives go goes going
gone good got great had has hasn't have haven't having he he's her here him his how however i i'd i'll i'm
i've if in instead into is isn't it it's its itself just keep know large last lead least less let let's like
likely little long look lot lots made make makes making many matter may me mean means might more most much
must my need needed needs never new next no not nothing now of off often on once one ones only or other others
our out over own part people per perhaps please put quite rather really said same say says see seem seems
shall she should shouldn't since so some someone something soon still such super sure take takes taking than
that that'll that's the their them themselves then there there's therefore these they they're thing things
think this those though through to too toward towards try two under unless until up upon us use used using
very via want wants was wasn't way ways we we're we've well went were weren't what what's whatever when where
whether which while who whole whose why will with within without won't would wouldn't year years yes yet you
you're your
"""
_STOP_WORD_SET = frozenset(_STOP_WORDS.split())
# Words of stance, degree and argument. They occur with every topic, so alone they identify no side.
_GENERIC_WORDS = """
accept add added affect affects agree agreed agrees allow allowed allowing allows amount approach area areas
ask aspect based begin benefit bring brings call called care case cases cause causes certain change changed
changes clear clearly concern concerned concerns consider considered continue create created creating day days
definitely difference differences different difficult disagree easy effect effects encourage end ends ensure
example expect fact fine focus follow general generally happen happens hard help helped helping helps high
higher hope huge idea ideas impact impacts importance important improve improved include included including
increase increased increasing involved issue issues kind knows level levels low lower main major necessary
number offer opinion oppose opposed opposes opposition option options order person place places point points
possible prefer problem problems provide provided providing question real reason reasons reduce require
required result results show simply situation small sort start stay stop strong strongly support supported
supporting supports system talk tell term thought time times today true trying type understand various view
views wish worse worth wrong
"""


def extract_terms(texts: pl.Series, config: KeywordConfig = DEFAULT_KEYWORD_CONFIG) -> pl.DataFrame:
    """Return each text's distinct words, word bigrams and character n-grams, if several texts use them.

    A text with a negation has no terms, because a side that agrees with it may oppose what they name.
    """
    normalized_texts = _normalize_texts(texts, config).filter(~pl.col("term").str.contains(_NEGATION_PATTERN))
    words = _tokenize_words(normalized_texts)
    term = pl.col("term")
    has_next_word = pl.col("text_index") == pl.col("text_index").shift(-1)
    bigrams = words.with_columns(pl.when(has_next_word).then(term + " " + term.shift(-1)))
    # A generic word is dropped as a unigram, but can be half of a bigram such as "child support".
    unigrams = words.filter(~term.is_in(_GENERIC_WORDS.split()))
    ngrams = _extract_ngrams(normalized_texts, config)
    terms = _merge_plurals(pl.concat([unigrams, bigrams, ngrams]).drop_nulls().unique())
    return terms.filter(pl.len().over("term") > 1)


def extract_stems(texts: pl.Series, config: KeywordConfig = DEFAULT_KEYWORD_CONFIG) -> pl.DataFrame:
    """Return each text's distinct word stems, identifiers and, in unspaced scripts, character bigrams.

    An identifier is a number or a single letter, which is all that distinguishes "Plan 7" from "Plan B".
    """
    normalized_texts = _normalize_texts(texts, config)
    term = pl.col("term")
    words = _tokenize_words(normalized_texts).filter(~term.is_in(_GENERIC_WORDS.split()))
    stems = words.with_columns(
        term.str.replace(r"(\w{3})(?:'s|s|ing|ed)$", "${1}").str.head(config.stem_length)
    )
    bigrams = _enumerate_run_offsets(normalized_texts).select(
        "text_index", term=pl.col("run").str.slice(pl.col("offset"), 2)
    )
    identifiers = _split_into_tokens(normalized_texts).filter(
        term.str.contains(rf"^(?:\p{{N}}[\p{{N}}-]*|{_SPACED_LETTER})$"), ~term.is_in(_STOP_WORDS.split())
    )
    return pl.concat([stems, identifiers, bigrams.filter(~term.str.contains(" "))]).unique()


def extract_token_lists(texts: pl.Series, config: KeywordConfig = DEFAULT_KEYWORD_CONFIG) -> list[list[str]]:
    """Return each text's tokens in order, including stop words and punctuation."""
    tokens = _normalize_texts(texts.cast(pl.String).fill_null(""), config)["term"].str.extract_all(
        _TOKEN_PATTERN
    )
    return tokens.to_list()


def is_content_token(token: str) -> bool:
    """Return whether `token` is neither punctuation nor a stop word."""
    return token[0].isalnum() and token not in _STOP_WORD_SET


def select_keywords(
    terms: pl.DataFrame, affinity: Floats, config: KeywordConfig = DEFAULT_KEYWORD_CONFIG
) -> list[str]:
    """Return the terms whose texts have a significantly high `affinity`, strongest first.

    `terms` comes from `extract_terms`. `affinity` has shape (n_texts,), with NaN for a text to ignore.
    A term is skipped if it shares a stem with a stronger one.
    """
    keywords: list[str] = []
    used_stems: set[str] = set()
    for term in _rank_terms(terms, affinity, config).head(10 * config.max_keywords):
        if len(keywords) == config.max_keywords:
            break
        stems = _split_into_stems(term, config)
        if used_stems.isdisjoint(stems):
            keywords.append(term)
            used_stems |= stems
    return keywords


def _rank_terms(terms: pl.DataFrame, affinity: Floats, config: KeywordConfig) -> pl.Series:
    """Return the terms that pass a z-test on the sum of their texts' centred affinities, strongest first."""
    centered_affinity = pl.Series(affinity - np.nanmean(affinity)).fill_nan(None)
    text_count = int(np.isfinite(affinity).sum())
    occurrences = terms.with_columns(affinity=centered_affinity.gather(terms["text_index"])).drop_nulls()
    # Sorting makes the floating-point sums independent of the row order.
    statistics = occurrences.group_by("term").agg(
        frequency=pl.len(),
        affinity_sum=pl.col("affinity").sort().sum(),
        absolute_sum=pl.col("affinity").abs().sort().sum(),
        opposite_count=(pl.col("affinity") < 0).sum(),
    )
    frequency = pl.col("frequency")
    affinity_sum = pl.col("affinity_sum")
    opposite_count = pl.col("opposite_count")
    # A term that the other side also uses often, such as the town's name, is the topic of the conversation.
    is_topic = (opposite_count > config.max_opposite_share * text_count + 2) & (
        opposite_count > frequency / 5
    )
    # The standard error of a sum over `frequency` texts that are sampled without replacement.
    standard_error = float(np.nanstd(affinity)) * (frequency * (1 - frequency / text_count)).sqrt()
    significant_terms = statistics.filter(
        frequency > 1,
        ~is_topic,
        affinity_sum > config.min_z_score * standard_error + 1e-9,
        affinity_sum > (2 * config.min_positive_share - 1) * pl.col("absolute_sum"),
    )
    # Two pseudo-counts keep one extreme text from promoting a rare term.
    scored_terms = significant_terms.with_columns(strength=(affinity_sum / (frequency + 2).sqrt()).round(6))
    sort_keys = ["strength", pl.col("term").str.len_chars(), "term"]
    return scored_terms.sort(sort_keys, descending=[True, True, False])["term"]


def _normalize_texts(texts: pl.Series, config: KeywordConfig) -> pl.DataFrame:
    """Return one row per text, whose `term` is the text truncated, in lower-case NFKC and without URLs."""
    normalized = (
        texts.str.slice(0, config.max_text_length)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"https?://\S*", " ")
        .str.replace_all("’", "'")
    )
    return normalized.alias("term").to_frame().with_row_index("text_index")


def _merge_plurals(terms: pl.DataFrame) -> pl.DataFrame:
    """Replace terms that differ only by a final s with the most frequent form, which pools their evidence."""
    term = pl.col("term")
    singular = term.str.replace(r"(\w{3})(?:'s|s)$", "${1}")
    by_frequency = terms.with_columns(singular=singular, frequency=pl.len().over("term")).sort(
        "frequency", "term"
    )
    return by_frequency.select("text_index", term.last().over("singular")).unique()


def _tokenize_words(texts: pl.DataFrame) -> pl.DataFrame:
    """Return the words of spaced scripts in order, with a null for each stop word or other token."""
    term = pl.col("term")
    is_word = term.str.contains(r"\p{L}") & (term.str.len_chars() > 1) & ~term.is_in(_STOP_WORDS.split())
    return _split_into_tokens(texts).with_columns(pl.when(is_word).then(term))


def _split_into_tokens(texts: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each word of a spaced script, and for each other character that is not a space."""
    return texts.with_columns(pl.col("term").str.extract_all(_TOKEN_PATTERN)).explode("term")


def _enumerate_run_offsets(texts: pl.DataFrame) -> pl.DataFrame:
    """Return each `run` of unspaced script, padded with spaces, with each `offset` where a word may start."""
    run = pl.col("run")
    without_stop_words = pl.col("term").str.replace_all(_CHINESE_STOP_PATTERN, " ")
    runs = without_stop_words.str.extract_all(f"[[{_UNSPACED_SCRIPTS}]--\\p{{P}}]{{2,}}")
    return (
        texts.select("text_index", run=runs)
        .explode("run")
        .drop_nulls()
        .with_columns(run=" " + run + " ", offset=pl.int_ranges(1, run.str.len_chars()))
        .explode("offset")
    )


def _extract_ngrams(texts: pl.DataFrame, config: KeywordConfig) -> pl.DataFrame:
    """Return the repeated character n-grams whose neighbours vary, as those of whole words do.

    This is the accessor variety criterion (Feng et al., 2004).
    """
    run = pl.col("run")
    offset = pl.col("offset")
    run_offsets = _enumerate_run_offsets(texts)
    ngrams = pl.concat(
        run_offsets.filter(offset + length < run.str.len_chars()).select(
            "text_index",
            term=run.str.slice(offset, length),
            left=run.str.slice(offset - 1, 1),
            right=run.str.slice(offset + length, 1),
        )
        for length in range(2, config.max_ngram_length + 1)
    )
    ngrams = ngrams.filter(pl.col("term").is_duplicated())
    max_neighbor_count = config.max_neighbor_share * pl.len().over("term")
    has_fixed_neighbor = pl.any_horizontal(
        (pl.col(side) != " ") & (pl.len().over("term", side) > max_neighbor_count)
        for side in ("left", "right")
    )
    fragments = ngrams.filter(has_fixed_neighbor | pl.col("term").str.contains(_FRAGMENT_PATTERN))
    return ngrams.join(fragments, "term", "anti").select("text_index", "term")


def _split_into_stems(term: str, config: KeywordConfig) -> set[str]:
    """Return the stems of the words in `term` or, in an unspaced script, its character bigrams."""
    if pl.Series([term]).str.contains(f"[{_UNSPACED_SCRIPTS}]").item():
        return {term[offset : offset + 2] for offset in range(len(term) - 1)}
    return {word.removesuffix("s")[: config.stem_length] for word in term.split()}
