"""Published and verified networks, random networks, and the built-in methods as operators."""

import json
from pathlib import Path
from random import Random

from hypothesis import strategies as st

from tests.support.configured_methods import configure_method, prepare_configured_task
from troth.axioms.audit import audit_claims
from troth.axioms.inputs import AUDITABLE_METHODS, parse_axioms, parse_methods
from troth.axioms.network import deserialize_network, to_unlabeled_network
from troth.axioms.operators import build_method_operator
from troth.axioms.sampling import sample_network

CASES = json.loads((Path(__file__).parent / "axiom_cases.json").read_text(encoding="utf-8"))

RANDOM_NETWORKS = st.integers(0, 10**6).map(lambda seed: sample_network(Random(seed), min_node_count=5))


def to_public_name(name):
    """Convert the name of a method or an axiom in axiom_cases.json to the name that troth uses."""
    return {"u_sums": "unbounded-sums", "poi": "per-object-independence"}.get(name, name.replace("_", "-"))


def build_operator(name, config=None):
    return build_method_operator(configure_method(AUDITABLE_METHODS[to_public_name(name)], config), "open")


def build_vote_rule(transform, trust=0):
    """Return a rule, named `<lambda>`, with constant `trust` and the belief `transform(number of votes)`."""
    return lambda network: (
        dict.fromkeys(network.sources, trust),
        {fact: transform(len(network.sources_of(fact))) for fact in network.facts},
    )


def load_network(name):
    return deserialize_network(CASES["networks"][name])


def load_unlabeled_network(name):
    return to_unlabeled_network(load_network(name))


def audit_with_config(claims, method_name, axiom_name, audit_config, method_config=None):
    """Return the table of `troth.audit(method_name, axiom_name, data=claims)` under these configurations."""
    task = prepare_configured_task(claims, method_name, method_config)
    return audit_claims(parse_methods(method_name), parse_axioms(axiom_name), task, audit_config).axioms


def to_dense_levels(keys):
    """Replace each key by its dense rank from 0, so that two lists are equal if they have the same order."""
    keys = list(keys)
    level_by_key = {key: level for level, key in enumerate(sorted(set(keys)))}
    return [level_by_key[key] for key in keys]
