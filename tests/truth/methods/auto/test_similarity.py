"""Support between similar texts."""

import pytest

import troth


@pytest.mark.parametrize(
    "texts",
    [
        ["ann lee and bo chan", "ann lee and bo", "lee and bo chan", "aaron zed"],
        ["國立臺灣大學圖書館", "國立臺灣大學", "臺灣大學圖書館", "一間書店"],
    ],
)
def test_partial_texts_support_the_complete_text(texts):
    rows = [(source, "book", text) for source, text in enumerate(texts)]
    assert troth.resolve(rows).answers.select("value", "tied").row(0) == (texts[0], False)
