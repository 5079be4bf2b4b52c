"""A language model: from messages or a text to an answer."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from ._native import StrPath
from .arrays import as_integer
from .errors import ContextError, InputError, TemplateError
from .generation import Constraint, Generation, Sampling, TokenChooser
from .model import Model
from .prefill import Prefill
from .template import ChatTemplate, Message
from .text import Detokenizer, Session, Vocabulary, check_id_range


class LanguageModel:
    """It has one KV cache, so it works on one answer at a time. What two prompts share at their start runs once.

    With `repeatable`, an answer does not depend on what ran before it, but a little more runs again.
    `chat_template` is Jinja source that replaces the model's own.
    """

    def __init__(self, blob: StrPath | Model, device: str = "auto", *, repeatable: bool = False,
                 chat_template: str | None = None) -> None:
        if chat_template is not None and not chat_template.strip():
            raise TemplateError("the chat template that was given is empty")
        self.model = blob if isinstance(blob, Model) else Model(blob, device)
        self.session = Session(self.model)
        self.vocabulary = Vocabulary(self.model)
        self.context = self.session.context
        self.ends = sorted({*self.vocabulary.ends, *self.session.ends})
        self._template_source = chat_template or self.vocabulary.chat_template
        self._prefill = Prefill(self.session, self.vocabulary.controls, repeatable)

    @functools.cached_property
    def template(self) -> ChatTemplate:
        if not self._template_source:
            raise TemplateError("the model has no chat template, so it can only continue a text; "
                                "use its instruction-tuned version, or give a template")
        ids = {"bos_token": self.vocabulary.bos, "eos_token": self.vocabulary.eos}
        names = {variable: self.vocabulary.name(id) for variable, id in ids.items() if id >= 0}
        return ChatTemplate(self._template_source, self.vocabulary.controls.values(), names)

    def chat(self, messages: Sequence[Message], *, max_tokens: int | None = None, stop: str | Sequence[str] = (),
             sampling: Sampling = Sampling(), tools: Sequence[Mapping[str, Any]] | None = None,
             variables: Mapping[str, Any] = {}) -> Generation:
        """The assistant's answer to messages such as {"role": "user", "content": "Hello"}."""
        prompt = self.vocabulary.tokenize_chat(self.template.render(messages, tools, variables))
        return self.generate(prompt, max_tokens=max_tokens, stop=stop, sampling=sampling, continues=False)

    def complete(self, text: str, *, max_tokens: int | None = None, stop: str | Sequence[str] = (),
                 sampling: Sampling = Sampling()) -> Generation:
        """Continues a text as it stands. The names of special tokens in it are those tokens."""
        return self.generate(self.text_prompt(text), max_tokens=max_tokens, stop=stop, sampling=sampling)

    def text_prompt(self, text: str) -> list[int]:
        ids = self.vocabulary.tokenize(text, special=True, before=True)
        return ids or ([self.vocabulary.bos] if self.vocabulary.bos >= 0 else [])

    def generate(self, prompt: Sequence[int], *, max_tokens: int | None = None, stop: str | Sequence[str] = (),
                 sampling: Sampling = Sampling(), constraint: Constraint | None = None, continues: bool = True,
                 special: bool = False) -> Generation:
        """Continues a list of ids. With `special`, the text shows special tokens by name. Without `continues`, it
        is a new text, and loses the space that SentencePiece puts before a first word."""
        prompt = [as_integer("each id of the prompt", id) for id in prompt]
        if not prompt:
            raise InputError("the prompt is empty")
        if len(prompt) >= self.context:
            raise ContextError(f"the prompt has {len(prompt)} tokens, which leaves no room for an answer in the "
                               f"model's context of {self.context}")
        check_id_range("the prompt", prompt, self.session.logit_count)
        room = self.context - len(prompt)
        max_tokens = room if max_tokens is None else min(as_integer("max_tokens", max_tokens), room)
        if max_tokens < 1:
            raise InputError(f"max_tokens is {max_tokens}, but must be at least 1")
        return Generation(self.session, self._prefill, TokenChooser(sampling, self.session.logit_count, constraint),
                          Detokenizer(self.vocabulary, special=special, continues=continues), prompt, self.ends,
                          max_tokens, [stop] if isinstance(stop, str) else stop)

    def close(self) -> None:
        self.session.close()
        self.model.close()
