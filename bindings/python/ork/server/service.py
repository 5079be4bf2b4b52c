"""The model that is served, and what is worked out about it once."""

import functools
import time
from collections.abc import Mapping
from typing import Any

from .. import __version__
from ..embedding import EmbeddingModel
from ..language import LanguageModel
from ..model import Model
from .errors import ApiError
from .grammar import Grammars
from .prompt import Prompter


class Service:
    def __init__(self, model: Model, name: str, *, keep_answers: bool = False, chat_template: str | None = None,
                 variables: Mapping[str, Any] = {}) -> None:
        self.name = name
        self.created = int(time.time())
        self.device = "simulator" if model.device == "sim" else model.device
        self.fingerprint = f"ork-{__version__}-{self.device}"
        self._variables = variables
        self._language: LanguageModel | None = None
        self._embedder: EmbeddingModel | None = None
        embeds = "embedding" in model.outputs
        generates = "logits" in model.outputs and model.meta("whole_texts") is None
        if generates or not embeds:  # This also says what is wrong with a blob that does neither.
            self._language = LanguageModel(model, repeatable=not keep_answers, chat_template=chat_template)
            if chat_template:
                self._language.template  # A faulty one is better refused now than at each request.
        if embeds:
            # A clone has its own KV cache, so an embedding does not overwrite a chat's prefix.
            self._embedder = EmbeddingModel(model.clone() if generates else model)

    @property
    def language(self) -> LanguageModel:
        if not self._language:
            raise ApiError(400, f"'{self.name}' is an embedding model, so use /v1/embeddings", param="model")
        return self._language

    @property
    def embedder(self) -> EmbeddingModel:
        if not self._embedder:
            raise ApiError(400, f"'{self.name}' is a language model, and gives no embeddings", param="model")
        return self._embedder

    @functools.cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.language.template, self._variables)

    @functools.cached_property
    def grammars(self) -> Grammars:
        return Grammars(self.language.vocabulary, self.language.ends)

    def describe(self) -> dict[str, Any]:
        return {"id": self.name, "object": "model", "created": self.created, "owned_by": "ork",
                "max_model_len": (self._language or self.embedder).context}
