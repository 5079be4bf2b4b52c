"""What each request may hold, with the limits that keep it from being costly."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

import pydantic
from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator
from pydantic_core import from_json

from ..generation import Sampling
from .errors import ApiError

MAX_CHOICES = 128  # Of all a request's prompts together.
MAX_INPUTS = 2048
MAX_MESSAGES = 4096
MAX_TOOLS = 128
MAX_STOPS = 16
MAX_STOP_LENGTH = 256
MAX_BIASES = 1024

Item = TypeVar("Item")
# Otherwise a long list of wrong items would cost an error each.
Items = Annotated[list[Item], Field(fail_fast=True)]


class _Object(BaseModel):
    """A null is the same as a missing field, and unknown fields are ignored."""

    model_config = pydantic.ConfigDict(defer_build=True)
    # Fields that would change the answer, each with the values that do not.
    unsupported: ClassVar[dict[str, list[Any]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _screen(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("it must be a JSON object")
        given = {name: value for name, value in given.items() if value is not None}
        for name, harmless in cls.unsupported.items():
            if name in given and given[name] not in harmless:
                raise ApiError(400, f"'{name}' is not supported", param=name, code="unsupported_parameter")
        return given


Parsed = TypeVar("Parsed", bound=_Object)


def _read_json(text: str | bytes) -> Any:
    # The cache would keep users' short messages after their requests.
    return from_json(text, allow_inf_nan=False, cache_strings=False)


def parse(kind: type[Parsed], body: bytes) -> Parsed:
    try:
        given = _read_json(body)
    except ValueError as error:
        raise ApiError(400, f"the request is not valid JSON: {error}") from None
    try:
        return kind.model_validate(given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        param = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])[1:]
        reason = first["msg"].removeprefix("Value error, ")
        raise ApiError(400, f"{param or 'the request'}: {reason}", param=param or None) from None


def _is_ids(given: Any) -> bool:
    return isinstance(given, list) and all(type(id) is int for id in given)


def _as_texts(given: Any) -> list[str | list[int]]:
    if isinstance(given, str) or _is_ids(given):
        return [given]
    if isinstance(given, list) and all(isinstance(text, str) or _is_ids(text) for text in given):
        return given
    raise ValueError("it must be a string, a list of token ids, or a list of either")


def _as_text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    for part in content:
        if not isinstance(part, dict):
            raise ValueError("each part must be a JSON object")
        if part.get("type") != "text":
            raise ValueError(f"a part of type '{part.get('type')}' is not supported, since the model reads only text")
        if not isinstance(part.get("text"), str):
            raise ValueError("a part of type 'text' needs the string 'text'")
    return "\n".join(part["text"] for part in content)


def _as_arguments(given: Any) -> Any:
    """The protocol has them as JSON in a string, but templates take an object."""
    return _read_json(given or "{}") if isinstance(given, str) else given


Texts = Annotated[list[str | list[int]], BeforeValidator(_as_texts)]


class EmbeddingRequest(_Object):
    input: Texts = Field(max_length=MAX_INPUTS)
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(None, ge=1)


class StreamOptions(_Object):
    include_usage: bool = False


class GenerationRequest(_Object):
    # These are other servers' extensions.
    unsupported = {"grammar": [""], "json_schema": [], "guided_json": [], "guided_regex": [], "guided_choice": [],
                   "guided_grammar": [], "structured_outputs": [], "typical_p": [1], "mirostat": [0],
                   "repetition_penalty": [1], "ignore_eos": [False], "min_tokens": [0], "stop_token_ids": [[]]}

    max_tokens: int | None = Field(None, ge=1)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    stream: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    stop: Items[Annotated[str, Field(max_length=MAX_STOP_LENGTH)]] = Field([], max_length=MAX_STOPS)
    seed: int | None = None
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=-1)  # Some clients turn it off with -1.
    min_p: float = Field(0, ge=0, le=1)
    repeat_penalty: float = Field(1, ge=0.01, le=100)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    logit_bias: dict[int, Annotated[float, Field(ge=-100, le=100)]] = {}

    @field_validator("stop", mode="before")
    @classmethod
    def _list_stop(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @field_validator("logit_bias", mode="before")
    @classmethod
    def _count_biases(cls, biases: Any) -> Any:
        if isinstance(biases, dict) and len(biases) > MAX_BIASES:
            raise ValueError(f"it may name at most {MAX_BIASES} tokens")
        return biases

    def check_biases(self, logit_count: int) -> None:
        if not all(0 <= id < logit_count for id in self.logit_bias):
            raise ApiError(400, f"logit_bias: the model's tokens go from 0 to {logit_count - 1}", param="logit_bias")

    def sampling(self, choice: int) -> Sampling:
        """Each of a prompt's `n` choices has its own seed, or they would all be the same."""
        return Sampling(temperature=self.temperature, top_k=max(self.top_k, 0), top_p=self.top_p, min_p=self.min_p,
                        repeat_penalty=self.repeat_penalty, seed=None if self.seed is None else self.seed + choice,
                        presence_penalty=self.presence_penalty, frequency_penalty=self.frequency_penalty,
                        logit_bias=self.logit_bias)


class CompletionRequest(GenerationRequest):
    unsupported = {**GenerationRequest.unsupported, "logprobs": [], "suffix": [""], "best_of": [1],
                   "response_format": [{"type": "text"}]}

    prompt: Texts
    max_tokens: int = Field(16, ge=1)
    echo: bool = False

    @model_validator(mode="after")
    def _count_choices(self) -> "CompletionRequest":
        if len(self.prompt) * self.n > MAX_CHOICES:
            raise ApiError(400, f"the number of prompts times n may be at most {MAX_CHOICES}", param="prompt")
        return self


class CalledFunction(_Object):
    name: str
    arguments: Annotated[dict[str, Any], BeforeValidator(_as_arguments)] = {}


class ToolCall(_Object):
    id: str = ""
    type: Literal["function"] = "function"
    function: CalledFunction


class ChatMessage(_Object):
    unsupported = {"audio": [], "function_call": []}

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[str, BeforeValidator(_as_text)] = ""
    name: str | None = None
    tool_calls: Items[ToolCall] = Field([], max_length=MAX_TOOLS)
    tool_call_id: str = ""


class Function(_Object):
    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}


class Tool(_Object):
    type: Literal["function"] = "function"
    function: Function


class JsonSchema(_Object):
    definition: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(_Object):
    unsupported = {"schema": []}  # Other servers take it here, and not only in json_schema.

    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None

    @model_validator(mode="after")
    def _needs_schema(self) -> "ResponseFormat":
        if self.type == "json_schema" and not self.json_schema:
            raise ValueError("the type 'json_schema' needs the field 'json_schema'")
        return self

    @property
    def definition(self) -> dict[str, Any] | None:
        return None if self.type == "text" else (self.json_schema or JsonSchema.model_validate({})).definition


class ChatRequest(GenerationRequest):
    unsupported = {**GenerationRequest.unsupported, "logprobs": [False], "top_logprobs": [0], "audio": [],
                   "modalities": [["text"]], "functions": [[]], "function_call": ["none"], "web_search_options": [],
                   "reasoning_effort": [], "verbosity": ["medium"], "continue_final_message": [False]}

    messages: Items[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    max_completion_tokens: int | None = Field(None, ge=1)
    tools: Items[Tool] = Field([], max_length=MAX_TOOLS)
    tool_choice: Literal["none", "auto", "required"] | Tool = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = Field(default_factory=ResponseFormat)
    chat_template_kwargs: dict[str, Any] = {}

    @field_validator("tool_choice", mode="wrap")
    @classmethod
    def _explain_choice(cls, choice: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(choice)
        except pydantic.ValidationError:
            raise ValueError("it must be 'none', 'auto', 'required' or a function to call") from None

    @field_validator("chat_template_kwargs")
    @classmethod
    def _check_variables(cls, variables: dict[str, Any]) -> dict[str, Any]:
        for name, value in variables.items():
            if name in ("messages", "tools", "add_generation_prompt") or name.endswith("_token"):
                raise ValueError(f"'{name}' cannot be set")
            if isinstance(value, (list, dict)):
                raise ValueError(f"'{name}' must be a string, a number, a boolean or null")
        return variables

    @model_validator(mode="after")
    def _check_tools(self) -> "ChatRequest":
        if len({tool.function.name for tool in self.tools}) < len(self.tools):
            raise ApiError(400, "two tools have the same name", param="tools")
        if self.must_call and not self.callable_functions:
            raise ApiError(400, "tool_choice asks for a tool that is not in 'tools'", param="tool_choice")
        return self

    @property
    def must_call(self) -> bool:
        return self.tool_choice not in ("none", "auto")

    @property
    def callable_functions(self) -> list[Function]:
        functions = [tool.function for tool in self.tools]
        if isinstance(self.tool_choice, Tool):
            return [function for function in functions if function.name == self.tool_choice.function.name]
        return [] if self.tool_choice == "none" else functions
