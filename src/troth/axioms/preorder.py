"""Total preorders: rankings with ties."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any


@dataclass(frozen=True, eq=False)
class Preorder:
    """A total preorder, as tiers of tied names from lowest to highest. It prints like `s < u = v < t`.

    Equality ignores the order of the names within a tier.
    """

    tiers: tuple[tuple[Hashable, ...], ...]

    @classmethod
    def from_scores(cls, scores: Mapping[Any, Any]) -> "Preorder":
        """Order the keys of `scores` by their values. Equal values form one tier."""
        sorted_names = sorted(scores, key=scores.__getitem__)
        return cls(tuple(tuple(tier) for _, tier in groupby(sorted_names, scores.__getitem__)))

    @property
    def levels(self) -> dict[Hashable, int]:
        """The index of each name's tier. The lowest tier is 0."""
        return {name: level for level, tier in enumerate(self.tiers) for name in tier}

    @property
    def ranks(self) -> dict[Hashable, int]:
        """The dense rank of each name. The highest tier is 1."""
        return {name: len(self.tiers) - level for name, level in self.levels.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Preorder) and self.levels == other.levels

    def __hash__(self) -> int:
        return hash(frozenset(self.levels.items()))

    def __str__(self) -> str:
        return " < ".join(" = ".join(map(str, tier)) for tier in self.tiers)
