"""Chat templates: rendered as `transformers` renders them, but so that a user's text stays text.

A control token's name counts as that token only if the template wrote all of it. So no message can forge one, however
the template cuts, joins or quotes the message.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2

from .errors import TemplateError
from .sandbox import SandboxedTemplate
from .traced import own, shadow_of

Message = Mapping[str, Any]

# These count as the template's own text, since some templates write '<|' + message.role + '|>'.
ROLES = ("system", "developer", "user", "assistant", "tool", "ipython", "function", "observation")
# Clients and templates differ in what they call an assistant's reasoning.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


def _prepared(message: Message) -> Message:
    """As in `transformers`, a key whose value is None is left out, and reasoning gets both of its usual keys."""
    if not isinstance(message, Mapping):
        raise TemplateError(f"a message must be a dict with a role and a content, not a {type(message).__name__}")
    prepared = {key: value for key, value in message.items() if value is not None}
    if prepared.get("role") in ROLES:
        prepared["role"] = own(prepared["role"])
    for key in REASONING_KEYS:
        if key in prepared:
            return {"thinking": prepared[key], **prepared, "reasoning_content": prepared[key]}
    return prepared


class ChatTemplate:
    def __init__(self, source: str, control_names: Iterable[str], special_tokens: Mapping[str, str]) -> None:
        """`special_tokens` are the template's variables such as bos_token."""
        longest_first = sorted(control_names, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._special_tokens = {variable: own(name) for variable, name in special_tokens.items()}
        try:
            self._template = SandboxedTemplate(source)
        except jinja2.TemplateSyntaxError as error:
            raise TemplateError(f"the chat template is faulty at line {error.lineno}: {error.message}") from None
        except (SyntaxError, RecursionError) as error:  # Python refused the code that Jinja made of it.
            raise TemplateError(f"the chat template is faulty: {error.args[0]}") from None

    def render(self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None = None,
               variables: Mapping[str, Any] = {}) -> list[str]:
        """The prompt for the assistant's next turn, in the pieces that Vocabulary.tokenize_chat takes."""
        if not messages:
            raise TemplateError("there are no messages")
        prepared = [_prepared(message) for message in messages]
        try:
            text = self._template.render({"add_generation_prompt": True, "documents": None, **self._special_tokens,
                                          **variables, "messages": prepared, "tools": tools})
        except Exception as error:  # A template is a program, and can fail in any way.
            raise TemplateError(f"the chat template refused the messages: {error}") from None
        places = self._control_places(text)
        plain = str.__str__(text)
        return [plain[start:end] for start, end in zip([0, *places], [*places, len(plain)])]

    def _control_places(self, text: str) -> list[int]:
        places = []
        for written in self._control.finditer(shadow_of(text)):
            # The tokenizer takes the longest name at a place, which must not run on into a user's text.
            longest = self._control.match(text, written.start())
            if longest and longest.end() == written.end():
                places.append(written.start())
        return places
