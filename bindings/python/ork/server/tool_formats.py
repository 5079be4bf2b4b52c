"""How each family of models writes a tool call."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]


# Gives the grammar's term for a marker, which is one token if the vocabulary has it.
Marker = Callable[[str], str]


class CallFormat(Protocol):
    marker: str  # It starts a call, or a list of them.
    is_parallel: bool  # Whether an answer can have several calls. If not, the call is the whole answer.

    def read(self, text: str, at: int) -> tuple[list[Call], int]:
        """The calls whose marker is at `at`, and where they end. Raises ValueError unless they are well formed."""

    def write(self, calls: Sequence[Call]) -> str:
        """For a template that leaves out earlier calls."""

    def call_rule(self, name: str, arguments: str, marker: Marker) -> str:
        """The Lark grammar of one call, given the name of the rule for its arguments."""

    def answer_rule(self, max_calls: int, marker: Marker) -> str:
        """The Lark grammar of an answer, given the rule `call`."""


def _read_json(text: str, at: int) -> tuple[Any, int]:
    space = _SPACE.match(text, at)
    assert space
    try:
        value, end = _DECODER.raw_decode(text, space.end())
        # Python reads NaN and lone surrogates, which a client could not.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value, end


def _expect(pattern: str, text: str, at: int) -> re.Match[str]:
    match = re.compile(pattern).match(text, at)
    if not match:
        raise ValueError(f"{pattern} is missing")
    return match


def _as_call(value: Any) -> Call:
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        # Models mix up the two keys, and leave out both if there are no arguments.
        arguments = value.get("arguments", value.get("parameters", {} if len(value) == 1 else None))
        if isinstance(arguments, dict):
            return Call(value["name"], arguments)
    raise ValueError("it is not a call")


def _write_object(call: Call, key: str = "arguments") -> str:
    return json.dumps({"name": call.name, key: call.arguments}, ensure_ascii=False)


def _object_rule(name: str, arguments: str, key: str = "arguments") -> str:
    opening = json.dumps(f'{{"name": "{name}", "{key}": ')
    return f'{opening} {arguments} "}}"'


def _calls_rule(separator: str, max_calls: int) -> str:
    return f"call ({separator} call){{0,{max_calls - 1}}}" if max_calls > 1 else "call"


class Tagged:
    """<tool_call>{"name": "f", "arguments": {}}</tool_call>, which began with the Hermes models."""

    marker = "<tool_call>"
    closing = "</tool_call>"
    is_parallel = True

    def read(self, text: str, at: int) -> tuple[list[Call], int]:
        value, end = _read_json(text, at + len(self.marker))
        return [_as_call(value)], _expect(rf"\s*({self.closing}|\Z)", text, end).end()

    def write(self, calls: Sequence[Call]) -> str:
        return "\n".join(f"{self.marker}\n{_write_object(call)}\n{self.closing}" for call in calls)

    def call_rule(self, name: str, arguments: str, marker: Marker) -> str:
        return rf'{marker(self.marker)} "\n" {_object_rule(name, arguments)} "\n" {marker(self.closing)}'

    def answer_rule(self, max_calls: int, marker: Marker) -> str:
        return _calls_rule(r'"\n"', max_calls)


class Bare:
    """{"name": "f", "parameters": {}} as the whole answer."""

    marker = "{"
    is_parallel = False

    def read(self, text: str, at: int) -> tuple[list[Call], int]:
        value, end = _read_json(text, at)
        return [_as_call(value)], end

    def write(self, calls: Sequence[Call]) -> str:
        return "\n".join(_write_object(call, "parameters") for call in calls)

    def call_rule(self, name: str, arguments: str, marker: Marker) -> str:
        return _object_rule(name, arguments, "parameters")

    def answer_rule(self, max_calls: int, marker: Marker) -> str:
        return "call"


class Listed:
    """A marker, and then [{"name": "f", "arguments": {}}]."""

    is_parallel = True

    def __init__(self, marker: str) -> None:
        self.marker = marker

    def read(self, text: str, at: int) -> tuple[list[Call], int]:
        values, end = _read_json(text, at + len(self.marker))
        if not isinstance(values, list) or not values:
            raise ValueError("it is not a list of calls")
        return [_as_call(value) for value in values], end

    def write(self, calls: Sequence[Call]) -> str:
        return f"{self.marker}[{', '.join(map(_write_object, calls))}]"

    def call_rule(self, name: str, arguments: str, marker: Marker) -> str:
        return _object_rule(name, arguments)

    def answer_rule(self, max_calls: int, marker: Marker) -> str:
        return f'{marker(self.marker)} " "? "[" {_calls_rule(json.dumps(", "), max_calls)} "]"'


class Named:
    """[TOOL_CALLS]f[ARGS]{}. Some models put [CALL_ID] and an id after the name."""

    marker = "[TOOL_CALLS]"
    is_parallel = True

    def read(self, text: str, at: int) -> tuple[list[Call], int]:
        heading = _expect(r"\s*([\w.-]+)(\[CALL_ID\]\w*)?\[ARGS\]", text, at + len(self.marker))
        arguments, end = _read_json(text, heading.end())
        return [_as_call({"name": heading[1], "arguments": arguments})], end

    def write(self, calls: Sequence[Call]) -> str:
        return "".join(f"{self.marker}{call.name}[ARGS]{json.dumps(call.arguments, ensure_ascii=False)}"
                       for call in calls)

    def call_rule(self, name: str, arguments: str, marker: Marker) -> str:
        id = f"({marker('[CALL_ID]')} /[A-Za-z0-9]{{9}}/)?"
        return f'{marker(self.marker)} "{name}" {id} {marker("[ARGS]")} {arguments}'

    def answer_rule(self, max_calls: int, marker: Marker) -> str:
        return _calls_rule("", max_calls)


HERMES = Tagged()

# What gives a format away in a prompt that has a tool and a call of it, both named "probe".
_SIGNS: list[tuple[str, CallFormat]] = [
    (r"<tool_call>\s*\{", HERMES),
    (r"\[TOOL_CALLS\]\s*\[", Listed("[TOOL_CALLS]")),
    (r"\[TOOL_CALLS\]probe.*\[ARGS\]", Named()),
    (r"<\|tool_call\|>", Listed("<|tool_call|>")),
    (r'\{"name": "probe", "parameters": ', Bare()),
]


def find_format(probe: str) -> CallFormat | None:
    return next((call_format for sign, call_format in _SIGNS if re.search(sign, probe)), None)
