import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

import rbfkit

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("rbfkit_embeddings", reason="install the packages in plugins/")

from rbfkit_embeddings import Embeddings, cache, encoder, model  # noqa: E402

WORDS = ["[UNK]", "good", "fine", "great", "bad", "poor", "awful", "red", "green", "blue", "cup", "hat"]
WORD_VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype(np.float32) / 10
WORD_VECTORS[1:7, 0] += [1, 1, 1, -1, -1, -1]  # synonyms are close


def write_model(directory, word_vectors=WORD_VECTORS):
    """Write a tokenizer of whole words, and a model that looks up each token's vector."""
    (directory / "onnx").mkdir(parents=True, exist_ok=True)
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    helper, types = onnx.helper, onnx.TensorProto
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["states"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", types.INT64, ["batch", "tokens"])],
        [helper.make_tensor_value_info("states", types.FLOAT, ["batch", "tokens", 8])],
        [onnx.numpy_helper.from_array(word_vectors, "vectors")],
    )
    proto = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(proto, directory / "onnx" / "model.onnx")
    model.load_sentence_model.cache_clear()


@pytest.fixture
def embeddings(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.CACHE_VARIABLE, str(tmp_path / "cache"))
    write_model(tmp_path / "model")
    return Embeddings(model=str(tmp_path / "model"))


@pytest.fixture
def computed_strings(monkeypatch):
    """The strings that reach the model."""
    strings, compute = [], model.SentenceModel.compute_embeddings
    monkeypatch.setattr(
        model.SentenceModel, "compute_embeddings", lambda self, s: strings.extend(s) or compute(self, s)
    )
    return strings


def embed(component, *strings):
    return component.embed(np.array(strings, object))


def make_reviews(positive_word, negative_word):
    y, rng = np.arange(60) % 2, np.random.default_rng(0)
    words = zip(np.where(y, positive_word, negative_word), *rng.choice(WORDS[7:], (2, 60)), strict=True)
    return pd.DataFrame({"review": list(map(" ".join, words))}), y


def test_component_satisfies_contract(embeddings):
    rbfkit.testing.check_component(embeddings)


def test_embedding_is_normalized_mean_of_truncated_tokens(embeddings):
    means = [WORD_VECTORS[[1, 7, 10, 11]].mean(axis=0), WORD_VECTORS[4], WORD_VECTORS[0]]
    actual = embed(embeddings.replace(max_tokens=4), "good red cup hat awful", "bad", "unknown")
    np.testing.assert_allclose(actual, means / np.linalg.norm(means, axis=1, keepdims=True), atol=1e-6)


def test_scores_match_scikit_learn(embeddings):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(50, 8)), rng.uniform(0.5, 1.5, 50)
    Y = X[:, :2] + rng.normal(size=(50, 2)) * [0.2, 3]
    Y -= np.average(Y, axis=0, weights=weights)
    expected = RidgeCV(encoder.PENALTIES, alpha_per_target=True).fit(X, Y, weights).coef_.T
    np.testing.assert_allclose(embeddings.fit_targets(X, Y, weights, {})["coefficients"], expected)


def test_saved_model_generalizes_to_unseen_synonyms(embeddings, tmp_path):
    spec = {"hidden_nodes": 4, "encoders": {"review": embeddings.replace(n_components=0).to_dict()}}
    rbfkit.RBFClassifier(spec, random_state=0).fit(*make_reviews("good", "bad")).save(tmp_path / "model.rbf")
    assert rbfkit.load(tmp_path / "model.rbf").score(*make_reviews("great", "awful")) > 0.95


def test_changed_model_files_are_rejected(embeddings, tmp_path):
    X, y = make_reviews("good", "bad")
    classifier = rbfkit.RBFClassifier({"hidden_nodes": 4, "encoders": {"review": embeddings}}).fit(X, y)
    write_model(tmp_path / "model", -WORD_VECTORS)
    with pytest.raises(rbfkit.RbfkitError, match="changed after training"):
        classifier.predict(X)


def test_missing_model_file_is_named(tmp_path):
    spec = {"encoders": {"review": Embeddings(model=str(tmp_path))}}
    with pytest.raises(rbfkit.RbfkitError, match=r"has no tokenizer\.json"):
        rbfkit.RBFClassifier(spec).fit(*make_reviews("good", "bad"))


def test_cache_computes_each_string_once_per_model(embeddings, computed_strings, tmp_path):
    first = embed(embeddings, "good", "bad")
    assert np.array_equal(embed(embeddings, "bad", "red", "good")[[2, 0]], first)
    assert computed_strings == ["bad", "good", "red"]
    write_model(tmp_path / "model", -WORD_VECTORS)
    assert np.array_equal(embed(embeddings, "good", "bad"), -first)


def test_concurrent_processes_divide_the_strings(embeddings, computed_strings):
    code = """
import sys
from rbfkit_embeddings import cache, model
sentences, computed = model.load_sentence_model(sys.argv[1], 128), []
compute = sentences.compute_embeddings
sentences.compute_embeddings = lambda strings: computed.extend(strings) or compute(strings)
print("ready", flush=True)
input()
assert cache.embed_with_cache(sentences, [f"good {index}" for index in range(2000)]).shape == (2000, 8)
print(len(computed))
"""
    command, pipes = (
        [sys.executable, "-c", code, embeddings.model],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    processes = [subprocess.Popen(command, text=True, **pipes) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sum(int(process.communicate()[0]) for process in processes) == 2000
    embed(embeddings, "good 0", "good 1999")
    assert not computed_strings


def test_corrupt_cache_warns_and_is_bypassed(embeddings, tmp_path):
    expected = embed(embeddings, "good")
    next(tmp_path.glob("cache/*/embeddings.sqlite")).write_text("not a database" * 100)
    with pytest.warns(rbfkit.RbfkitWarning, match="cache .* is unusable"):
        assert np.array_equal(embed(embeddings, "good"), expected)


def test_progress_bar_is_shown_on_a_terminal(embeddings, monkeypatch, capsys):
    monkeypatch.setattr(cache, "PROGRESS_DELAY_SECONDS", 0)
    embed(embeddings, "good")
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    embed(embeddings, "bad")
    assert "Embedding" in capsys.readouterr().err
