"""The answers table of the categorical kinds."""

import numpy as np
import polars as pl

from troth.core.executor import SERIAL_EXECUTOR
from troth.io import read_claims
from troth.truth.claims import build_claims
from troth.truth.fit import ClaimFit, FittedAnswers
from troth.truth.kinds.registry import KINDS


def test_a_fitted_answer_need_not_be_a_claimed_value():
    rows = [("ann", "x", "cat"), ("ann", "x", "dog"), ("ann", "x", "cat"), ("bo", "x", "dog")]
    claims = build_claims(read_claims(rows), SERIAL_EXECUTOR)
    fitted_answers = FittedAnswers(pl.Series(["fox"]), probability=np.array([0.6]))
    fit = ClaimFit(np.ones(2), np.ones(2), answers=fitted_answers)
    answers = KINDS["labels"].build_answers(claims, fit, np.ones(2, int))
    assert answers.select("value", "probability", "tied", "overruled").row(0) == ("fox", 0.6, False, True)
