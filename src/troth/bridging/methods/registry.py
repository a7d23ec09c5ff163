"""Every ranking method by name, with its default configuration."""

from troth.bridging.fit import RankingMethod
from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.pipeline import build_bridge_method
from troth.bridging.methods.community_notes.pipeline import build_community_notes_method
from troth.bridging.methods.entropy import EntropyConfig, build_entropy_method
from troth.bridging.methods.intercept.config import InterceptConfig
from troth.bridging.methods.intercept.pipeline import build_intercept_method
from troth.bridging.methods.mean import fit_mean_vote, score_by_mean_vote

_BRIDGE = build_bridge_method(BridgeConfig())

METHODS = {
    method.name: method
    for method in (
        _BRIDGE,
        build_community_notes_method(InterceptConfig(), _BRIDGE),
        build_entropy_method(EntropyConfig()),
        build_intercept_method(InterceptConfig()),
        RankingMethod("mean", fit_mean_vote, score_by_mean_vote),
    )
}
DEFAULT_METHOD = "bridge"
# The methods that `stress` and `simulate` run by default: those that need nothing but votes.
GENERAL_METHODS = [name for name, method in METHODS.items() if not method.reads_rating_details]
