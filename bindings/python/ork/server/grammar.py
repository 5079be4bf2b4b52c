"""Holds an answer to a JSON schema or to tool calls. llguidance works out which tokens may come next."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import llguidance
import numpy as np

from ..text import Logits, Vocabulary
from .errors import ApiError
from .grammar_trial import is_affordable
from .schemas import Function
from .tool_formats import CallFormat

# JSON as chat templates write it. Where white space is free, a small model may never write anything else.
JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# To force a text's usual tokens, llguidance would tokenise fragments, and SentencePiece puts a space before each.
OPTIONS = '%llguidance {"no_forcing": true}'
# A schema with no other keywords lists all its properties itself.
PLAIN_KEYWORDS = {"type", "properties", "required", "title", "description", "$schema", "$defs", "definitions"}


class Grammar:
    """A Constraint, for one answer."""

    def __init__(self, matcher: llguidance.LLMatcher, param: str) -> None:
        self._matcher = matcher
        self._param = param
        self._check()

    def copy(self) -> "Grammar":
        return Grammar(self._matcher.deep_copy(), self._param)

    def restrict(self, logits: Logits) -> None:
        # A model may have more logits than its vocabulary has tokens, or fewer.
        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[:len(logits)]
        self._check()
        logits[:len(allowed)][allowed == 0] = -np.inf
        logits[len(allowed):] = -np.inf

    def accept(self, id: int) -> None:
        self._matcher.consume_token(id)
        self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = self._matcher.get_error().splitlines()[0].rpartition("failed to compile JSON schema: ")[2]
            raise ApiError(400, f"the schema cannot be enforced: {reason}", param=self._param)


class _Tokens:
    """A vocabulary, as llguidance.TokenizerWrapper reads it."""

    def __init__(self, vocabulary: Vocabulary, ends: list[int]) -> None:
        self._vocabulary = vocabulary
        self.tokens = vocabulary.token_bytes()
        self.special_token_ids = sorted({*vocabulary.controls, *ends})
        self.eos_token_id = ends[0]
        self.bos_token_id = None

    def __call__(self, text: bytes) -> list[int]:
        return self._vocabulary.tokenize(text.decode())


class Grammars:
    """Compiles grammars for one vocabulary."""

    def __init__(self, vocabulary: Vocabulary, ends: list[int]) -> None:
        if not ends:
            raise ApiError(400, "the model has no token that ends an answer, so it cannot be held to a schema")
        tokens = _Tokens(vocabulary, ends)
        self._tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(tokens), eos_token=ends)
        self._bracketed = {token: id for id, token in enumerate(tokens.tokens) if token.startswith((b"<", b"["))}

    def compile(self, schema: Mapping[str, Any] | None, functions: Sequence[Function], call_format: CallFormat,
                max_calls: int) -> Grammar:
        """The answer is either JSON that fits `schema`, or calls of the functions."""
        param = "tools" if schema is None else "response_format"
        json_rules = {f"arguments_{index}": _json_rule(_arguments_schema(function.parameters))
                      for index, function in enumerate(functions)}
        rules, answers = {}, []
        if schema is not None:
            json_rules["content"] = _json_rule(schema)
            answers.append("content")
        if functions:
            rules["calls"] = call_format.answer_rule(max_calls, self._marker)
            rules["call"] = " | ".join(call_format.call_rule(function.name, f"arguments_{index}", self._marker)
                                       for index, function in enumerate(functions))
            answers.append("calls")
        if not is_affordable(_lark(json_rules, json_rules)):
            raise ApiError(400, "the schema cannot be enforced: it needs too much time or memory", param=param)
        grammar = llguidance.LLMatcher.grammar_from_lark(_lark(answers, rules | json_rules))
        return Grammar(llguidance.LLMatcher(self._tokenizer, grammar, log_level=0), param)

    def _marker(self, text: str) -> str:
        id = self._bracketed.get(text.encode())
        return json.dumps(text) if id is None else f"<[{id}]>"


def _lark(starts: Iterable[str], rules: Mapping[str, str]) -> str:
    """A grammar of the texts that fit any of the rules named in `starts`."""
    return "\n".join([OPTIONS, f"start: {' | '.join(starts)}", *(f"{name}: {rule}" for name, rule in rules.items())])


def _json_rule(schema: Mapping[str, Any]) -> str:
    return f"%json {json.dumps({**schema, 'x-guidance': JSON_STYLE})}"


def _arguments_schema(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """JSON Schema allows properties that it does not list, but a function takes no arguments that it does not list."""
    lists_all = "properties" in parameters and parameters.keys() <= PLAIN_KEYWORDS
    return {**parameters, "type": "object", **({"additionalProperties": False} if lists_all else {})}
