"""Text columns as sentence embeddings from a pretrained model."""

import rbfkit
from rbfkit_embeddings.encoder import Embeddings

__all__ = ["Embeddings"]


@rbfkit.hookimpl
def rbfkit_encoders() -> list[type[rbfkit.ColumnEncoder]]:
    return [Embeddings]
