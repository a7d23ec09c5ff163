"""The operators of Singleton and Booth's (2022) axiomatic framework, and Refined Voting."""

from troth.base.method import Method
from troth.truth.fit import Resolver
from troth.truth.methods.operators.refined_voting import fit_refined_voting
from troth.truth.methods.operators.sc_voting import fit_sc_voting
from troth.truth.methods.operators.sums import fit_sums, fit_unbounded_sums
from troth.truth.methods.operators.voting import fit_voting
from troth.truth.methods.weighted_vote import score_by_weighted_vote

METHODS: tuple[Resolver, ...] = (
    Method("voting", fit_voting, score_by_weighted_vote, "Every claim counts the same."),
    Method("sc-voting", fit_sc_voting, score_by_weighted_vote),
    Method("refined-voting", fit_refined_voting, score_by_weighted_vote),
    Method("sums", fit_sums, score_by_weighted_vote),
    Method("unbounded-sums", fit_unbounded_sums, score_by_weighted_vote),
)
