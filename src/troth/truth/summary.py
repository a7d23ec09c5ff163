"""The keys of a resolution's summary."""

from typing import NotRequired, TypedDict

from troth.base.summary import FitSummary


class PredictionNotes(TypedDict):
    """The effect of the classifier output given as `predictions`."""

    objects: int  # objects that have a prediction
    unclaimed: int  # objects that have a prediction and no claim
    weight: float  # the coefficient of the classifier's log-odds
    repeats_claims: bool  # it was trained on the claims, so it answers only the objects without claims
    changed: int  # answers that the predictions changed


class AlternativeNotes(TypedDict):
    """The reading that does not lead, in a contested result."""

    probability: float  # that it is the true one
    objects: int  # objects on which its answer differs


class FeatureNotes(TypedDict):
    """The effect of the classifier that was trained on `features`."""

    objects: int  # objects that have features
    unclaimed: int  # objects that have features and no claim
    numeric_columns: int
    text: str | None  # "n-grams", the encoder's name, or None if there is no text
    from_claims: NotRequired[bool]  # the text is in the claims' input, so new claims are searched for it too
    ignored_columns: list[str]
    agreement: float  # the share of the crowd's answers that the classifier predicts when they are held out
    weight: float  # the coefficient of the classifier's log-odds; 0 if it does not predict the claims
    changed: int  # answers that the features changed, together with any predictions


class ResolveMethodNotes(TypedDict, total=False):
    """Keys that only some methods and options add."""

    exact: bool  # whether the ranks equal those of exact arithmetic
    model: str  # the tag of the model that the method selected
    contested: bool  # whether the claims fit two readings; every summary has it
    alternative: AlternativeNotes
    predictions: PredictionNotes
    features: FeatureNotes
    grades: dict[str, float | None]  # evaluation metrics, which the command line adds for --truth


class TaskNotes(TypedDict):
    """Keys that describe the input."""

    kind: str
    kind_reason: str
    exact_values: bool  # whether values that differ only in spelling are distinct
    known: int  # objects with a known answer
    known_not_found: NotRequired[int]  # known objects that occur in no claim
    slices: NotRequired[int]  # the number of slices that `by` gives
    by: NotRequired[str]  # the column of the claims that `by` names


class ResolveSummary(FitSummary, TaskNotes, ResolveMethodNotes):
    """The type of `Resolution.summary`."""

    claims: int
    sources: int
    objects: int
    differs_from_vote: int  # rows of the answers in which `overruled` is true
