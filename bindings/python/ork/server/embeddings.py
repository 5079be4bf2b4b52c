"""/v1/embeddings."""

import base64
import json
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..errors import Error, InputError
from .errors import ApiError, refusal
from .jobs import Reply
from .schemas import EmbeddingRequest, parse
from .service import Service


def prepare_embeddings(service: Service, body: bytes) -> Reply:
    model = service.embedder
    request = parse(EmbeddingRequest, body)
    if request.dimensions and request.dimensions > model.width:
        raise ApiError(400, f"dimensions: the model's vectors have only {model.width}", param="dimensions")
    texts = []
    for index, text in enumerate(request.input):
        try:
            if not text:
                raise InputError("the text is empty")
            texts.append(model.tokenize(text) if isinstance(text, str) else text)
            model.check_ids(texts[-1])
        except InputError as error:
            raise refusal(error, f"input[{index}]") from None
    return Reply(_steps(service, request, texts))


def _steps(service: Service, request: EmbeddingRequest, texts: list[list[int]]) -> Iterator[str]:
    vectors = []
    for ids in texts:
        vectors.append(_shorten(service.embedder.embed_ids(ids), request.dimensions))
        if not np.isfinite(vectors[-1]).all():
            raise Error("the model gave an embedding that is not finite")
        yield ""
    data = [{"object": "embedding", "index": index, "embedding": _encode(vector, request.encoding_format)}
            for index, vector in enumerate(vectors)]
    tokens = sum(map(len, texts))
    yield json.dumps({"object": "list", "model": service.name, "system_fingerprint": service.fingerprint,
                      "data": data, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}})


def _shorten(vector: NDArray[np.float32], dimensions: int | None) -> NDArray[np.float32]:
    """The first elements, scaled to the whole vector's length, so that a unit vector stays one."""
    short = vector[:dimensions]
    length = np.linalg.norm(short)
    return short * np.float32(np.linalg.norm(vector) / length) if length else short


def _encode(vector: NDArray[np.float32], encoding: str) -> object:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode() if encoding == "base64" else vector.tolist()
