"""The standard truth discovery methods, each implemented from its paper.

A fit function with tuning parameters takes them as `config`, whose default has the values in use.
"""

from troth.base.method import Method
from troth.truth.fit import Resolver
from troth.truth.methods.baselines.averages import fit_mean, fit_median
from troth.truth.methods.baselines.bwa import fit_bwa
from troth.truth.methods.baselines.crh import fit_crh, score_by_crh
from troth.truth.methods.baselines.dawid_skene import fit_dawid_skene, score_by_dawid_skene
from troth.truth.methods.baselines.fact_finders import fit_average_log, fit_investment, fit_pooled_investment
from troth.truth.methods.baselines.truthfinder import fit_truthfinder
from troth.truth.methods.weighted_vote import score_by_weighted_vote

_CRH = Method("crh", fit_crh, score_by_crh)

CATEGORICAL_METHODS: tuple[Resolver, ...] = (
    Method("average-log", fit_average_log, score_by_weighted_vote),
    Method("investment", fit_investment, score_by_weighted_vote),
    Method("pooled-investment", fit_pooled_investment, score_by_weighted_vote),
    Method("truthfinder", fit_truthfinder, score_by_weighted_vote),
    _CRH,
    Method("dawid-skene", fit_dawid_skene, score_by_dawid_skene),
    Method("bwa", fit_bwa, score_by_weighted_vote),
)
NUMERIC_METHODS: tuple[Resolver, ...] = (
    _CRH,
    Method("mean", fit_mean, fit_mean),
    Method("median", fit_median, fit_median),
)
