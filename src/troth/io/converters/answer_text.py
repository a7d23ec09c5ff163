"""Measure the length of an answer, which a cell holds as text or within a conversation."""

import json
import re
from typing import Any

CONVERSATION_PATTERN = r'^(\[\s*["{]|\{)'  # the start of any text that may be a conversation in JSON
_CONVERSATION_REGEX = re.compile(CONVERSATION_PATTERN)


def count_answer_characters(cell: Any) -> int | None:
    """Count the characters of a text, of a list of texts, or of the assistant's messages in a chat.

    A string that holds such a list or a message in JSON is decoded first. An absent answer gives None.
    """
    if cell is None:
        return None
    if isinstance(cell, str) and _CONVERSATION_REGEX.match(cell):
        cell = _decode_conversation(cell)
    if isinstance(cell, list):
        return sum(count_answer_characters(turn) or 0 for turn in cell)
    if isinstance(cell, dict):
        return len(str(cell.get("content") or "")) if cell.get("role") == "assistant" else 0
    return len(str(cell))


def _decode_conversation(text: str) -> Any:
    """Return the texts or messages that `text` encodes. Return any other JSON as text: it is the answer."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return text
    turns = document if isinstance(document, list) else [document]
    is_conversation = all(
        turn is None or isinstance(turn, str) or (isinstance(turn, dict) and "role" in turn) for turn in turns
    )
    return document if is_conversation else text
