"""Locates the files of a sentence-embedding model, in a directory or on the Hugging Face Hub."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.progress import report_progress
from troth.io.manifest import compute_file_checksum
from troth.truth.features.bert import is_supported_architecture

EXAMPLE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

_ONNX_PATHS = ("onnx/model.onnx", "model.onnx")
_SAFETENSORS_PATH = "model.safetensors"
_TOKENIZER_PATH = "tokenizer.json"
_ARCHITECTURE_PATH = "config.json"
_POOLING_PATH = "1_Pooling/config.json"
_SENTENCE_CONFIG_PATH = "sentence_bert_config.json"
_SETTINGS_PATHS = (_TOKENIZER_PATH, _ARCHITECTURE_PATH, _POOLING_PATH, _SENTENCE_CONFIG_PATH)
_MAX_TOKENS = 512  # of one text; the cost of attention is quadratic in it


class EncoderFiles(NamedTuple):
    """A model on the local disk."""

    name: str  # the model's name on the Hub, or the absolute path of its directory
    revision: str | None  # the commit on the Hub
    directory: Path
    weights_path: Path

    @property
    def tokenizer_path(self) -> Path:
        return self.directory / _TOKENIZER_PATH

    def read_architecture(self) -> dict[str, Any]:
        return _read_settings(self.directory / _ARCHITECTURE_PATH)

    def read_max_token_count(self) -> int:
        """Return the number of tokens after which a text is truncated."""
        trained_length = _read_settings(self.directory / _SENTENCE_CONFIG_PATH).get("max_seq_length")
        position_count = self.read_architecture().get("max_position_embeddings")
        return int(min(filter(None, [trained_length, position_count, _MAX_TOKENS])))

    def read_pooled_tokens(self) -> slice:
        """Return the tokens whose mean state is the embedding: the first, the last, or by default all."""
        settings = _read_settings(self.directory / _POOLING_PATH)
        if settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls":
            return slice(1)
        if settings.get("pooling_mode_lasttoken") or settings.get("pooling_mode") == "lasttoken":
            return slice(-1, None)
        return slice(None)

    def compute_fingerprint(self) -> str:
        """Return a hash of the contents of every file on which the embeddings depend."""
        # A large ONNX model has its weights in further files, such as model.onnx_data.
        paths = sorted(self.weights_path.parent.glob(f"{self.weights_path.name}*"))
        paths += filter(Path.is_file, (self.directory / path for path in _SETTINGS_PATHS))
        return hashlib.sha256("".join(map(compute_file_checksum, paths)).encode()).hexdigest()[:32]


def locate_encoder(name: str, revision: str | None = None) -> EncoderFiles:
    """Return the model in the directory `name`, or else download the Hub's model `name` at `revision`.

    ONNX weights are preferred. Raises InputError if there is no such model, or no weights that can be run.
    """
    directory = Path(name).expanduser()
    is_local = bool(name) and directory.is_dir()
    if is_local:
        name = str(directory.resolve())
    else:
        directory = _download_files(name, revision, [*_SETTINGS_PATHS, *(f"{path}*" for path in _ONNX_PATHS)])
        revision = directory.name
    weights_path = next(filter(Path.is_file, (directory / path for path in _ONNX_PATHS)), None)
    if weights_path is None and is_supported_architecture(_read_settings(directory / _ARCHITECTURE_PATH)):
        if not is_local:
            _download_files(name, revision, [_SAFETENSORS_PATH])
        weights_path = directory / _SAFETENSORS_PATH
    if weights_path is None or not weights_path.is_file() or not (directory / _TOKENIZER_PATH).is_file():
        raise InputError(
            f"The encoder {quote_value(name, 200)} needs {_TOKENIZER_PATH}, and either {_ONNX_PATHS[0]} or a "
            f"BERT model's {_SAFETENSORS_PATH}. Export it to ONNX, or use another, such as "
            f"{mark_option('encoder', EXAMPLE_ENCODER)}."
        )
    return EncoderFiles(name, None if is_local else revision, directory, weights_path)


class _SilentProgressBar(tqdm):
    """Replaces the Hub client's progress bars, because library code does not print."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords | {"disable": True})  # type: ignore[no-untyped-call]


def _download_files(name: str, revision: str | None, patterns: list[str]) -> Path:
    """Download the files that match `patterns` to the Hub client's cache, and return their directory."""
    report_progress("Downloading the encoder")
    try:
        # Only one file is large, so one connection is as fast as several.
        directory = snapshot_download(
            name, revision=revision, allow_patterns=patterns, max_workers=1, tqdm_class=_SilentProgressBar
        )
    except Exception as error:  # those of the Hub client and of its HTTP library share no other base class
        raise InputError(
            f"The encoder {quote_value(name, 200)} is not a directory, and cannot be downloaded from the "
            f"Hugging Face Hub ({type(error).__name__}). Check the name, which has the form "
            f"{EXAMPLE_ENCODER}. Without a network, copy the model's files to a directory and give its path."
        ) from error
    return Path(directory)


def _read_settings(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty one if there is no such file."""
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}
