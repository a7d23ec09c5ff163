"""Sentence embeddings from a real model, which the Hub client downloads on the first run."""

import shutil
import sys

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.features import simulate_texts
from tests.support.predictions import CLAIMS
from troth.core.executor import SERIAL_EXECUTOR
from troth.core.progress import use_progress_listener
from troth.truth.features import encoder as encoder_module
from troth.truth.features import encoder_files
from troth.truth.features.vectorizers import load_encoder

MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL_NAME = "Xenova/all-MiniLM-L6-v2"  # the same weights
TEXTS = pl.Series(["A cat sat on the mat.", "A kitten lay on the rug.", "Taxes rose", "long " * 200])


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """The model with only its safetensors weights, as sentence-transformers saves it."""
    patterns = ["*.json", "model.safetensors"]
    snapshot = encoder_files._download_files(MODEL_NAME, None, patterns)
    directory = tmp_path_factory.mktemp("model")
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (directory / name).symlink_to((snapshot / name).resolve())
    return directory


def test_numpy_and_onnx_give_the_same_meaningful_embeddings(model_directory):
    encoders = [load_encoder(str(model_directory)), load_encoder(ONNX_MODEL_NAME)]
    assert [encoder.files.weights_path.suffix for encoder in encoders] == [".safetensors", ".onnx"]
    embeddings, onnx_embeddings = (encoder.encode_texts(TEXTS, SERIAL_EXECUTOR) for encoder in encoders)
    np.testing.assert_allclose(embeddings, onnx_embeddings, atol=1e-4)
    assert embeddings[0] @ embeddings[1] > 0.5 > 0.2 > embeddings[0] @ embeddings[2]


def test_a_saved_result_answers_texts_with_words_that_it_never_saw(tmp_path):
    is_selected = pl.col("object") < 120
    claims = CLAIMS.filter(is_selected).join(simulate_texts().cast({"object": pl.Int64}), "object")
    result = troth.load(troth.resolve(claims, encoder=MODEL_NAME).save(tmp_path / "out"))
    assert result.summary["features"]["text"] == MODEL_NAME
    texts = {"a": "football penalty", "b": "baking pastry", "c": "astronomy stars", "d": "credit debt"}
    assert result.answer(features=texts)["value"].to_list() == ["v0", "v1", "v2", "v3"]


@pytest.mark.parametrize(("cache_name", "expected_count"), [("cache", 3), ("", 4), ("file", 4)])
def test_each_text_is_encoded_once(model_directory, cache_name, expected_count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TROTH_CACHE", cache_name)
    (tmp_path / "file").touch()  # not a directory, so the cache is unavailable
    batch_sizes = []
    compute_embeddings = encoder_module._compute_embeddings

    def record_batch(network, token_ids, pooled_tokens):
        batch_sizes.append(len(token_ids))
        return compute_embeddings(network, token_ids, pooled_tokens)

    monkeypatch.setattr(encoder_module, "_compute_embeddings", record_batch)
    encoder = load_encoder(str(model_directory))
    progress = []
    with use_progress_listener(lambda *event: progress.append(event)):
        first = encoder.encode_texts(pl.Series(["a", "b", "a"]), SERIAL_EXECUTOR)
    second = encoder.encode_texts(pl.Series(["c", "a"]), SERIAL_EXECUTOR)
    assert sum(batch_sizes) == expected_count
    assert progress[-1] == ("Encoding texts", 2, 2)
    np.testing.assert_allclose(second[1], first[2], atol=1e-6)


def test_a_changed_or_damaged_model_is_reported(model_directory, tmp_path):
    directory = shutil.copytree(model_directory, tmp_path / "model", symlinks=True)
    claims = [("ann", "a", "cat"), ("ann", "b", "dog")]
    result = troth.resolve(claims, features={"a": "meow", "b": "woof"}, encoder=directory)
    (directory / "model.safetensors").unlink()
    with pytest.raises(troth.InputError, match=r"needs tokenizer\.json, and either onnx/model\.onnx"):
        result.answer(features={"c": "purr"})
    (directory / "model.safetensors").write_text("damaged")
    with pytest.raises(troth.InputError, match="have changed since the fit"):
        result.answer(features={"c": "purr"})
    with pytest.raises(troth.InputError, match="cannot be run"):
        troth.resolve(claims, features={"a": "meow"}, encoder=directory)


def test_a_missing_model_is_reported(monkeypatch):
    def fail_to_download(*args, **keywords):
        raise OSError

    monkeypatch.setattr(encoder_files, "snapshot_download", fail_to_download)
    with pytest.raises(troth.InputError, match="'no/model' is not a directory, and cannot be downloaded"):
        troth.resolve([("ann", "a", "cat")], features={"a": "meow"}, encoder="no/model")


def test_a_missing_extra_is_reported_and_ngrams_need_none(monkeypatch):
    monkeypatch.delitem(sys.modules, encoder_module.__name__)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    claims = [("ann", "a", "cat")]
    with pytest.raises(troth.InputError, match=r"module tokenizers\. Install .* troth\[features\]"):
        troth.resolve(claims, features={"a": "meow"}, encoder=MODEL_NAME)
    assert troth.resolve(claims, features={"a": "meow"}).summary["features"]["text"] == "n-grams"
