"""The encoder: ridge predictions from sentence embeddings, and their leading principal components."""

from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field

import rbfkit

if TYPE_CHECKING:
    from rbfkit_embeddings.model import SentenceModel

PENALTIES = 2.0 ** np.arange(-5, 11)
MIN_COMPONENT_VARIANCE = 1e-8  # the embeddings have unit norm


class Embeddings(rbfkit.ColumnEncoder):
    """A ridge score and principal components of a pretrained model's sentence embeddings. Try it when
    there are too few rows to learn a vocabulary."""

    name = "embeddings"

    model: Annotated[str, Field(min_length=1)] = "Xenova/all-MiniLM-L6-v2"
    """A directory or a Hugging Face repository, with `tokenizer.json` and `onnx/model.onnx`."""
    max_tokens: Annotated[int, Field(ge=4, le=512)] = 128
    """A longer string is truncated to this many tokens."""
    n_components: Annotated[int, Field(ge=0), rbfkit.Search(choose=(0, 8, 16, 32))] = 16
    """The number of principal components beside the ridge scores."""

    def shared(self) -> Self:
        return self.replace(n_components=0)

    def embed(self, strings: rbfkit.Array) -> rbfkit.Array:
        from rbfkit_embeddings.cache import embed_with_cache

        return embed_with_cache(self._load_model(), strings.tolist())

    def fit(self, X: rbfkit.Array, rng: Generator) -> rbfkit.Arrays:
        mean = X.mean(axis=0, dtype=float)
        centered = X - mean
        variances, directions = np.linalg.eigh(centered.T @ centered / len(X))
        count = min(self.n_components, np.count_nonzero(variances > MIN_COMPONENT_VARIANCE))
        digest = np.array(self._load_model().digest)
        return {"mean": mean, "directions": directions[:, ::-1][:, :count], "model_digest": digest}

    def fit_targets(
        self, X: rbfkit.Array, Y: rbfkit.Array, weights: rbfkit.Array, fitted: rbfkit.Arrays
    ) -> rbfkit.Arrays:
        """Fit a ridge regression to each target, with the penalty that minimizes its leave-one-out error."""
        mean, roots = np.average(X, axis=0, weights=weights), np.sqrt(weights)[:, None]
        X, Y = roots * (X - mean), roots * Y
        eigenvalues, eigenvectors = np.linalg.eigh(X.T @ X)
        rotated = X @ eigenvectors
        inverses = 1 / (eigenvalues.clip(0)[:, None] + PENALTIES)  # (dimensions, penalties)
        leverages = np.square(rotated) @ inverses + (weights / weights.sum())[:, None]
        coefficients = []
        for y in Y.T:
            solutions = inverses * (y @ rotated)[:, None]
            errors = (y[:, None] - rotated @ solutions) / (1 - leverages).clip(1e-6)
            coefficients.append(eigenvectors @ solutions[:, np.square(errors).sum(axis=0).argmin()])
        return {"coefficients": np.column_stack(coefficients), "ridge_mean": mean}

    def transform(self, X: rbfkit.Array, fitted: rbfkit.Arrays) -> rbfkit.Arrays:
        if fitted["model_digest"] != self._load_model().digest:
            raise ValueError(f"the files of {self.model!r} changed after training. Restore them, or refit")
        scores = (X - fitted["ridge_mean"]) @ fitted["coefficients"]
        features = {f"embedding score {number}": score for number, score in enumerate(scores.T, 1)}
        if fitted["directions"].size:
            features["embedding component"] = (X - fitted["mean"]) @ fitted["directions"]
        return features

    def _load_model(self) -> SentenceModel:
        # Every rbfkit command imports this module, so ONNX Runtime is imported only on use.
        from rbfkit_embeddings.model import load_sentence_model

        return load_sentence_model(self.model, self.max_tokens)
