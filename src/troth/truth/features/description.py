"""Describes the effect of `features`, for the terminal and the report."""

from troth.core.formatting import format_count, quote_value
from troth.truth.summary import FeatureNotes

_MAX_LISTED_COLUMNS = 5


def describe_features(notes: FeatureNotes) -> tuple[str, str]:
    """Return a headline with no full stop, and sentences with the details."""
    inputs = [format_count(notes["numeric_columns"], "numeric column")] if notes["numeric_columns"] else []
    if notes["text"] is not None:
        inputs.append("the text's n-grams" if notes["text"] == "n-grams" else "the text's embeddings")
    detail = (
        f"A classifier of {' and '.join(inputs)} agrees with the sources on {notes['agreement']:.0%} of the "
        "objects that it was not trained on."
    )
    if notes["weight"]:
        headline = f"The features change {format_count(notes['changed'], 'answer')}"
    else:
        headline = "The features do not predict the claims, and have no weight"
    if notes["unclaimed"]:
        basis = "It answers" if notes["weight"] else "The most common label answers"
        detail += f" {basis} {format_count(notes['unclaimed'], 'object')} with no claim."
    if ignored_names := notes["ignored_columns"]:
        names = ", ".join(map(quote_value, ignored_names[:_MAX_LISTED_COLUMNS]))
        detail += f" Columns not used: {names}{' and more' if ignored_names[_MAX_LISTED_COLUMNS:] else ''}."
    return headline, detail
