"""/v1/chat/completions."""

import json
import secrets
from collections.abc import Iterator

from ..errors import InputError
from ..generation import Generation
from .call_reader import CallReader
from .choices import Choices, Endpoint, Json, Piece, Prompt
from .errors import refusal
from .grammar import Grammar
from .jobs import Reply
from .prompt import call_id
from .schemas import ChatRequest, Tool, parse
from .service import Service
from .tool_formats import Call

# In an answer that is held to a grammar, so that a model that repeats itself comes to an end.
MAX_FORCED_CALLS = 16


def _tool_call(call: Call) -> Json:
    return {"id": call_id(secrets.token_hex()), "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}}


def _message(piece: Piece) -> Json:
    message: Json = {"role": "assistant", "content": piece.text, "refusal": None}
    if piece.calls:
        message |= {"content": piece.text or None, "tool_calls": [_tool_call(call) for call in piece.calls]}
    return {"message": message}


def _delta(piece: Piece) -> Json:
    delta: Json = {"content": piece.text} if piece.text else {}
    if piece.calls:
        delta["tool_calls"] = [{"index": index, **_tool_call(call)} for index, call in enumerate(piece.calls)]
    return {"delta": delta}


ENDPOINT = Endpoint("chatcmpl", "chat.completion", "chat.completion.chunk", _message, _delta,
                    opening_choice={"delta": {"role": "assistant", "content": ""}})


def prepare_chat(service: Service, body: bytes) -> Reply:
    model = service.language
    request = parse(ChatRequest, body)
    request.check_biases(model.session.logit_count)
    try:
        return Choices(service, request, ENDPOINT, [_prompt(service, request)]).reply()
    except InputError as error:
        raise refusal(error, "messages") from None


def _prompt(service: Service, request: ChatRequest) -> Prompt:
    model, call_format = service.language, service.prompter.call_format
    tools = [] if request.tool_choice == "none" else request.tools
    ids = model.vocabulary.tokenize_chat(service.prompter.render(request.messages, tools, request.chat_template_kwargs))
    names = {function.name for function in request.callable_functions}
    is_parallel = request.parallel_tool_calls and call_format.is_parallel and not isinstance(request.tool_choice, Tool)
    # A model that was not trained on tools does not know when to stop, and makes the same call again.
    grammar = _grammar(service, request, MAX_FORCED_CALLS if is_parallel and service.prompter.takes_tools else 1)
    has_special_marker = bool(names) and call_format.marker in model.vocabulary.controls.values()

    def start(choice: int) -> Generation:
        return model.generate(ids, max_tokens=request.max_completion_tokens or request.max_tokens, stop=request.stop,
                              sampling=request.sampling(choice), constraint=grammar.copy() if grammar else None,
                              continues=False, special=has_special_marker)

    def read(generation: Generation) -> Iterator[Piece]:
        reader = CallReader(call_format, names)
        for piece in generation:
            yield Piece(reader.feed(piece))
        text, calls = reader.end()
        yield Piece(text, calls if is_parallel else calls[:1])
        yield Piece(finish="tool_calls" if calls and generation.finish == "stop" else generation.finish)

    return Prompt(start, read)


def _grammar(service: Service, request: ChatRequest, max_calls: int) -> Grammar | None:
    """An answer with a response_format may still be calls, unless tool_choice rules them out."""
    schema = None if request.must_call else request.response_format.definition
    if schema is None and not request.must_call:
        return None
    return service.grammars.compile(schema, request.callable_functions, service.prompter.call_format, max_calls)
