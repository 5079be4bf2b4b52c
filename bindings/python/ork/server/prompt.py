"""From a request's messages and tools to a prompt. What the chat template cannot express becomes plain turns."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import TemplateError
from ..template import ChatTemplate
from .schemas import ChatMessage, Tool
from .tool_formats import HERMES, Call, find_format

Turn = dict[str, Any]

TOOLS_TEXT = """\
You can use these tools. Each line gives one, with a JSON schema of its arguments.
{tools}

To use a tool, write its name and arguments in this form:
<tool_call>
{{"name": "NAME", "arguments": {{"ARGUMENT": "VALUE"}}}}
</tool_call>
The result will come back in <tool_response> tags. If you need no tool, just answer."""

# A template is tried on these, to see what it does with each part.
_PROBE_TOOL = {"type": "function", "function": {
    "name": "probe", "description": "probe-description",
    "parameters": {"type": "object", "properties": {"text": {"type": "string", "description": "A text"}}}}}
_PROBE_SYSTEM = {"role": "system", "content": "probe-system"}
_PROBE_USER = {"role": "user", "content": "Hello"}
_PROBE_CALL = {"role": "assistant", "content": "", "tool_calls": [
    {"id": "123456789", "type": "function", "function": {"name": "probe", "arguments": {"text": "probe-argument"}}}]}
_PROBE_RESULT = {"role": "tool", "content": "probe-result", "tool_call_id": "123456789"}


def call_id(id: str) -> str:
    """Mistral's templates refuse any id but one of nine letters and digits."""
    return id if re.fullmatch("[A-Za-z0-9]{9}", id) else hashlib.sha256(id.encode()).hexdigest()[:9]


class Prompter:
    def __init__(self, template: ChatTemplate, variables: Mapping[str, Any]) -> None:
        self._template = template
        self._variables = variables
        self._takes_system = any("probe-system" in self._probe([_PROBE_SYSTEM, _PROBE_USER], tools)
                                 for tools in (None, [_PROBE_TOOL]))
        question = self._probe([_PROBE_USER], [_PROBE_TOOL])
        exchange = self._probe([_PROBE_USER, _PROBE_CALL, _PROBE_RESULT], [_PROBE_TOOL])
        own_format = find_format(question + exchange) if "probe-description" in question else None
        self.call_format = own_format or HERMES
        self.takes_tools = own_format is not None
        self._takes_calls = self.takes_tools and "probe-argument" in exchange
        self._takes_results = self.takes_tools and "probe-result" in exchange

    def render(self, messages: Sequence[ChatMessage], tools: Sequence[Tool], variables: Mapping[str, Any]) -> list[str]:
        turns = [self._turn(message) for message in messages]
        described = [tool.model_dump() for tool in tools]
        if not self._takes_results:
            turns = _results_as_user_turns(turns)
        if tools and not self.takes_tools:
            turns = _with_tools_text(turns, described)
        if not self._takes_system:
            turns = _system_in_user_turn(turns)
        return self._template.render(turns, described if tools and self.takes_tools else None,
                                     {**self._variables, **variables})

    def _probe(self, turns: Sequence[Turn], tools: Sequence[Mapping[str, Any]] | None) -> str:
        try:
            return "".join(self._template.render(turns, tools, self._variables))
        except TemplateError:
            return ""

    def _turn(self, message: ChatMessage) -> Turn:
        """Templates test whether a key is there, so none is given without need."""
        turn: Turn = {"role": "system" if message.role == "developer" else message.role, "content": message.content}
        if message.name:
            turn["name"] = message.name
        if message.role == "tool":
            turn["tool_call_id"] = call_id(message.tool_call_id)
        if message.tool_calls and self._takes_calls:
            turn["tool_calls"] = [{**call.model_dump(), "id": call_id(call.id)} for call in message.tool_calls]
        elif message.tool_calls:
            calls = [Call(call.function.name, call.function.arguments) for call in message.tool_calls]
            turn["content"] = "\n".join(filter(None, [message.content, self.call_format.write(calls)]))
        return turn


def _results_as_user_turns(turns: list[Turn]) -> list[Turn]:
    """Results join each other and a user's next message, since some templates insist that the roles alternate."""
    groups: list[list[Turn]] = []
    follows_result = False
    for turn in turns:
        is_result = turn["role"] == "tool"
        if is_result:
            turn = {"role": "user", "content": f"<tool_response>\n{turn['content']}\n</tool_response>"}
        if follows_result and turn["role"] == "user":
            groups[-1].append(turn)
        else:
            groups.append([turn])
        follows_result = is_result
    return [{**group[0], "content": "\n".join(turn["content"] for turn in group)} for group in groups]


def _with_tools_text(turns: list[Turn], tools: Sequence[Mapping[str, Any]]) -> list[Turn]:
    text = TOOLS_TEXT.format(tools="\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools))
    if turns[0]["role"] == "system":
        return [{"role": "system", "content": f"{turns[0]['content']}\n\n{text}"}, *turns[1:]]
    return [{"role": "system", "content": text}, *turns]


def _system_in_user_turn(turns: list[Turn]) -> list[Turn]:
    if [turn["role"] for turn in turns[:2]] != ["system", "user"]:
        return turns
    return [{**turns[1], "content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}, *turns[2:]]
