"""What to believe and whom to trust, from a table of who said what about what."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from troth.core.errors import ClusterError, InputError, LimitError, OutputError, TrothError

if TYPE_CHECKING:
    from troth.axioms.audit import audit
    from troth.axioms.prove import prove
    from troth.bridging.api import rank
    from troth.bridging.result import Ranking
    from troth.bridging.simulation.api import simulate
    from troth.bridging.stress import stress
    from troth.comparison.api import compare
    from troth.loading import load
    from troth.pairwise.api import leaderboard
    from troth.pairwise.result import Leaderboard
    from troth.truth.api import resolve
    from troth.truth.result import Resolution

__version__ = "0.3.0"

__all__ = [
    "ClusterError",
    "InputError",
    "Leaderboard",
    "LimitError",
    "OutputError",
    "Ranking",
    "Resolution",
    "TrothError",
    "audit",
    "compare",
    "leaderboard",
    "load",
    "prove",
    "rank",
    "resolve",
    "simulate",
    "stress",
]

# Imported lazily, so that the command line starts without NumPy or Polars.
_MODULE_BY_NAME = {
    "audit": "axioms.audit",
    "compare": "comparison.api",
    "leaderboard": "pairwise.api",
    "Leaderboard": "pairwise.result",
    "load": "loading",
    "prove": "axioms.prove",
    "rank": "bridging.api",
    "Ranking": "bridging.result",
    "Resolution": "truth.result",
    "resolve": "truth.api",
    "simulate": "bridging.simulation.api",
    "stress": "bridging.stress",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'troth' has no attribute {name!r}")
        return getattr(import_module(f"troth.{_MODULE_BY_NAME[name]}"), name)
