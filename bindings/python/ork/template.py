"""Chat templates: rendered as `transformers` renders them, but so that a user's text stays text.

The template's own literals are marked wherever a control token may start, and the messages are not touched. After
rendering, only a marked place can hold a control token. So no message can forge one, however the template cuts,
joins or quotes it.
"""

import datetime
import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import jinja2
from jinja2 import ext, nodes, sandbox

from .errors import TemplateError

Message = Mapping[str, Any]


class _GenerationTag(ext.Extension):
    """{% generation %} marks the assistant's text for training, and changes nothing in a prompt."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None,
             separators: tuple[str, str] | None = None, sort_keys: bool = False) -> str:
    """Jinja's own filter sorts keys and escapes HTML, and models were trained without either."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _environment() -> jinja2.Environment:
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, ext.loopcontrols])
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)
    return environment


def _control_starts(names: Iterable[str]) -> re.Pattern[str]:
    """Matches before each name, and before the start of one that ends a literal, as in '<|' + role + '|>'."""
    whole = set(names)
    # A lone "<" is too often followed by something that a user wrote.
    starts = {name[:length] for name in whole for length in range(2, len(name))}
    choices = [re.escape(name) for name in whole] + [re.escape(start) + r"\Z" for start in starts]
    return re.compile(f"(?={'|'.join(choices)})" if choices else "(?!)")


class ChatTemplate:
    def __init__(self, source: str, control_names: Iterable[str], special_tokens: Mapping[str, str]) -> None:
        """`special_tokens` are the template's variables such as bos_token."""
        self.source = source
        # No one can guess it, and digits pass unchanged through filters such as trim, upper and tojson.
        self._mark = str(secrets.randbits(128) | 1 << 128)
        self._starts = _control_starts(control_names)
        self._special_tokens = {name: self._marked(text) for name, text in special_tokens.items()}
        environment = _environment()
        try:
            tree = environment.parse(source)
            for data in tree.find_all(nodes.TemplateData):
                data.data = self._marked(data.data)
            for constant in tree.find_all(nodes.Const):
                if isinstance(constant.value, str):
                    constant.value = self._marked(constant.value)
            self._template = environment.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise TemplateError(f"the chat template is faulty at line {error.lineno}: {error.message}") from None

    def render(self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None = None,
               variables: Mapping[str, Any] = {}) -> list[str]:
        """The prompt for the assistant's next turn, in the pieces that Vocabulary.tokenize_chat takes."""
        try:
            text = self._template.render({"add_generation_prompt": True, "documents": None, **self._special_tokens,
                                          **variables, "messages": messages, "tools": tools})
        except Exception as error:  # A template is a program, and can fail in any way.
            raise TemplateError(f"the chat template refused the messages: {error}") from None
        return text.split(self._mark)

    def _marked(self, literal: str) -> str:
        return self._starts.sub(self._mark, literal)
