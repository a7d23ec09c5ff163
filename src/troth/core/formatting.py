"""Escapes users' text for display, and formats counts."""

import re

# C0 and C1 controls, line separators, bidirectional marks, and surrogates from undecodable bytes.
_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escape_control_characters(text: object) -> str:
    """Return the text on one line, with each control character as an escape sequence such as `\\x1b`.

    Markup is not escaped, so pass the result to Rich as `rich.text.Text`.
    """
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def quote_value(value: object, width: int = 40) -> str:
    """Return a cell or a name for an error message: escaped, truncated to `width` and in quotes."""
    text = str(value)
    ellipsis = "…" if len(text) > width else ""
    return f"'{escape_control_characters(text[:width])}{ellipsis}'"


def format_count(number: int, noun: str, plural: str | None = None) -> str:
    """Return the number with the noun in singular or plural, as in "1,200 rows"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"
