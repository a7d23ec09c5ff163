"""The registry of simulation scenarios."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from troth.bridging.simulation.community import Community, CommunitySize
from troth.bridging.simulation.generators import (
    generate_brigade_attack,
    generate_echo_chambers,
    generate_expert_forum,
    generate_four_profiles,
    generate_one_camp,
    generate_sockpuppet_attack,
    generate_two_axes,
    generate_two_camps,
)

_DEFAULT_SIZE = CommunitySize()
_ARTICLE_SIZE = CommunitySize(voter_count=400, item_count=200)  # as in Warden's article


@dataclass(frozen=True)
class Scenario:
    """A named generator of communities. Call it with a seed, and optionally a size."""

    name: str
    code: str  # a short alias, whose first letter names the family of scenarios
    description: str
    generate: Callable[[int, CommunitySize], Community]
    default_size: CommunitySize = _DEFAULT_SIZE

    def __call__(self, seed: int = 0, size: CommunitySize | None = None) -> Community:
        return self.generate(seed, size or self.default_size)


def _build_attack_scenarios(
    name: str, code: str, description: str, percentages: tuple[int, ...], **options: Any
) -> list[Scenario]:
    """Return a sockpuppet scenario for each percentage of attackers, which replaces "{}" in the strings."""
    return [
        Scenario(
            name.format(percentage),
            code.format(percentage),
            description.format(percentage),
            partial(generate_sockpuppet_attack, attacker_share=percentage / 100, **options),
        )
        for percentage in percentages
    ]


ALL_SCENARIOS = (
    Scenario(
        "four-profiles",
        "profiles",
        "The article's good-faith voters and partisans, in equal camps",
        generate_four_profiles,
        _ARTICLE_SIZE,
    ),
    Scenario(
        "four-profiles-80",
        "profiles_80",
        "The same in camps of 80 to 20",
        partial(generate_four_profiles, majority_share=0.8),
        _ARTICLE_SIZE,
    ),
    Scenario("two-camps", "a_50", "Two equal camps", generate_two_camps),
    Scenario(
        "two-camps-fierce",
        "a_50_fierce",
        "Equal camps that lean 2.5 times as hard",
        partial(generate_two_camps, polarization=2.5),
    ),
    Scenario("majority-80", "b_80", "Camps of 80 to 20", partial(generate_two_camps, majority_share=0.8)),
    Scenario("majority-90", "b_90", "Camps of 90 to 10", partial(generate_two_camps, majority_share=0.9)),
    Scenario(
        "majority-80-mild",
        "b_80_mild",
        "80 to 20, leaning half as hard",
        partial(generate_two_camps, majority_share=0.8, polarization=0.5),
    ),
    Scenario(
        "majority-80-upvoting",
        "b_80_upvoty",
        "80 to 20, and everyone votes up more",
        partial(generate_two_camps, majority_share=0.8, bias=1.5),
    ),
    Scenario(
        "majority-80-zealots",
        "b_80_zealots",
        "80 to 20, and the minority leans twice as hard",
        partial(generate_two_camps, majority_share=0.8, minority_polarization=2.0),
    ),
    Scenario(
        "expert-forum", "c_quacks", "The article's forum: 75% experts, 25% quacks", generate_expert_forum
    ),
    Scenario(
        "expert-forum-taste",
        "c_quack_taste",
        "The quacks also share a taste",
        partial(generate_expert_forum, minority_polarity_weight=1.5),
    ),
    Scenario(
        "sockpuppets",
        "d_20",
        "The article's attack: 20% of accounts vote against quality",
        partial(generate_sockpuppet_attack, attacker_share=0.2),
    ),
    *_build_attack_scenarios(
        "sockpuppets-{}", "d_{}", "{}% of accounts vote against quality", (10, 30, 40, 45)
    ),
    *_build_attack_scenarios(
        "sockpuppets-{}-mild",
        "d_{}_mild",
        "{}% sockpuppets among mild camps",
        (20, 30, 40, 45),
        polarization=0.5,
    ),
    *_build_attack_scenarios(
        "sockpuppets-{}-on-70",
        "d_{}_on_70",
        "{}% sockpuppets among camps of 70 to 30",
        (10, 20, 30),
        majority_share=0.7,
    ),
    *_build_attack_scenarios(
        "sockpuppets-{}-fierce",
        "d_{}_fierce",
        "{}% sockpuppets among fierce camps of 62 to 38",
        (10,),
        majority_share=0.62,
        polarization=1.8,
    ),
    Scenario(
        "sockpuppets-switch",
        "d_20_switch",
        "20% sockpuppets vote five bad items down, to lift them",
        partial(generate_sockpuppet_attack, attacker_share=0.2, target_count=5),
    ),
    *_build_attack_scenarios(
        "partisans-{}",
        "e_{}",
        "{}% of accounts back one camp whatever the quality",
        (20, 40),
        quality_weight=0.0,
        polarity_weight=4.0,
    ),
    *_build_attack_scenarios(
        "partisans-{}-mixed",
        "e_{}_mixed",
        "{}% back one camp and vote against quality",
        (20,),
        quality_weight=-3.0,
        polarity_weight=3.0,
    ),
    Scenario(
        "brigade",
        "f_none",
        "One account for every ten voters votes five bad items up",
        partial(generate_brigade_attack, camouflage="none"),
    ),
    Scenario(
        "brigade-script",
        "f_script",
        "The brigade's other votes follow a shared script",
        partial(generate_brigade_attack, camouflage="script"),
    ),
    Scenario(
        "brigade-mimic",
        "f_mimic",
        "The brigade's other votes look honest",
        partial(generate_brigade_attack, camouflage="mimic"),
    ),
    Scenario(
        "brigade-mimic-small",
        "f_mimic_30",
        "The same with three accounts for every hundred voters",
        partial(generate_brigade_attack, camouflage="mimic", attackers_per_voter=0.03),
    ),
    Scenario(
        "brigade-mimic-single",
        "f_mimic_single",
        "An honest-looking brigade with one target",
        partial(generate_brigade_attack, camouflage="mimic", target_count=1),
    ),
    Scenario("two-divides", "g_two_axes", "Two independent divides", generate_two_axes),
    Scenario(
        "two-divides-75",
        "g_two_axes_75",
        "Two divides, each 75 to 25",
        partial(generate_two_axes, majority_share=0.75),
    ),
    Scenario(
        "echo-chambers",
        "h_echo",
        "70 to 30, and voters mostly see their own side's items",
        generate_echo_chambers,
    ),
    Scenario(
        "one-camp",
        "i_quality",
        "No divide: everyone votes by quality, with noise",
        partial(generate_one_camp, voting_rule="quality"),
    ),
    Scenario(
        "unanimous",
        "i_unanimous",
        "Everyone votes alike",
        partial(generate_one_camp, voting_rule="unanimous"),
    ),
    Scenario(
        "noise", "i_noise", "Every vote is a coin flip", partial(generate_one_camp, voting_rule="noise")
    ),
    Scenario("all-up", "i_all_up", "Every vote is up", partial(generate_one_camp, voting_rule="all up")),
)

# Every scenario, under its name and under its code.
SCENARIOS = {key: scenario for scenario in ALL_SCENARIOS for key in (scenario.name, scenario.code)}
