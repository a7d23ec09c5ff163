"""Runs a method of `rank` or `leaderboard` with a configuration other than its default.

Each function registers the configured method for one call, so that every argument of the public function
works. The result's `score` and `apply` use the default configuration.
"""

from unittest.mock import patch

import troth
from troth.bridging.methods import registry as ranking_registry
from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.pipeline import build_bridge_method
from troth.bridging.methods.intercept.config import InterceptConfig
from troth.bridging.methods.intercept.pipeline import build_intercept_method
from troth.pairwise.methods import registry as pairwise_registry
from troth.pairwise.methods.auto import build_judge_model_method

_RANKING_METHOD_BUILDERS = {BridgeConfig: build_bridge_method, InterceptConfig: build_intercept_method}


def rank_with_config(votes, config, **options):
    """Return the result of `troth.rank` by the method that `config` configures."""
    method = _RANKING_METHOD_BUILDERS[type(config)](config)
    with patch.dict(ranking_registry.METHODS, {method.name: method}):
        return troth.rank(votes, method.name, **options)


def fit_leaderboard_with_config(comparisons, config):
    """Return the result of `troth.leaderboard` by `auto`, given a `JudgeModelConfig`."""
    method = build_judge_model_method(config)
    with patch.dict(pairwise_registry.METHODS, {method.name: method}):
        return troth.leaderboard(comparisons, method.name)
