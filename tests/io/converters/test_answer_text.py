"""The length of an answer."""

import pytest

from troth.io.converters.answer_text import count_answer_characters


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (None, None),
        ("café", 4),
        ('["ab", "c"]', 3),
        ('[{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "No"}]', 2),
        ('[{"a": 1}]', 10),
        ('{"a": 1}', 8),
        ("[1, 2]", 6),
        ('["unclosed', 10),
    ],
)
def test_only_a_conversation_is_decoded_before_counting(cell, expected):
    assert count_answer_characters(cell) == expected
