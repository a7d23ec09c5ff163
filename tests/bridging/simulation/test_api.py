"""`troth.simulate`."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from troth.bridging.simulation.scenarios import ALL_SCENARIOS


@pytest.mark.parametrize("scenario", ALL_SCENARIOS, ids=lambda scenario: scenario.name)
@pytest.mark.parametrize("size", [(60, 30, 10), (1, 1, 1), (3, 7, 40)])
def test_every_scenario_is_deterministic_and_well_formed_at_any_size(scenario, size):
    simulation = troth.simulate(scenario.name, 1, *size)
    assert_frame_equal(simulation.votes, troth.simulate(scenario.code, 1, *size).votes)
    assert not simulation.votes.select("voter", "item").is_duplicated().any()
    assert set(simulation.votes["vote"]) <= {-1, 1}
    assert set(simulation.votes["voter"]) <= set(simulation.voters["voter"])
    assert set(simulation.votes["item"]) <= set(simulation.items["item"])
    assert (~simulation.voters["attacker"]).sum() == size[0]


def test_attack_preserves_honest_votes_and_adds_the_stated_share_of_attackers():
    baseline = troth.simulate("two-camps", 4)
    attacked = troth.simulate("sockpuppets-30", 4)
    assert_frame_equal(baseline.votes, attacked.votes.filter(pl.col("voter") < 1000))
    assert attacked.voters["attacker"].mean() == pytest.approx(0.3, abs=0.001)
    assert not baseline.votes.equals(troth.simulate("two-camps", 5).votes)


def test_brigade_votes_up_low_quality_items():
    simulation = troth.simulate("brigade")
    targets = simulation.items.filter("target")
    assert len(targets) == 5
    assert targets["quality"].max() < np.quantile(simulation.items["quality"], 0.2)
    attacker_votes = simulation.votes.filter(pl.col("voter") >= 1000)
    assert set(attacker_votes["item"]) == set(targets["item"])
    assert set(attacker_votes["vote"]) == {1}
    assert len(attacker_votes) == 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nothing",), "expert-forum"),
        (("noise", -1), "seed"),
        (("noise", 0, 0), "voters"),
        (("noise", 0, 10**6, 10**6), "at most"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(troth.InputError, match=message):
        troth.simulate(*arguments)
