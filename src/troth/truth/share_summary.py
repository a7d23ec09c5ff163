"""States the shares of a resolution in words, for the top of the terminal's output and of the report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from troth.core.formatting import format_count
from troth.reporting.formatting import format_number, format_percent, truncate_labels_uniquely, truncate_text
from troth.truth.prevalence import NONRANDOM_SAMPLE_NOTE, REJECTED_SLICE_NOTE, UNCORRECTED_NOTE

if TYPE_CHECKING:
    from troth.truth.result import Resolution

# Labels whose rate an evaluation reports, in order of precedence. Without one, it is the most common label.
_POSITIVE_LABELS = ("pass", "correct", "yes", "true", "good", "success", "accept", "win", "safe", "1")


class ShareStatement(NamedTuple):
    """What the terminal and the report say first."""

    headline: str  # a sentence without its full stop
    topic: str  # a heading for `detail`
    detail: str  # sentences that qualify the headline


class SliceComparison(NamedTuple):
    """The one measure by which the slices are compared: a label's share, or the mean."""

    estimates: pl.DataFrame  # rows like `shares`, the highest first
    differences: pl.DataFrame | None  # rows like `differences`; None if there would be too many
    label: Any  # None for the mean

    @property
    def measure_name(self) -> str:
        return "mean" if self.label is None else f"share of “{truncate_text(self.label, 40)}”"

    def format_estimate(self, value: float) -> str:
        return format_number(value) if self.label is None else format_percent(value)

    def format_difference(self, value: float) -> str:
        return format_number(value) if self.label is None else f"{100 * value:z.1f}".replace("-", "−")


def has_reported_shares(result: Resolution) -> bool:
    """Return whether the shares are printed and saved, which needs known answers or slices."""
    return result.kind.supports_feature("shares") and bool(
        result.summary["known"] or "slices" in result.summary
    )


def has_nonrandom_sample(result: Resolution) -> bool:
    """Return whether the known answers failed the test for a random sample."""
    return has_reported_shares(result) and result.shares["note"][0] == NONRANDOM_SAMPLE_NOTE


def get_rejected_slices(result: Resolution) -> pl.Series:
    """Return the names of the slices whose known answers alone failed the test for a random sample."""
    if not has_reported_shares(result) or "slice" not in result.shares:
        return pl.Series()
    return result.shares.filter(note=REJECTED_SLICE_NOTE)["slice"].unique(maintain_order=True)


def build_slice_comparison(result: Resolution) -> SliceComparison | None:
    """Return the measure to compare, or None unless there are at least two slices with shares."""
    if not has_reported_shares(result) or result.summary.get("slices", 0) < 2:
        return None
    tables = result.tables
    label = None
    if "means" in tables:
        estimates = tables["means"]
        differences = tables.get("mean_differences")
    else:
        estimates = tables["shares"]
        differences = tables.get("differences")
        if result.kind.has_labels:
            label = _choose_reported_label(estimates)
            estimates = estimates.filter(value=label)
            differences = None if differences is None else differences.filter(value=label)
    return SliceComparison(estimates.sort("share", descending=True, maintain_order=True), differences, label)


def describe_shares(result: Resolution) -> ShareStatement | None:
    """Compare the two highest slices, or warn of a sample that is not random. Otherwise return None."""
    if has_nonrandom_sample(result):
        subject = "rates are" if result.kind.has_labels else "mean is"
        return ShareStatement(
            f"The known answers do not look like a random sample, so the true {subject} unknown",
            "A random sample is needed",
            "The figures are counted from the answers, and may be biased. To estimate the true ones, label a "
            "random sample, and give only that as the known answers.",
        )
    comparison = build_slice_comparison(result)
    if comparison is None:
        return None
    estimates = comparison.estimates
    # A slice without known answers cannot be compared, so it is passed over if two others can.
    candidates = estimates.drop_nulls("low") if estimates["low"].count() > 1 else estimates
    rejection = _describe_rejected_slices(result)
    if rejection is not None and estimates["low"].count() < 2:
        return ShareStatement(
            f"{rejection}, so the slices cannot be compared",
            "A random sample is needed",
            "A figure with no interval may be biased. Replace those known answers with a random sample.",
        )
    first, second = candidates.head(2).to_dicts()
    first_name, second_name = truncate_labels_uniquely([first["slice"], second["slice"]], 40)
    row: dict[str, Any] = {"low": None, "settled": False}
    if comparison.differences is not None:
        row = comparison.differences.filter(slice=first["slice"], other=second["slice"]).row(0, named=True)
    # Known answers of objects with no claims correct no share.
    known_count = 0 if first["note"] == UNCORRECTED_NOTE else result.summary["known"]
    unit = "" if comparison.label is None else " points"
    opening = "If the known answers are a random sample, the corrected" if known_count else "The uncorrected"
    headline = (
        f"{opening} {comparison.measure_name} is "
        f"{comparison.format_estimate(first['share'])} for {first_name} and "
        f"{comparison.format_estimate(second['share'])} for {second_name}, and the difference of "
        f"{comparison.format_difference(first['share'] - second['share'])}{unit} "
        f"is {'settled' if row['settled'] else 'not settled'}"
    )
    sentences = [] if rejection is None else [f"{rejection}, and give no interval."]
    if len(estimates) > 2:
        qualifier = " with known answers" if len(candidates) < len(estimates) else ""
        sentences.append(f"These are the highest of {len(candidates):,} slices{qualifier}.")
    if not known_count:
        sentences.append("The sources may all favour one slice, which only known answers can show.")
    elif row["low"] is not None:
        low, high = (comparison.format_difference(row[limit]) for limit in ("low", "high"))
        sentences.append(
            f"From {format_count(known_count, 'known answer')}, its 90% interval is {low} to {high}{unit}."
        )
        if row["settled"]:
            sentences.append(
                "Known answers that were picked by hand, such as noticed mistakes, can settle a false "
                "difference, and cannot always be detected."
            )
        elif row["more_known"] is None:
            sentences.append("Even knowing every answer would not settle it: that takes more objects.")
        else:
            sentences.append(
                f"If it is this large, about {format_count(row['more_known'], 'more known answer')} "
                "in the two slices would settle it."
            )
    elif comparison.differences is not None:
        sentences.append("Each slice needs known answers of its own.")
    return ShareStatement(headline, "How sure the difference is", " ".join(sentences))


def _describe_rejected_slices(result: Resolution) -> str | None:
    """Return a clause that names the slices whose known answers are not random, or None if there are none."""
    names = get_rejected_slices(result)
    if names.is_empty():
        return None
    others = f" and {format_count(len(names) - 1, 'other slice')}" if len(names) > 1 else ""
    return f"The known answers of {truncate_text(names[0], 40)}{others} do not look like a random sample"


def _choose_reported_label(shares: pl.DataFrame) -> Any:
    """Choose a label without regard to the differences, so that their intervals still hold."""
    totals = shares.group_by("value", maintain_order=True).agg(pl.sum("share"))
    labels_by_text = {str(label).lower(): label for label in totals["value"]}
    if len(totals) > 2:
        labels_by_text.pop("1", None)  # one of several class numbers
    most_common = totals.sort("share", descending=True, maintain_order=True)["value"][0]
    return next((labels_by_text[text] for text in _POSITIVE_LABELS if text in labels_by_text), most_common)
