"""A chat that remembers its turns, and runs only what is new in each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .generation import Generation, Sampling
from .language import LanguageModel
from .template import Message

# Old turns are forgotten when less than the first share of the context is free, until the second is. The gap is wide,
# since all that remains must run again.
LEAST_FREE = 1 / 8
FREE_AFTER_FORGETTING = 1 / 2


@dataclass(frozen=True)
class _Turn:
    question: str
    prompt: str
    answer: Generation


class Conversation:
    """An answer that was stopped is remembered as far as it got. One that never began is dropped with its question."""

    def __init__(self, model: LanguageModel, system: str | None = None, *, variables: Mapping[str, Any] = {}) -> None:
        self.model = model
        self.system = system
        self.variables = variables  # For the chat template.
        self.forgotten_turns = 0  # To make room in the context.
        self._turns: list[_Turn] = []

    @property
    def messages(self) -> list[Message]:
        return self._messages(self._answered())

    def say(self, text: str, *, max_tokens: int | None = None, sampling: Sampling = Sampling()) -> Generation:
        """The answer to the user's next message. If this raises, the conversation is as it was."""
        turns = self._answered()
        pieces = self._render(turns, text)
        ids = self._continue_ids(turns, pieces) or self.model.vocabulary.tokenize_chat(pieces)
        forgotten = 0
        if len(ids) > self.model.context * (1 - LEAST_FREE):
            while forgotten < len(turns) and len(ids) > self.model.context * (1 - FREE_AFTER_FORGETTING):
                forgotten += 1
                pieces = self._render(turns[forgotten:], text)
                ids = self.model.vocabulary.tokenize_chat(pieces)
        answer = self.model.generate(ids, max_tokens=max_tokens, sampling=sampling, continues=False)
        self._turns = [*turns[forgotten:], _Turn(text, "".join(pieces), answer)]
        self.forgotten_turns += forgotten
        return answer

    def clear(self) -> None:
        self._turns = []

    def _answered(self) -> list[_Turn]:
        return [turn for turn in self._turns if turn.answer.new_tokens]

    def _messages(self, turns: list[_Turn]) -> list[Message]:
        messages: list[Message] = [{"role": "system", "content": self.system}] if self.system else []
        for turn in turns:
            messages += [{"role": "user", "content": turn.question}, {"role": "assistant", "content": turn.answer.text}]
        return messages

    def _render(self, turns: list[_Turn], text: str) -> list[str]:
        messages = [*self._messages(turns), {"role": "user", "content": text}]
        return self.model.template.render(messages, variables=self.variables)

    def _continue_ids(self, turns: list[_Turn], pieces: list[str]) -> list[int] | None:
        """The last turn's very ids, and then the new ones, if the prompt goes on from that turn.

        A model may spell its answer with other tokens than the tokenizer would, and those are what the cache holds.
        """
        if not turns:
            return None
        last = turns[-1]
        rest = last.prompt + last.answer.text
        for index, piece in enumerate(pieces):
            if not rest.startswith(piece):
                return None
            rest = rest[len(piece):]
            if not rest:
                new_ids = self.model.vocabulary.tokenize_chat(["", *pieces[index + 1:]])
                return last.answer.prompt + last.answer.ids + new_ids
        return None
