"""Seeded simulations of communities with known item quality, and of attacks on them."""

from troth.bridging.simulation.community import Community, CommunitySize
from troth.bridging.simulation.scenarios import SCENARIOS, Scenario

__all__ = ["SCENARIOS", "Community", "CommunitySize", "Scenario"]
