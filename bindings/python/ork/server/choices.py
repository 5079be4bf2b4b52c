"""What chats and completions share: generating each choice, counting tokens, and a response, streamed or whole."""

import json
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..generation import Generation
from .jobs import Reply
from .schemas import GenerationRequest
from .service import Service
from .tool_formats import Call

Json = dict[str, Any]


@dataclass
class Piece:
    """Some or all of one choice."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None


@dataclass(frozen=True)
class Endpoint:
    """How an endpoint words its responses."""

    id_prefix: str
    whole_object: str
    chunk_object: str
    whole_choice: Callable[[Piece], Json]
    chunk_choice: Callable[[Piece], Json]
    opening_choice: Json | None = None  # Streamed before each choice's first piece.


@dataclass(frozen=True)
class Prompt:
    """`start` makes the generation of the Nth choice, and `read` turns each of its steps into a piece."""

    start: Callable[[int], Generation]
    read: Callable[[Generation], Iterator[Piece]]


class Choices:
    def __init__(self, service: Service, request: GenerationRequest, endpoint: Endpoint,
                 prompts: Sequence[Prompt]) -> None:
        self._request = request
        self._endpoint = endpoint
        self._prompts = prompts
        self._heading = {"id": f"{endpoint.id_prefix}-{secrets.token_hex(12)}", "created": int(time.time()),
                         "model": service.name, "system_fingerprint": service.fingerprint}
        self._prompt_tokens = 0
        self._cached_tokens = 0
        self._completion_tokens = 0

    def reply(self) -> Reply:
        # This runs nothing, but raises for a bad prompt, while the response can still have an error's status.
        for prompt in self._prompts:
            prompt.start(0)
        return Reply(self._stream(), is_stream=True) if self._request.stream else Reply(self._whole())

    def _each_choice(self) -> Iterator[Iterator[Piece]]:
        for prompt in self._prompts:
            for number in range(self._request.n):
                generation = prompt.start(number)
                yield prompt.read(generation)
                self._completion_tokens += generation.new_tokens
                if number == 0:
                    self._prompt_tokens += len(generation.prompt)
                    self._cached_tokens += generation.kept_tokens

    def _usage(self) -> Json:
        return {"prompt_tokens": self._prompt_tokens, "completion_tokens": self._completion_tokens,
                "total_tokens": self._prompt_tokens + self._completion_tokens,
                "prompt_tokens_details": {"cached_tokens": self._cached_tokens}}

    def _whole(self) -> Iterator[str]:
        choices = []
        for index, pieces in enumerate(self._each_choice()):
            whole = Piece()
            for piece in pieces:
                whole = Piece(whole.text + piece.text, whole.calls + piece.calls, piece.finish)
                yield ""
            choices.append(_choice(index, self._endpoint.whole_choice(whole), whole.finish))
        yield json.dumps({**self._heading, "object": self._endpoint.whole_object, "choices": choices,
                          "usage": self._usage()})

    def _stream(self) -> Iterator[str]:
        for index, pieces in enumerate(self._each_choice()):
            if self._endpoint.opening_choice:
                yield self._chunk([_choice(index, self._endpoint.opening_choice, None)])
            for piece in pieces:
                if piece == Piece():
                    yield ""
                else:
                    yield self._chunk([_choice(index, self._endpoint.chunk_choice(piece), piece.finish)])
        if self._request.stream_options.include_usage:
            yield self._chunk([], self._usage())

    def _chunk(self, choices: list[Json], usage: Json | None = None) -> str:
        chunk = {**self._heading, "object": self._endpoint.chunk_object, "choices": choices}
        return json.dumps({**chunk, "usage": usage} if self._request.stream_options.include_usage else chunk)


def _choice(index: int, content: Json, finish: str | None) -> Json:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish}
