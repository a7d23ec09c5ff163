"""`troth.simulate`: generates the votes of a simulated community, with their ground truth."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import polars as pl

from troth.base.execution import validate_count
from troth.base.result import Result
from troth.bridging.simulation import Community, CommunitySize, Scenario
from troth.bridging.simulation.scenarios import ALL_SCENARIOS
from troth.bridging.simulation.summary import SimulationSummary
from troth.core.errors import InputError, LimitError
from troth.core.formatting import quote_value

MAX_VOTER_ITEM_PAIRS = 20_000_000  # voters times items; one random number is drawn for each pair


@dataclass(frozen=True, eq=False)
class Simulation(Result):
    """A simulated community.

    Attributes
    ----------
    votes : DataFrame
        The input for `troth.rank`.
    items, voters : DataFrame
        The ground truth, such as each item's `quality`.
    summary : dict
        The scenario and its settings.
    """

    votes: pl.DataFrame
    items: pl.DataFrame
    voters: pl.DataFrame
    summary: SimulationSummary

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {"votes": self.votes, "planted_items": self.items, "planted_voters": self.voters}


def simulate(
    scenario: str,
    seed: int = 0,
    voters: int | None = None,
    items: int | None = None,
    votes_each: int | None = None,
) -> Simulation:
    """Simulate a community whose items have a known quality. `troth simulate` describes the scenarios.

    Parameters
    ----------
    scenario : str
        One of "four-profiles", "four-profiles-80", "two-camps", "two-camps-fierce", "majority-80",
        "majority-90", "majority-80-mild", "majority-80-upvoting", "majority-80-zealots", "expert-forum",
        "expert-forum-taste", "sockpuppets", "sockpuppets-10", "sockpuppets-30", "sockpuppets-40",
        "sockpuppets-45", "sockpuppets-20-mild", "sockpuppets-30-mild", "sockpuppets-40-mild",
        "sockpuppets-45-mild", "sockpuppets-10-on-70", "sockpuppets-20-on-70", "sockpuppets-30-on-70",
        "sockpuppets-10-fierce", "sockpuppets-switch", "partisans-20", "partisans-40", "partisans-20-mixed",
        "brigade", "brigade-script", "brigade-mimic", "brigade-mimic-small", "brigade-mimic-single",
        "two-divides", "two-divides-75", "echo-chambers", "one-camp", "unanimous", "noise", "all-up".
    seed : int
        The random seed. The same seed gives the same votes.
    voters, items, votes_each : int, optional
        The numbers of honest voters, items and votes per voter. Attackers are additional to `voters`.
        Most scenarios default to 1,000, 300 and 40. `voters` times `items` is at most 20 million.

    Returns
    -------
    Simulation
        The votes and the ground truth.

    Examples
    --------
    >>> troth.simulate("sockpuppets-30", voters=70, items=20).summary["attackers"]
    30
    """
    definition = _find_scenario(scenario)
    validate_seed(seed)
    for name, count in {"voters": voters, "items": items, "votes_each": votes_each}.items():
        validate_count(name, count, MAX_VOTER_ITEM_PAIRS)
    voter_count = int(voters or definition.default_size.voter_count)
    item_count = int(items or definition.default_size.item_count)
    votes_per_voter = int(votes_each or definition.default_size.votes_per_voter)
    if voter_count * item_count > MAX_VOTER_ITEM_PAIRS:
        raise LimitError(
            f"voters times items must be at most {MAX_VOTER_ITEM_PAIRS:,}, "
            f"not {voter_count:,} * {item_count:,} = {voter_count * item_count:,}."
        )
    community = definition(seed, CommunitySize(voter_count, item_count, min(votes_per_voter, item_count)))
    summary = SimulationSummary(
        job="simulate",
        scenario=definition.name,
        about=definition.description,
        seed=int(seed),
        votes=len(community.vote_values),
        voters=voter_count,
        attackers=len(community.voter_sides) - voter_count,
        items=item_count,
    )
    return Simulation(community.votes, _build_item_truth(community), _build_voter_truth(community), summary)


def validate_seed(seed: object) -> None:
    """Raise InputError unless `seed` is a non-negative integer that fits in a signed 64-bit integer."""
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise InputError(f"seed must be an integer from 0 to 2**63 - 1, not {seed!r}.")


def _find_scenario(name: str) -> Scenario:
    """Return the scenario with this name or code, ignoring case and treating "_" as "-"."""
    normalized_name = str(name).strip().lower().replace("_", "-")
    for scenario in ALL_SCENARIOS:
        if normalized_name in (scenario.name, scenario.code.replace("_", "-")):
            return scenario
    choices = ", ".join(scenario.name for scenario in ALL_SCENARIOS)
    raise InputError(f"There is no scenario {quote_value(name)}. Choose from: {choices}.")


def _build_item_truth(community: Community) -> pl.DataFrame:
    """Return each item's true quality and polarity, and whether attackers target it."""
    item_indices = np.arange(len(community.quality))
    return pl.DataFrame(
        {
            "item": item_indices,
            "quality": community.quality,
            **{f"polarity_{number}": axis for number, axis in enumerate(community.polarity.T, 1)},
            "target": np.isin(item_indices, community.target_items),
        }
    )


def _build_voter_truth(community: Community) -> pl.DataFrame:
    """Return each account's true camp (null for an attacker), and whether it is an attacker."""
    sides = community.voter_sides
    camps = pl.Series(sides).replace_strict({1: 1, -1: 2, 0: None}, return_dtype=pl.Int64)
    return pl.DataFrame({"voter": np.arange(len(sides)), "camp": camps, "attacker": sides == 0})
