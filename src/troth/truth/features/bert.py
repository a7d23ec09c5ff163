"""The forward pass of BERT (Devlin, Chang, Lee and Toutanova, 2019) in NumPy, for models without ONNX files.

sentence-transformers saves only safetensors weights, and exporting them to ONNX needs PyTorch.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.special import ndtr, softmax

from troth.core.arrays import Floats, Ints


def is_supported_architecture(architecture: Mapping[str, Any]) -> bool:
    """Return whether `BertNetwork` implements `architecture`, which is the content of `config.json`."""
    return (
        architecture.get("model_type") == "bert"
        and architecture.get("hidden_act", "gelu") == "gelu"
        and architecture.get("position_embedding_type", "absolute") == "absolute"
    )


class BertNetwork:
    """A BERT encoder with its weights, under the parameter names of the transformers library."""

    def __init__(self, weights_path: Path, architecture: Mapping[str, Any]) -> None:
        self._weights: dict[str, Floats] = {
            name.removeprefix("bert."): array.astype(np.float32, copy=False)
            for name, array in load_file(weights_path).items()
        }
        self._layer_count: int = architecture["num_hidden_layers"]
        self._head_count: int = architecture["num_attention_heads"]
        self._epsilon: float = architecture.get("layer_norm_eps", 1e-12)

    def compute_token_states(self, token_ids: Ints) -> Floats:
        """Map unpadded `token_ids` (n_texts, n_tokens) to states (n_texts, n_tokens, hidden_size)."""
        text_count, token_count = token_ids.shape
        states = (
            self._weights["embeddings.word_embeddings.weight"][token_ids]
            + self._weights["embeddings.position_embeddings.weight"][:token_count]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        states = self._normalize_layer("embeddings", states.reshape(token_ids.size, -1))
        for layer in (f"encoder.layer.{index}" for index in range(self._layer_count)):
            context = self._compute_attention(f"{layer}.attention.self", states, text_count)
            states += self._apply_linear(f"{layer}.attention.output.dense", context)
            states = self._normalize_layer(f"{layer}.attention.output", states)
            hidden = self._apply_linear(f"{layer}.intermediate.dense", states)
            hidden *= ndtr(hidden)  # GELU
            states += self._apply_linear(f"{layer}.output.dense", hidden)
            states = self._normalize_layer(f"{layer}.output", states)
        return states.reshape(text_count, token_count, -1)

    def _compute_attention(self, module: str, states: Floats, text_count: int) -> Floats:
        """Return multi-head self-attention. It and `states` have shape (n_texts * n_tokens, hidden_size)."""
        head_size = states.shape[1] // self._head_count
        queries, keys, values = (
            self._apply_linear(f"{module}.{name}", states)
            .reshape(text_count, -1, self._head_count, head_size)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        attention = softmax(queries @ keys.swapaxes(2, 3) * head_size**-0.5, axis=-1)
        context: Floats = (attention @ values).swapaxes(1, 2).reshape(states.shape)
        return context

    def _apply_linear(self, module: str, inputs: Floats) -> Floats:
        outputs: Floats = inputs @ self._weights[f"{module}.weight"].T
        outputs += self._weights[f"{module}.bias"]
        return outputs

    def _normalize_layer(self, module: str, states: Floats) -> Floats:
        normalized: Floats = states - states.mean(axis=1, keepdims=True)
        normalized /= np.sqrt((normalized * normalized).mean(axis=1, keepdims=True) + self._epsilon)
        normalized *= self._weights[f"{module}.LayerNorm.weight"]
        normalized += self._weights[f"{module}.LayerNorm.bias"]
        return normalized
