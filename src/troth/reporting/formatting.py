"""Formats numbers, lists and user text for sentences and labels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from troth.core.formatting import escape_control_characters, format_count

# Unicode bidirectional control characters. In user text, they would reorder the surrounding sentence.
_BIDI_CONTROL_PATTERN = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def truncate_text(text: object, width: int = 120) -> str:
    """Return `text` on one line, truncated with an ellipsis if it is longer than `width` characters.

    The truncation is at a word boundary if there is one in the last eighth of `width`. Only the first
    `4 * width` characters are processed, so the cost does not depend on the length of `text`.
    """
    full_text = f"{text:.10g}" if isinstance(text, float) else str(text)
    line = " ".join(_BIDI_CONTROL_PATTERN.sub("", full_text[: 4 * width]).split())
    if len(line) <= width and len(full_text) <= 4 * width:
        return escape_control_characters(line)
    space_index = line.rfind(" ", width - width // 8, width + 1)
    end = space_index if space_index > 0 else width
    return escape_control_characters(line[:end].rstrip()) + "…"


def truncate_labels_uniquely(texts: Iterable[object], width: int) -> list[str]:
    """Truncate each text to about `width` characters, and disambiguate the labels that collide.

    In each group of distinct texts with equal labels, the first `width // 3` characters are kept and most of
    the remaining common prefix is replaced by an ellipsis.
    """
    full_texts = [truncate_text(text, 1000) for text in texts]
    labels = [truncate_text(text, width) for text in full_texts]
    head_length = width // 3
    for duplicate_label in {label for label in labels if labels.count(label) > 1}:
        indices = [index for index, label in enumerate(labels) if label == duplicate_label]
        group_texts = [full_texts[index] for index in indices]
        if len(set(group_texts)) > 1:
            # The end of the common prefix is kept, so that a suffix does not start in the middle of a number.
            context_start = _get_common_prefix_length(group_texts) - head_length // 2
            max_suffix_start = max(map(len, group_texts)) - width + head_length
            suffix_start = max(head_length, min(context_start, max_suffix_start))
            suffixes = [text[suffix_start:] for text in group_texts]
            if suffix_start:
                suffixes = truncate_labels_uniquely(suffixes, width - head_length)
            for index, suffix in zip(indices, suffixes, strict=True):
                labels[index] = f"{full_texts[index][:head_length]}…{suffix}"
    # Labels from different groups can still collide. The later texts are then numbered.
    texts_by_label: dict[str, dict[str, int]] = {}
    for index, (label, text) in enumerate(zip(labels, full_texts, strict=True)):
        numbers = texts_by_label.setdefault(label, {})
        if (number := numbers.setdefault(text, len(numbers) + 1)) > 1:
            labels[index] = f"{label} ({number})"
    return labels


def _get_common_prefix_length(texts: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False)))


def choose_word_form(count: int, singular: str, plural: str) -> str:
    """Return the form of a word that agrees in grammatical number with `count`."""
    return singular if count == 1 else plural


def format_percent(share: float, compact: bool = False) -> str:
    """Format `share` as a whole percentage. Only exactly 0 and 1 become 0% and 100%.

    If `compact`, the signs < and > are used for "under" and "over".
    """
    if 0 < share <= 0.005:
        return "<1%" if compact else "under 1%"
    if 0.995 <= share < 1:
        return ">99%" if compact else "over 99%"
    return f"{share:.0%}"


def format_number(value: float) -> str:
    """Format `value` with 2 decimals or, outside [1e-3, 1e9) in magnitude, with 3 significant digits."""
    text = f"{value:.3g}" if abs(value) >= 1e9 or 0 < abs(value) < 1e-3 else f"{value:z,.2f}"
    return text.replace("-", "−")


def format_list(elements: Iterable[str], max_count: int = 6) -> str:
    """Join `elements` as "a, b and c" or, if there are more than `max_count`, as "a, b and 2 more"."""
    names = list(elements)
    if len(names) > max_count:
        names = [*names[: max_count - 1], f"{len(names) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_summary_counts(summary: Mapping[str, Any], *nouns: str) -> list[str]:
    """Format the count that `summary` has under the plural of each noun: "source" gives "3 sources"."""
    return [format_count(summary[f"{noun}s"], noun) for noun in nouns]


def format_vote_totals(summary: Mapping[str, Any]) -> str:
    """Return a phrase such as "6 votes by 3 voters on 2 items"."""
    return "{} by {} on {}".format(*format_summary_counts(summary, "vote", "voter", "item"))


def format_claim_totals(summary: Mapping[str, Any]) -> str:
    """Return a phrase such as "6 claims by 3 sources on 2 objects"."""
    return "{} by {} on {}".format(*format_summary_counts(summary, "claim", "source", "object"))


def format_heading(name: str) -> str:
    """Convert a column or table name to a heading: "skip_rate" becomes "Skip rate"."""
    words = truncate_text(name, 60).replace("_", " ")
    return words[:1].upper() + words[1:]
