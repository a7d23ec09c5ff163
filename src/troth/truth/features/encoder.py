"""Computes sentence embeddings with a pretrained model. This module needs the extra `troth[features]`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from troth.core.arrays import Floats, Ints, iter_slices
from troth.core.errors import InputError, TrothError
from troth.core.executor import ThreadExecutor, iter_batches
from troth.core.formatting import escape_control_characters, quote_value
from troth.core.progress import report_progress
from troth.truth.features.bert import BertNetwork
from troth.truth.features.embedding_cache import open_embedding_cache
from troth.truth.features.encoder_files import locate_encoder

_BATCH_TOKENS = 1024  # in one forward pass; enough for fast matrix products, and little memory
_CHUNK_TEXTS = 20_000  # tokenized and grouped by length at a time
_BATCHES_PER_COMMIT = 16  # for each thread; an interrupted run loses at most these


class OnnxNetwork:
    """A transformer in ONNX format, whose first output is the state of each token."""

    def __init__(self, path: Path) -> None:
        import onnxruntime  # slow to import

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the executor runs batches in parallel
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def compute_token_states(self, token_ids: Ints) -> Floats:
        """Map unpadded `token_ids` (n_texts, n_tokens) to states (n_texts, n_tokens, hidden_size)."""
        zeros = np.zeros_like(token_ids)
        arrays = {
            "input_ids": token_ids,
            "attention_mask": zeros + 1,
            "token_type_ids": zeros,
            "position_ids": zeros + np.arange(token_ids.shape[1]),
        }
        inputs = {node.name: arrays[node.name] for node in self._session.get_inputs()}
        states: Floats = self._session.run(None, inputs)[0]
        if states.shape[:-1] != token_ids.shape:
            raise ValueError(f"its output has shape {states.shape}, and is not a state for each token")
        return states


class SentenceEncoder:
    """A sentence-embedding model. Its weights are loaded only if a text is not in the cache."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self._name = name
        with self._convert_errors():
            self.files = locate_encoder(name, revision)
            self.fingerprint = self.files.compute_fingerprint()

    def encode_texts(self, texts: pl.Series, executor: ThreadExecutor) -> Floats:
        """Return the embeddings (n_texts, n_dimensions), of unit length. Each text is encoded once."""
        distinct_texts = texts.unique().sort().to_list()
        with open_embedding_cache(self.fingerprint) as cache, self._convert_errors():
            embeddings = {
                text: embedding
                for text in distinct_texts
                if (embedding := cache.get_embedding(text)) is not None
            }
            new_texts = [text for text in distinct_texts if text not in embeddings]
            for batch_texts, batch_embeddings in self._iter_embeddings(new_texts, executor):
                cache.add_embeddings(batch_texts, batch_embeddings)
                embeddings.update(zip(batch_texts, batch_embeddings, strict=True))
                report_progress("Encoding texts", len(embeddings), len(distinct_texts))
        return np.stack([embeddings[text] for text in texts])

    def _iter_embeddings(
        self, texts: list[str], executor: ThreadExecutor
    ) -> Iterator[tuple[list[str], Floats]]:
        """Yield groups of `texts`, in any order, with their embeddings."""
        for chunk in iter_batches(texts, _CHUNK_TEXTS):
            network = self._network
            batches = list(self._iter_token_batches(chunk))
            pooled_tokens = self.files.read_pooled_tokens()
            for group in iter_batches(batches, _BATCHES_PER_COMMIT * executor.worker_count):
                calls = [(network, token_ids, pooled_tokens) for _, token_ids in group]
                yield (
                    [text for batch_texts, _ in group for text in batch_texts],
                    np.concatenate(executor.submit_calls(_compute_embeddings, calls)),
                )

    def _iter_token_batches(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Ints]]:
        """Yield texts with the same number of tokens, which need no padding, and their token ids."""
        truncation = Truncation(self.files.read_max_token_count())
        encodings = self._tokenizer.encode_batch(texts, padding=None, truncation=truncation)
        pairs = sorted(zip(texts, encodings, strict=True), key=lambda pair: len(pair[1]))
        for token_count, group in groupby(pairs, key=lambda pair: len(pair[1])):
            group_pairs = list(group)
            for rows in iter_slices(len(group_pairs), _BATCH_TOKENS // token_count + 1):
                token_ids = np.array([encoding.ids for _, encoding in group_pairs[rows]], np.int64)
                yield [text for text, _ in group_pairs[rows]], token_ids

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        return Tokenizer.from_file(self.files.tokenizer_path).compile()

    @cached_property
    def _network(self) -> OnnxNetwork | BertNetwork:
        path = self.files.weights_path
        if path.suffix == ".onnx":
            return OnnxNetwork(path)
        return BertNetwork(path, self.files.read_architecture())

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        """Raise InputError for a damaged or unsupported model. Its libraries' errors share no base class."""
        try:
            yield
        except (TrothError, MemoryError):
            raise
        except Exception as error:
            reason = escape_control_characters(f"{type(error).__name__}: {error}"[:300])
            raise InputError(
                f"The encoder {quote_value(self._name, 200)} cannot be run ({reason})."
            ) from error


def _compute_embeddings(network: OnnxNetwork | BertNetwork, token_ids: Ints, pooled_tokens: slice) -> Floats:
    """Return the mean state of `pooled_tokens`, scaled to unit length, of shape (n_texts, n_dimensions)."""
    embeddings: Floats = network.compute_token_states(token_ids)[:, pooled_tokens].mean(1, dtype=np.float32)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    return embeddings
