"""The fusion of transcripts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from tests.support.structured_crowds import simulate_transcripts


def fuse_texts(*texts):
    """Return the answer for one object, for which each text is from another source."""
    rows = [(source, "clip", text) for source, text in enumerate(texts)]
    return troth.resolve(rows, kind="text").answers["value"].item()


def test_auto_has_lower_word_error_rate_than_voting():
    claims, truth = simulate_transcripts(0, 3, 150)
    auto_metrics = troth.resolve(claims, "auto", "text").grade(truth)
    voting_metrics = troth.resolve(claims, "voting", "text").grade(truth)
    assert auto_metrics["word_error_rate"] < 0.9 * voting_metrics["word_error_rate"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("The bat sat down.", "The cat sat", "A cat sat down."), "The cat sat down."),
        (("今天天汽很好。", "今天天气狠好。", "金天天气很好。"), "今天天气很好。"),
        (("สวัสดีครับ", "สวัสดีคับ", "สวสดีครับ"), "สวัสดีครับ"),
        (("👍", "👍", "ok"), "👍"),
    ],
)
def test_fused_text_takes_the_majority_word_in_each_slot(texts, expected):
    assert fuse_texts(*texts) == expected


@settings(max_examples=15)
@given(st.text("ab'3.,- \"é東京ー!", min_size=1).filter(str.strip))
def test_unanimous_text_is_unchanged_apart_from_white_space(text):
    assert fuse_texts(text, text) == " ".join(text.split())
