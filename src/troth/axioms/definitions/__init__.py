"""The registry of the axioms of Singleton and Booth (2022)."""

from troth.axioms.definitions.base import Axiom, Conjunction
from troth.axioms.definitions.coherence import Coherence
from troth.axioms.definitions.extremes import ExtremeFactAxiom
from troth.axioms.definitions.independence import (
    ComponentIndependence,
    PerObjectIndependence,
    StrongIndependence,
)
from troth.axioms.definitions.monotonicity import Monotonicity
from troth.axioms.definitions.symmetry import Symmetry

SYMMETRY = Symmetry("symmetry", "Renaming sources, facts and objects renames the result and nothing more.")
_COHERENCE_PARTS = (
    Coherence(
        "source-coherence", "A source with less believable facts than another ranks below it.", "sources"
    ),
    Coherence("fact-coherence", "A fact with less trustworthy sources than another ranks below it.", "facts"),
)
_INDEPENDENCE_PARTS = (
    ComponentIndependence(
        "source-independence",
        "The order of connected sources ignores what they are not connected to.",
        "sources",
    ),
    ComponentIndependence(
        "fact-independence", "The order of connected facts ignores what they are not connected to.", "facts"
    ),
)
_AXIOMS_IN_TABLE_ORDER: tuple[Axiom | Conjunction, ...] = (
    Conjunction(
        "coherence", "Better facts make a better source, and better sources a better fact.", _COHERENCE_PARTS
    ),
    *_COHERENCE_PARTS,
    SYMMETRY,
    ExtremeFactAxiom("unanimity", "Nothing ranks above a fact that every source claims.", is_unanimity=True),
    ExtremeFactAxiom("groundedness", "Nothing ranks below a fact that no source claims.", is_unanimity=False),
    Monotonicity(
        "monotonicity", "A fact that gains a claim ends above all that were not above it.", is_strict=True
    ),
    Monotonicity("weak-monotonicity", "A fact that gains a claim is overtaken by no other.", is_strict=False),
    PerObjectIndependence(
        "per-object-independence",
        "The order of an object's facts depends only on the claims about that object.",
    ),
    StrongIndependence("strong-independence", "The order of two facts depends only on who claims those two."),
    Conjunction(
        "independence", "The order within a connected component ignores the rest.", _INDEPENDENCE_PARTS
    ),
    *_INDEPENDENCE_PARTS,
)
AXIOMS = {axiom.name: axiom for axiom in _AXIOMS_IN_TABLE_ORDER}
