"""An embedding model: from a text to a vector."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ._native import StrPath
from .errors import BlobError, ContextError, InputError
from .model import Model
from .text import Vocabulary, check_id_range


class EmbeddingModel:
    """It works on one text at a time."""

    def __init__(self, blob: StrPath | Model, device: str = "auto") -> None:
        self.model = blob if isinstance(blob, Model) else Model(blob, device)
        output = self.model.outputs.get("embedding")
        if not output or "ids" not in self.model.inputs or len(output.shape) != 2 or output.shape[0] != 1:
            raise BlobError("the blob is no embedding model: it does not turn the input 'ids' into one row of the "
                            "output 'embedding'")
        self.vocabulary = Vocabulary(self.model)
        self.width = int(output.shape[1])
        length = self.model.inputs["ids"].shape[0]
        self._chunk = self.model.dims[length] if isinstance(length, str) else length
        has_cache = self.model.meta("whole_texts") is None
        self.context = int(self.model.meta("context") or self._chunk) if has_cache else self._chunk

    def embed(self, texts: str | Iterable[str]) -> NDArray[np.float32]:
        """A vector for a text, or a matrix with a row for each of several."""
        if isinstance(texts, str):
            return self.embed_ids(self.tokenize(texts))
        return np.array([self.embed(text) for text in texts], np.float32).reshape(-1, self.width)

    def tokenize(self, text: str) -> list[int]:
        return self.vocabulary.tokenize(text, before=True, after=True)

    def check_ids(self, ids: Sequence[int]) -> None:
        """Raises what `embed_ids` would, and runs nothing."""
        if len(ids) == 0:
            raise InputError("the text is empty")
        if len(ids) > self.context:
            raise ContextError(f"the text has {len(ids)} tokens, but the model takes at most {self.context}")
        check_id_range("the text", ids, self.vocabulary.size)

    def embed_ids(self, ids: Sequence[int]) -> NDArray[np.float32]:
        self.check_ids(ids)
        # The chunks of two texts must not mix in the cache.
        with self.model._handle:
            for start in range(0, len(ids), self._chunk):
                chunk = ids[start:start + self._chunk]
                known = {"ids": chunk, "pos": [start], "type_ids": [0] * len(chunk)}
                outputs = self.model.run({name: known[name] for name in known if name in self.model.inputs})
        return np.asarray(outputs["embedding"][0], np.float32)

    def close(self) -> None:
        self.model.close()
