"""`auto`, the default method of `resolve`. docs/auto.md states its models.

Reading order
-------------
- `config`: every setting.
- `model_selection` and `numbers`: which of the three models is fitted.
- `labels`: confusion matrices, for labels and ratings. It uses `confusion_model`, `confusion_em`,
  `overdispersion`, `calibration`, `label_correction`, `label_shift` and `selection_bias`.
- `open_values`: one accuracy per source. It uses `accuracy_em`, `similarity` and `open_value_calibration`.
- `weighted_mean`: one precision per source, for estimated numbers. It uses `precision_model`,
  `robust_scale`, `numeric_dependence`, `numeric_correction` and `numeric_trust`.
- `readings`: the search for a second fixed point of any of the models. It uses `disputes`, and either
  `categorical_readings` or `numeric_readings`.
- `dependence`, `source_pairs`, `trust` and `schedule`: the parts that the models share.

Terms
-----
- A *claim* is the value that one source gives for one object.
- A *fact* is a distinct (object, value) pair, so one fact has the claims of all sources that agree on it.
- A *shard* holds the claims on a range of objects. A function that takes a shard runs once per shard, and
  n_objects, n_facts and n_claims in its shapes are that shard's counts. n_sources and n_labels are global.
- A claim's *discount* is a factor in (0, 1] on its weight, which is below 1 if its source depends on other
  sources of the same object. `discounts=None` means that every factor is 1.
- A *known answer* is a true value that the user supplied.
- To *fit* is to estimate a model's parameters. To *score* is to answer new objects with fixed parameters.
"""

from functools import partial

from troth.base.method import Method
from troth.truth.fit import Resolver
from troth.truth.methods.auto.config import AutoConfig
from troth.truth.methods.auto.model_selection import fit_categorical, score_categorical
from troth.truth.methods.auto.numbers import fit_numbers, score_numbers

_DESCRIPTION = "Learns how far to trust each source from how it agrees with the others."


def build_categorical_method(config: AutoConfig) -> Resolver:
    """Return `auto` for labels, ratings and open values, with `config` bound to fitting and scoring."""
    return Method(
        "auto",
        partial(fit_categorical, config=config),
        partial(score_categorical, config=config),
        _DESCRIPTION,
    )


def build_numeric_method(config: AutoConfig) -> Resolver:
    """Return `auto` for numbers, with `config` bound to fitting and scoring."""
    return Method(
        "auto", partial(fit_numbers, config=config), partial(score_numbers, config=config), _DESCRIPTION
    )


CATEGORICAL_METHOD = build_categorical_method(AutoConfig())
NUMERIC_METHOD = build_numeric_method(AutoConfig())
