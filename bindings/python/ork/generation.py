"""One answer of a language model, made a token at a time."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from .arrays import as_integer
from .errors import InputError
from .prefill import Prefill
from .text import Detokenizer, Logits, Sampler, Session


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How each token is chosen. By default the best one is taken."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repeat_penalty: float = 1.0
    seed: int | None = None  # By default, a new one for each answer.
    # The first is subtracted from the logit of each token that the answer has used, and the second for each use.
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if as_integer("top_k", self.top_k) < 0:
            raise InputError(f"top_k is {self.top_k}, but cannot be negative")
        self.new_sampler()  # It checks the rest.

    def new_sampler(self) -> Sampler:
        # To libork-text a top_p of 0 means no limit, but the best token alone already has that probability.
        top_k = 1 if self.top_p == 0 else min(self.top_k, 2**31)
        seed = secrets.randbits(32) if self.seed is None else as_integer("seed", self.seed) % 2**32
        return Sampler(temperature=self.temperature, top_k=top_k, top_p=self.top_p, min_p=self.min_p,
                       repeat_penalty=self.repeat_penalty, seed=seed)


class Constraint(Protocol):
    """Limits an answer, as to a grammar."""

    def restrict(self, logits: Logits) -> None:
        """Sets the logit of each token that may not come next to minus infinity."""

    def accept(self, id: int) -> None:
        """Takes note of the token that was chosen."""


class TokenChooser:
    def __init__(self, sampling: Sampling, logit_count: int, constraint: Constraint | None) -> None:
        self._sampler = sampling.new_sampler()
        self._sampling = sampling
        self._constraint = constraint
        for id in sampling.logit_bias:
            if not 0 <= as_integer("a key of logit_bias", id) < logit_count:
                raise InputError(f"logit_bias names the token {id}, but the model has {logit_count}")
        self._offsets = dict(sampling.logit_bias)
        self._used: set[int] = set()

    def choose(self, logits: Logits, history: Sequence[int]) -> int:
        logits[list(self._offsets)] += np.array(list(self._offsets.values()), np.float32)
        if self._constraint:
            self._constraint.restrict(logits)
        id = self._sampler.pick(logits, history)
        if self._constraint:
            self._constraint.accept(id)
        penalty = self._sampling.frequency_penalty + (0 if id in self._used else self._sampling.presence_penalty)
        self._used.add(id)
        if penalty:
            self._offsets[id] = self._offsets.get(id, 0) - penalty
        return id


class StopStrings:
    """Passes text on up to the first of some strings, and holds back an ending that may become one."""

    def __init__(self, strings: Sequence[str]) -> None:
        self._strings = [string for string in strings if string]
        self.held = ""
        self.found: str | None = None

    def feed(self, piece: str) -> str:
        text = self.held + piece
        present = [string for string in self._strings if string in text]
        if present:
            # The one that is complete first, so that it does not matter how the text was cut into pieces.
            self.found = min(present, key=lambda string: (text.index(string) + len(string), -len(string)))
            self.held = ""
            return text[:text.index(self.found)]
        starts = (at for at in range(len(text)) if any(string.startswith(text[at:]) for string in self._strings))
        end = next(starts, len(text))
        self.held = text[end:]
        return text[:end]


class Generation:
    """An iterator of the answer's pieces. Nothing runs until it is iterated, and leaving the loop stops the work.

    Each step makes at most one run of the model, so a piece may be empty, as while a long prompt is read.
    """

    def __init__(self, session: Session, prefill: Prefill, chooser: TokenChooser, detokenizer: Detokenizer,
                 prompt: Sequence[int], ends: Sequence[int], max_tokens: int, stop: Sequence[str]) -> None:
        self.prompt = list(prompt)
        self.ids: list[int] = []  # Of the answer, without the token that ended it.
        self.text = ""
        self.finish: Literal["stop", "length"] | None = None
        self.kept_tokens = 0  # Of the prompt, which were in the KV cache and did not run again.
        self.new_tokens = 0  # With the token that ended the answer.
        self.prefill_seconds = 0.0
        self.decode_seconds = 0.0
        self._session = session
        self._prefill = prefill
        self._chooser = chooser
        self._detokenizer = detokenizer
        self._ends = ends
        self._max_tokens = max_tokens
        self._stop = StopStrings(stop)
        self._run_ends: list[int] | None = None  # Of the prompt's runs that are still to be made.

    def __iter__(self) -> "Generation":
        return self

    def __next__(self) -> str:
        if self.finish:
            raise StopIteration
        started = time.perf_counter()
        is_prefill = self.new_tokens == 0
        piece = "" if is_prefill and self._read_prompt() else self._next_token()
        self.text += piece
        if is_prefill:
            self.prefill_seconds += time.perf_counter() - started
        else:
            self.decode_seconds += time.perf_counter() - started
        return piece

    def read(self) -> str:
        """Runs to the end, and returns the whole answer."""
        for _ in self:
            pass
        return self.text

    def _read_prompt(self) -> bool:
        """Runs the prompt's next chunk. False if none is left."""
        if self._run_ends is None:
            self.kept_tokens = self._prefill.rewind(self.prompt)
            self._run_ends = self._prefill.plan(self.prompt, self.kept_tokens)
        if not self._run_ends:
            return False
        self._prefill.run(self.prompt[:self._run_ends.pop(0)])
        return True

    def _next_token(self) -> str:
        history = self.prompt + self.ids
        id = self._chooser.choose(self._session.run(history), history)
        self.new_tokens += 1
        spelt = b""
        if id in self._ends:
            self.finish = "stop"
        else:
            self.ids.append(id)
            spelt = self._detokenizer.spell(id)
            if len(self.ids) == self._max_tokens:
                self.finish = "length"
        if self.finish:
            spelt += self._detokenizer.end()
        piece = self._stop.feed(spelt.decode())
        if self._stop.found:
            self.finish = "stop"
        return piece + self._stop.held if self.finish else piece
