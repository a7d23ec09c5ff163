"""`troth.load`: the registry of the jobs whose results can be loaded."""

from typing import Any

from troth.base.fitted_result import FittedResult, load_result
from troth.bridging.result import Ranking
from troth.io.writer import StrPath
from troth.pairwise.result import Leaderboard
from troth.truth.result import Resolution

RESULT_CLASSES: dict[str, type[FittedResult]] = {
    "rank": Ranking,
    "resolve": Resolution,
    "leaderboard": Leaderboard,
}


def load(folder: StrPath) -> Any:
    """Read a result that `save` or `--out` wrote, with this or any earlier version of troth.

    Parameters
    ----------
    folder : path
        The result's directory.

    Returns
    -------
    Ranking, Resolution or Leaderboard
        The result, with the same tables and methods as when it was saved.

    Examples
    --------
    >>> folder = troth.rank("demo/votes.csv").save("town")
    >>> len(troth.load(folder).items)
    24
    """
    return load_result(folder, RESULT_CLASSES)
