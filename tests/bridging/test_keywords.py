"""Term extraction and keyword selection."""

import numpy as np
import polars as pl
import pytest

from troth.bridging.keywords import extract_terms, select_keywords


@pytest.mark.parametrize(
    ("positive_texts", "negative_texts", "expected"),
    [
        (
            ["我覺得計程車太貴", "計程車司機態度差", "路邊的計程車難叫"],
            ["平台必須繳稅才公平", "不繳稅就該取締", "政府要求繳稅"],
            ("計程車", "繳稅"),
        ),
        (
            ["Small businesses will close.", "Help small businesses!"],
            ["पानी साफ हो", "हमें पानी दो"],
            ("small businesses", "पानी"),
        ),
        (["ラーメンが好き", "毎日ラーメンだ"], ["UberX很方便", "支持UberX合法"], ("ラーメン", "uberx")),
    ],
)
def test_keywords_are_whole_words_in_any_script(positive_texts, negative_texts, expected):
    terms = extract_terms(pl.Series(positive_texts + negative_texts))
    affinity = np.repeat([1.0, -1.0], len(positive_texts))
    assert select_keywords(terms, affinity) == [expected[0]]
    assert select_keywords(terms, -affinity) == [expected[1]]


def test_word_used_on_both_sides_is_not_a_keyword():
    texts = ["Town cars", "Town car", "Town car", "Town hall", "Town bikes", "Town bike", "A bike", "A hall"]
    terms = extract_terms(pl.Series(texts))
    affinity = np.repeat([1.0, -1.0], 4)
    assert select_keywords(terms, affinity) == ["town car"]
    assert select_keywords(terms, -affinity) == ["bike"]


def test_generic_word_is_a_term_only_within_a_bigram():
    texts = ["Support for the difference", "A difference in support", "Child support", "More child support"]
    terms = extract_terms(pl.Series(texts + ["Trams"] * 4))
    affinity = np.repeat([1.0, -1.0], 4)
    assert "support" not in terms["term"]
    assert "difference" not in terms["term"]
    assert "child support" in terms["term"]
    assert select_keywords(terms, -affinity) == ["trams"]


def test_negated_text_gives_no_keywords():
    texts = ["There should not be a second referendum", "Don't hold a second referendum", "Trams", "Trams"]
    assert extract_terms(pl.Series(texts))["term"].unique().to_list() == ["trams"]
