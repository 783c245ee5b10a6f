"""A sentence transformer in ONNX form, with mean pooling (Reimers and Gurevych, 2019)."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

import rbfkit

TOKENIZER_FILE, MODEL_FILE = "tokenizer.json", "onnx/model.onnx"
BATCH_TOKENS = 1024


class SentenceModel:
    def __init__(self, tokenizer_path: Path, model_path: Path, max_tokens: int) -> None:
        self._model_path = model_path
        tokenizer = Tokenizer.from_file(str(tokenizer_path))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=max_tokens)
        self._tokenizer = tokenizer.compile()
        digest = hashlib.sha256(str(max_tokens).encode())
        for path in tokenizer_path, model_path:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.digest = digest.hexdigest()[:32]  # of everything that determines an embedding

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        thread_count = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(thread_count) if thread_count.isdecimal() else 0  # 0: all cores
        return onnxruntime.InferenceSession(self._model_path, options, providers=["CPUExecutionProvider"])

    def compute_embeddings(self, strings: Sequence[str]) -> list[rbfkit.Array]:
        """Return each string's float32 unit vector. A batch has one token count, so it needs no padding."""
        token_ids = [self._tokenizer.encode(string).ids or [0] for string in strings]
        lengths = np.array([len(ids) for ids in token_ids])
        embeddings: dict[int, rbfkit.Array] = {}
        for length in np.unique(lengths):
            indices, batch_size = np.flatnonzero(lengths == length), max(1, BATCH_TOKENS // length)
            for batch in np.split(indices, range(batch_size, len(indices), batch_size)):
                vectors = self._run_batch(np.array([token_ids[index] for index in batch], np.int64))
                embeddings.update(zip(batch.tolist(), vectors, strict=True))
        return [embeddings[index] for index in range(len(strings))]

    def _run_batch(self, ids: rbfkit.Array) -> rbfkit.Array:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(
            None, {spec.name: inputs[spec.name] for spec in self._session.get_inputs()}
        )[0]
        vectors = states.mean(axis=1) if states.ndim == 3 else states  # some models include the pooling
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), np.float32)


@lru_cache(maxsize=2)
def load_sentence_model(source: str, max_tokens: int) -> SentenceModel:
    """Return the model in the directory or Hugging Face repository `source`."""
    return SentenceModel(_find_file(source, TOKENIZER_FILE), _find_file(source, MODEL_FILE), max_tokens)


def _find_file(source: str, name: str) -> Path:
    directory = Path(source).expanduser()
    if directory.is_dir() or directory.is_absolute() or source.startswith("."):
        for path in directory / name, directory / Path(name).name:
            if path.is_file():
                return path
        raise FileNotFoundError(f"the model directory {source!r} has no {name}")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(source, name)  # so that only the first use needs a connection
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, name))
    except Exception as error:  # the hub's client raises several unrelated types
        message = f"{source!r} is no directory, and its {name} could not be downloaded from Hugging Face"
        raise FileNotFoundError(f"{message} ({type(error).__name__}). Set `model` to a directory") from error
