"""The tuning parameters of `intercept`."""

from dataclasses import dataclass, field

from troth.bridging.methods.cold_start import ColdStartConfig
from troth.bridging.methods.community_notes.config import CommunityNotesConfig


@dataclass(frozen=True)
class InterceptConfig:
    """The penalties and the solver's settings. Pass an instance to `build_intercept_method`."""

    # Coefficient of the mean squared intercepts in the loss. This is X's value.
    intercept_penalty: float = 0.15
    # Coefficient of the mean squared factors in the loss. This is X's value.
    factor_penalty: float = 0.03

    # Sweeps, unless the user gives `max_iter`. It only bounds a fit that does not converge.
    max_iter: int = 1000
    # Largest change in an item parameter at which the fit stops, unless the user gives `tol`.
    tol: float = 1e-4
    # Sweeps before any acceleration starts. Most fits converge within them.
    warmup_sweep_count: int = 15
    # Fraction of the last step that is extrapolated. Sparse or noisy votes converge slowly without it.
    momentum: float = 0.8

    # Items. In a larger network some sparse neighbourhood is always moving between local optima, so the fit
    # also stops once the typical change is negligible.
    large_item_count: int = 50_000
    # Standard errors. The root mean square change in the items that is negligible at the default `tol`.
    negligible_change: float = 0.04

    # Sweeps between local refinements. In a sparse network, a few neighbourhoods converge long after the
    # rest, and sweeping them alone is cheaper.
    local_refinement_interval: int = 5
    # Steps from an unconverged item to its voters' other items, which define its neighbourhood.
    local_hop_count: int = 3
    # Share of all votes. A larger neighbourhood is not refined, because that would save little time.
    max_local_vote_share: float = 0.1
    # Sweeps in one local refinement. At the largest neighbourhood they cost as much as five full sweeps.
    local_sweep_count: int = 50

    cold_start: ColdStartConfig = field(default_factory=ColdStartConfig)
    community_notes: CommunityNotesConfig = field(default_factory=CommunityNotesConfig)
