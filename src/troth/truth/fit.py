"""The input and output types of every method of `resolve`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import polars as pl

from troth.base.method import Fit, Method
from troth.base.model import AlignedModel
from troth.core.arrays import Floats, Ints
from troth.core.convergence import StoppingCriteria
from troth.core.executor import Shards
from troth.truth.claims import Claims
from troth.truth.known_answers import KnownAnswers
from troth.truth.summary import ResolveMethodNotes

if TYPE_CHECKING:
    from troth.truth.diagnostics.krippendorff import MeasurementLevel


class KindTraits(Protocol):
    """The attributes of a `Kind` that a method may read. A kind imports its methods, hence a protocol."""

    @property
    def has_labels(self) -> bool:
        """Whether all objects share one set of values."""

    @property
    def has_open_values(self) -> bool:
        """Whether each object has its own set of values, which are correct or incorrect."""

    @property
    def is_estimate(self) -> bool:
        """Whether answers are computed from the claims, not selected among them."""

    @property
    def measurement_level(self) -> "MeasurementLevel":
        """Whether the values are unordered, ordered, or on an interval scale."""


@dataclass(frozen=True)
class ResolveSettings:
    """What a method receives besides the claims."""

    kind: KindTraits
    stopping: StoppingCriteria = field(default_factory=StoppingCriteria)
    known: KnownAnswers = field(default_factory=KnownAnswers)


class FittedAnswers(NamedTuple):
    """One answer for each object, which may be a value that no source claimed."""

    value: Floats | pl.Series
    low: Floats | None = None  # the lower bound of a 90% interval
    high: Floats | None = None  # its upper bound
    probability: Floats | None = None


@dataclass(frozen=True)
class ClaimFit(Fit):
    """A method's output. The arrays follow the order of the sources and facts in `Claims`."""

    trust: Floats  # (n_sources,)
    belief: Floats  # (n_facts,)
    probability: Floats | None = None  # (n_facts,)
    leading_belief: Floats | None = None  # (n_facts,): under the leading reading, if `belief` mixes two
    answers: FittedAnswers | None = None  # None selects each object's fact with the highest belief
    # Dense ranks from 1, for a method whose exact order is finer than its floating-point scores.
    source_rank: Ints | None = None
    fact_rank: Ints | None = None
    trust_interval: tuple[Floats, Floats] | None = None  # lower and upper bounds, each (n_sources,)
    independence: Floats | None = None  # (n_sources,): the share of weight left after discounting copies
    source_weight: Floats | None = None  # (n_sources,): the weight of one claim; None means the trust
    claim_weight: Shards[Floats] | None = None  # for weights that vary among a source's claims
    source_columns: dict[str, Floats] = field(default_factory=dict)  # further columns of the sources table
    notes: ResolveMethodNotes = field(default_factory=ResolveMethodNotes)


Resolver: TypeAlias = Method[Claims, ResolveSettings, ClaimFit]


def get_source_weights(model: AlignedModel) -> Floats:
    """Return the fitted weight of each source of the new claims, or the mean weight for an unseen source."""
    weights = model.tables["sources"]["weight"].to_numpy()
    return model.take_rows("sources", weights, weights.mean())
