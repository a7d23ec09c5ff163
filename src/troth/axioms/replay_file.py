"""Replay files: JSON files with one or two networks on which to check a method again."""

import json
import re
from pathlib import Path
from typing import Any

from troth.axioms.network import Network, deserialize_network, serialize_network
from troth.core.errors import InputError, LimitError, mark_option

MAX_REPLAY_NODES = 40  # sources, facts and objects together; a replay checks every case of each network
MAX_REPLAY_BYTES = 4 * 2**20  # far more than a network of that size needs


def build_replay_path(method_name: str, axiom_name: str) -> str:
    """Return the path of a counterexample's replay file, relative to the output directory."""
    # The name of a user's rule can be a long path, with any characters.
    stem = re.sub(r"[^\w-]+", "-", method_name).strip("-")[-60:]
    return f"counterexamples/{stem}.{axiom_name}.json"


def read_replay_file(path: Path) -> tuple[dict[str, Any], list[Network]]:
    """Return the file's JSON object and its networks, which have the same nodes in the same order."""
    document = _read_json(path)
    network_documents = document.get("networks", [document]) if isinstance(document, dict) else None
    if not isinstance(network_documents, list) or len(network_documents) not in (1, 2):
        raise InputError(f"{path} must hold a network, or `networks`, a list of one or two networks.")
    first = deserialize_network(network_documents[0])
    node_names = _get_names_by_type(first)
    node_count = sum(map(len, node_names.values()))
    if node_count > MAX_REPLAY_NODES:
        raise LimitError(
            f"A replayed network may have {MAX_REPLAY_NODES} sources, facts and objects in total, but "
            f"{path} has {node_count:,}. For real claims, use {mark_option('data')}."
        )
    if len(network_documents) == 1:
        return document, [first]
    second = deserialize_network(network_documents[1])
    if any(set(names) != set(node_names[key]) for key, names in _get_names_by_type(second).items()):
        raise InputError(f"The networks in {path} must have the same sources, facts and objects.")
    return document, [first, deserialize_network(serialize_network(second) | node_names)]


def _read_json(path: Path) -> Any:
    """Parse the file. Raise InputError if it is unreadable or invalid, and LimitError if it is too large."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_REPLAY_BYTES + 1)
        if len(content) > MAX_REPLAY_BYTES:
            raise LimitError(
                f"{path} exceeds the limit of {MAX_REPLAY_BYTES // 2**20} MiB for a replay file."
            )
        return json.loads(content)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        raise InputError(
            f"{path} is not JSON. Replay files are in the `counterexamples` directory of a saved audit."
        ) from None


def _get_names_by_type(network: Network) -> dict[str, tuple[Any, ...]]:
    return {"sources": network.sources, "facts": network.facts, "objects": network.objects}
