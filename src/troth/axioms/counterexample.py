"""A violation of an axiom with named nodes, as text, as table rows and as the content of a replay file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from troth.axioms.definitions.base import Axiom, Violation
from troth.axioms.network import (
    Name,
    Network,
    build_ranking,
    format_network,
    serialize_network,
    to_named_network,
    to_unlabeled_network,
)
from troth.axioms.preorder import Preorder
from troth.axioms.unlabeled_network import NetworkSize, Side


@dataclass(frozen=True)
class RankedNetwork:
    """A network with the rankings that the audited method gave it."""

    network: Network
    source_ranking: Preorder
    fact_ranking: Preorder
    pair: tuple[Name, Name]  # the two sources or facts that are in the wrong order


@dataclass(frozen=True)
class Counterexample:
    """One or two networks on which `method` violates `axiom`. `str` gives their claims and rankings."""

    method: str
    axiom: str
    explanation: str
    side: Side  # whether the misordered pair is of sources or of facts
    networks: tuple[RankedNetwork, ...]

    @property
    def size(self) -> NetworkSize:
        """The numbers of sources, facts and objects, which are the same in both networks."""
        return to_unlabeled_network(self.networks[0].network).size

    def __str__(self) -> str:
        lines = [f"{self.method} breaks {self.axiom}. {self.explanation}"]
        for number, ranked in enumerate(self.networks, 1):
            prefix = f"{number}. " if len(self.networks) > 1 else ""
            lines.append(f"  {prefix}{format_network(ranked.network)}")
            lines.append(f"  {' ' * len(prefix)}gives  {ranked.source_ranking}  and  {ranked.fact_ranking}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object for a replay file."""
        captions = ("First network", "Second network") if len(self.networks) > 1 else ("Network",)
        networks = [
            {
                "caption": caption,
                **serialize_network(ranked.network),
                "pair": list(ranked.pair),
                "source_ranking": str(ranked.source_ranking),
                "fact_ranking": str(ranked.fact_ranking),
            }
            for caption, ranked in zip(captions, self.networks, strict=True)
        ]
        return {
            "method": self.method,
            "axiom": self.axiom,
            "explanation": self.explanation,
            "side": self.side,
            "pair": networks[0]["pair"],
            "networks": networks,
        }

    def iter_rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield a row for each claim, unclaimed fact and idle source, with None for what does not apply.

        The columns are method, axiom, network number, source, object, fact, source rank and fact rank.
        """
        for number, ranked in enumerate(self.networks, 1):
            network = ranked.network
            source_ranks = ranked.source_ranking.ranks
            fact_ranks = ranked.fact_ranking.ranks
            unclaimed_rows = [(None, object_name, fact) for object_name, fact in network.unclaimed_facts]
            idle_rows = [(source, None, None) for source in network.idle_sources]
            for source, object_name, fact in (*network.claims, *unclaimed_rows, *idle_rows):
                ranks = (source_ranks.get(source), fact_ranks.get(fact))
                yield self.method, self.axiom, number, source, object_name, fact, *ranks


def build_counterexample(
    method_name: str, axiom: Axiom, violation: Violation, name_template: Network | None
) -> Counterexample:
    """Name the nodes of `violation` as in `name_template`, or else with letters, and explain it."""
    networks = [to_named_network(network, name_template) for network in violation.case.networks]
    ranked_networks = tuple(
        RankedNetwork(
            network,
            build_ranking(network, output, "sources"),
            build_ranking(network, output, "facts"),
            violation.get_pair_names(networks, network_index),
        )
        for network_index, (network, output) in enumerate(zip(networks, violation.outputs, strict=True))
    )
    explanation = axiom.explain_violation(violation, networks)
    return Counterexample(method_name, axiom.name, explanation, violation.case.side, ranked_networks)
