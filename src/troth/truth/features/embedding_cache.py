"""A cache of embeddings on disk, so that a later run encodes only the texts that are new.

It is one SQLite file for each model, keyed by the SHA-256 of the text. It holds no text.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from troth.core.arrays import Floats

CACHE_DIRECTORY_VARIABLE = "TROTH_CACHE"  # an empty value disables the cache


class EmbeddingCache(NamedTuple):
    """One model's embeddings. A failure to read or write is ignored, since they can be computed again."""

    connection: sqlite3.Connection | None

    def get_embedding(self, text: str) -> Floats | None:
        """Return the stored embedding of `text`, or None."""
        if self.connection is not None:
            with suppress(sqlite3.Error):
                query = "SELECT vector FROM embeddings WHERE text_hash = ?"
                if row := self.connection.execute(query, [_hash_text(text)]).fetchone():
                    return np.frombuffer(row[0], "<f4")
        return None

    def add_embeddings(self, texts: Sequence[str], embeddings: Floats) -> None:
        """Store and commit `embeddings` (n_texts, n_dimensions), so that an interrupted run can resume."""
        if self.connection is not None:
            rows = zip(map(_hash_text, texts), map(np.ndarray.tobytes, embeddings.astype("<f4")), strict=True)
            with suppress(sqlite3.Error), self.connection:
                self.connection.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", rows)


@contextmanager
def open_embedding_cache(model_fingerprint: str) -> Iterator[EmbeddingCache]:
    """Yield the cache of the model with `model_fingerprint`. It is empty if it is disabled or unavailable."""
    try:
        connection = _connect_to_cache(model_fingerprint)
    except (OSError, RuntimeError, sqlite3.Error):  # RuntimeError: the user has no home directory
        connection = None
    if connection is None:
        yield EmbeddingCache(None)
    else:
        with closing(connection):
            yield EmbeddingCache(connection)


def _connect_to_cache(model_fingerprint: str) -> sqlite3.Connection | None:
    default_root = f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/troth"
    root = os.environ.get(CACHE_DIRECTORY_VARIABLE, default_root)
    if not root:
        return None
    directory = Path(root).expanduser() / "embeddings"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # embeddings reveal much of their texts
    connection = sqlite3.connect(directory / f"{model_fingerprint}.sqlite")
    try:
        connection.execute("CREATE TABLE IF NOT EXISTS embeddings (text_hash BLOB PRIMARY KEY, vector BLOB)")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
