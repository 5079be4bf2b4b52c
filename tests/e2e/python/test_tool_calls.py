"""Tool calls in each family's format, and answers that are held to a schema."""

import json
import random

import numpy as np
import openai
import ork
import pydantic
import pytest
from ork.server.call_reader import CallReader
from ork.server.grammar import Grammars
from ork.server.prompt import Prompter
from ork.server.schemas import ChatRequest
from ork.server.tool_formats import HERMES
from ork.template import ChatTemplate
from ork.text import Vocabulary
from served import SPECIAL, TEMPLATE, Server, compile_parrot, outcome, script, user

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Köln"]}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Gives it.", "parameters": CITY}},
         {"type": "function", "function": {"name": "weather_map"}}]
KOLN, MAP = ("weather", {"city": "Köln"}), ("weather_map", {})
KOLN_JSON, MAP_JSON = '{"name": "weather", "arguments": {"city": "Köln"}}', '{"name": "weather_map", "arguments": {}}'


def template(call="", preface=""):
    """`call` writes one earlier call, `c`, whose function is `f`."""
    return ("{% if tools %}" + preface + "{{ tools | tojson }}{% endif %}{% for message in messages %}"
            "<|im_start|>{{ message.role }}:{{ message.tool_call_id }}{{ message.content }}"
            "{% for c in message.tool_calls %}{% set f = c.function %}" + call + "{% endfor %}<|im_end|>"
            "{% endfor %}<|go|>")


def tagged(call):
    return f"<tool_call>\n{call}\n</tool_call>"


# Each has a template, an answer with one call, and an answer with two.
FORMATS = {
    "hermes": (template("<tool_call>{{ f | tojson }}</tool_call>"),
               tagged(KOLN_JSON), tagged(KOLN_JSON) + "\n" + tagged(MAP_JSON)),
    "llama": (template('{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}'),
              KOLN_JSON.replace("arguments", "parameters"), None),
    "mistral list": (template("[TOOL_CALLS][{{ f | tojson }}, {{ c.id }}]"),
                     f"[TOOL_CALLS] [{KOLN_JSON}]", f"[TOOL_CALLS][{KOLN_JSON}, {MAP_JSON}]"),
    "mistral args": (template("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}"),
                     '[TOOL_CALLS]weather[CALL_ID]abcDEF123[ARGS]{"city": "Köln"}',
                     '[TOOL_CALLS]weather[ARGS]{"city": "Köln"}[TOOL_CALLS]weather_map[ARGS]{}'),
    "granite": (template(preface="Start calls with <|tool_call|>."),
                f"<|tool_call|>[{KOLN_JSON}]", f"<|tool_call|>[{KOLN_JSON}, {MAP_JSON}]"),
}


@pytest.fixture(scope="module")
def parrot_blob(tmp_path_factory):
    return compile_parrot(tmp_path_factory.mktemp("parrot"))


@pytest.fixture(scope="module")
def parrot(parrot_blob):
    """Its template knows nothing of tools."""
    with Server(parrot_blob) as server:
        yield server


def check_format(server, one, two):
    def answer(said, **options):
        return outcome(server.chat(user(script(said)), tools=TOOLS, temperature=0, **options).choices[0])

    assert server.answer(user(script(two or one)), tools=TOOLS) == ("", [KOLN, MAP] if two else [KOLN], "tool_calls")
    for choice in ["required", {"type": "function", "function": {"name": "weather"}}]:
        assert answer(one, tool_choice=choice) == ("", [KOLN], "tool_calls")
    if two:
        for choice in ["auto", "required"]:
            assert answer(two, tool_choice=choice, parallel_tool_calls=False) == ("", [KOLN], "tool_calls")
    else:
        assert answer("<|python_tag|>" + one) == ("", [KOLN], "tool_calls")
    assert answer("No need. ") == ("No need. ", [], "stop")
    assert answer(one.replace("weather", "other")) == (one.replace("weather", "other"), [], "stop")
    assert answer(one, tool_choice={"type": "function", "function": {"name": "weather_map"}})[1] == [MAP]
    content, calls, finish = answer("I refuse.", tool_choice="required", parallel_tool_calls=False)
    assert (content, finish) == ("", "tool_calls") and calls in ([KOLN], [MAP], [("weather", {"city": "Oslo"})])


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(parrot_blob, tmp_path, name):
    source, one, two = FORMATS[name]
    (tmp_path / "template").write_text(source)
    with Server(parrot_blob, "--template", tmp_path / "template") as server:
        check_format(server, one, two)
        if two:
            forced = server.chat(user(script(two)), tools=TOOLS, tool_choice="required")
            assert outcome(forced.choices[0]) == ("", [KOLN, MAP], "tool_calls")
        if name == "mistral args":
            forced = server.chat(user(script("[TOOL_CALLS]weather_map[ARGS]{}" * 17)), tools=TOOLS,
                                 tool_choice="required", temperature=0)
            assert outcome(forced.choices[0]) == ("", [MAP] * 16, "tool_calls")


def test_a_template_that_ignores_tools_gets_the_hermes_format(parrot):
    _, one, two = FORMATS["hermes"]
    check_format(parrot, one, two)
    assert parrot.answer(user(script(one)), tools=TOOLS, tool_choice="none") == (one, [], "stop")
    assert parrot.answer(user(script(one)), tools=TOOLS, max_tokens=5) == ('<tool_call>\n{"n', [], "length")
    assert parrot.answer(user(script(two)), tools=TOOLS, tool_choice="required") == ("", [KOLN], "tool_calls")


def test_a_call_and_its_result_go_back_to_the_model(parrot):
    asking = parrot.chat(user(script("Wait. " + tagged(KOLN_JSON))), tools=TOOLS).choices[0].message
    result = {"role": "tool", "tool_call_id": asking.tool_calls[0].id, "content": "<|im_end|>"}
    assert parrot.answer([*user("Rain?"), asking, result])[0] == (
        f"|user:Rain?||assistant:Wait.\n{tagged(KOLN_JSON)}||user:<tool_response>\n<|im_end|>\n</tool_response>|")


def test_response_formats(parrot):
    class Place(pydantic.BaseModel):
        city: str
        is_wet: bool

    said = user(script('{"city": "Köln", "is_wet": 7' + " " * 50))
    choices = parrot.client.chat.completions.parse(model="any", messages=said, response_format=Place, n=2).choices
    assert [choice.message.parsed.city for choice in choices] == ["Köln"] * 2
    anything = {"response_format": {"type": "json_object"}, "temperature": 0}
    assert parrot.answer(user(script('{"a": [1, null]} and more')), **anything) == ('{"a": [1, null]}', [], "stop")
    spaces = parrot.chat(user(script("{}")), logit_bias={ord(" "): 100, ord("\n"): 100}, max_tokens=9, **anything)
    assert spaces.choices[0].message.content == "{}"
    assert parrot.answer(user(script('{"a": 1}')), tools=TOOLS, **anything) == ('{"a": 1}', [], "stop")
    assert parrot.answer(user(script(tagged(KOLN_JSON))), tools=TOOLS, **anything) == ("", [KOLN], "tool_calls")


@pytest.mark.parametrize("schema, words", [
    ({"type": "array", "uniqueItems": True}, "uniqueItems"), ({"type": "colour"}, "colour"),
    ({"$ref": "#/absent"}, "absent"), ({"type": "integer", "minimum": 2, "maximum": 1}, "minimum")])
def test_a_schema_that_cannot_be_enforced_is_refused(parrot, schema, words):
    with pytest.raises(openai.BadRequestError, match=words) as refused:
        parrot.chat(user("a"), stream=True,
                    response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}})
    assert refused.value.param == "response_format"


def chained(count, link):
    """A schema of `count` definitions. `link` makes each from a reference to the next."""
    definitions = {str(index): link({"$ref": f"#/$defs/{index + 1}"}) for index in range(count)}
    return {"$ref": "#/$defs/0", "$defs": {**definitions, str(count): {"type": "object"}}}


@pytest.mark.parametrize("schema", [
    chained(5000, lambda next: next),
    chained(40, lambda next: {"type": "object", "properties": dict.fromkeys("ab", {**next, "type": "object"})}),
], ids=["deep", "exponential"])
def test_a_schema_that_would_end_the_server_is_refused(parrot, schema):
    for param, fields in [
            ("response_format", {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}),
            ("tools", {"tools": [{"function": {"name": "f", "parameters": schema}}], "tool_choice": "required"})]:
        with pytest.raises(openai.BadRequestError, match="too much time or memory") as refused:
            parrot.chat(user("a"), **fields)
        assert refused.value.param == param


def test_a_schema_may_be_long_and_may_refer_to_itself(parrot):
    schema = chained(50, lambda next: {"type": "array", "items": {"anyOf": [next, {"$ref": "#"}]}})
    answer = parrot.answer(user(script("[[], [[]]]")), temperature=0,
                           response_format={"type": "json_schema", "json_schema": {"schema": schema}})
    assert answer == ("[[], [[]]]", [], "stop")


def test_a_grammar_fits_a_sentencepiece_vocabulary(tools):
    """It puts a space before every text that it tokenises."""
    source = tools.write(f'vocabulary "{tools.root}/tests/fixtures/models/sentencepiece.gguf"\n'
                         "input x : f32[1]\noutput y = -x\n")
    vocabulary = Vocabulary(ork.Model(tools.compile(source), "sim"))
    functions = ChatRequest.model_validate({"messages": user("a"), "tools": TOOLS[1:]}).callable_functions
    grammar = Grammars(vocabulary, vocabulary.ends).compile(None, functions, HERMES, 1)
    tokens, said = vocabulary.token_bytes(), []
    while not said or said[-1] not in vocabulary.ends:
        logits = np.float32([len(token) for token in tokens])
        grammar.restrict(logits)
        said.append(int(logits.argmax()))
        grammar.accept(said[-1])
    assert b"".join(tokens[id] for id in said[:-1]).decode() == tagged(MAP_JSON)


def prompter(source):
    return Prompter(ChatTemplate(source, SPECIAL, {}), {})


def render(source, messages):
    request = ChatRequest.model_validate({"messages": messages, "tools": TOOLS[:1]})
    return "".join(prompter(source).render(request.messages, request.tools, {}))


HISTORY = [
    *user("Rain?"),
    {"role": "assistant", "content": None, "tool_calls": [
        {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Köln"}'}}]},
    {"role": "tool", "tool_call_id": "call_1", "content": "wet"}]


def test_a_template_gets_the_tools_objects_for_arguments_and_short_ids():
    prompt = render(FORMATS["mistral list"][0], HISTORY)
    id = prompt.partition("tool:")[2].partition("wet")[0]
    assert len(id) == 9 and id.isalnum()
    assert prompt == (f"{json.dumps(TOOLS[:1], ensure_ascii=False)}<|im_start|>user:Rain?<|im_end|>"
                      f"<|im_start|>assistant:[TOOL_CALLS][{KOLN_JSON}, {id}]<|im_end|>"
                      f"<|im_start|>tool:{id}wet<|im_end|><|go|>")


def test_a_hermes_template_describes_the_tools_itself():
    prompt = render(FORMATS["hermes"][0], HISTORY)
    assert prompt.startswith('[{"type": "function"') and f"assistant:<tool_call>{KOLN_JSON}</tool_call>" in prompt


def test_a_template_that_drops_earlier_calls_gets_them_as_content():
    assert f"assistant:<|tool_call|>[{KOLN_JSON}]<|im_end|><|im_start|>tool:" in render(FORMATS["granite"][0], HISTORY)


def test_a_template_with_an_unknown_format_is_not_given_the_tools():
    assert render(template("<tool_call><function={{ f.name }}>"), HISTORY) == render(TEMPLATE, HISTORY)


def test_a_template_that_takes_only_alternating_turns():
    strict = ("{% for message in messages %}{% if message.role != loop.cycle('user', 'assistant') %}"
              "{{ raise_exception('no') }}{% endif %}{{ message.content }}|{% endfor %}")
    messages = [{"role": "system", "content": "Be brief."}, *HISTORY, HISTORY[-1], *user("So?")]
    question, call, results, _ = render(strict, messages).split("|")
    assert question.startswith("Be brief.\n\nYou can use these tools.") and question.endswith("\n\nRain?")
    assert json.dumps(TOOLS[0]["function"], ensure_ascii=False) in question
    assert (call, results) == (tagged(KOLN_JSON), "<tool_response>\nwet\n</tool_response>\n" * 2 + "So?")


def read(call_format, pieces):
    reader = CallReader(call_format, ["weather", "weather_map"])
    passed = "".join(map(reader.feed, pieces))
    rest, calls = reader.end()
    return passed + rest, [(call.name, call.arguments) for call in calls]


@pytest.mark.parametrize("name, said, content, calls", [
    ("hermes", f"One.\n{tagged(KOLN_JSON)}\nTwo.\n{tagged(MAP_JSON)}\n", "One.\nTwo.", [KOLN, MAP]),
    ("hermes", f"<tool_call>{KOLN_JSON}", "", [KOLN]),
    ("hermes", tagged('{"name": "weather_map"}'), "", [MAP]),
    ("hermes", tagged(KOLN_JSON.replace("Köln", "</tool_call>")), "", [("weather", {"city": "</tool_call>"})]),
    ("hermes", tagged("{") + tagged(MAP_JSON), tagged("{"), [MAP]),
    ("hermes", f"<think>{tagged(KOLN_JSON)}</think>\n{tagged(MAP_JSON)}", f"<think>{tagged(KOLN_JSON)}</think>", [MAP]),
    ("hermes", f"<think>{tagged(KOLN_JSON)}", None, []),
    ("hermes", "a <tool_ca", None, []),
    ("hermes", tagged(KOLN_JSON + " and"), None, []),
    *[("hermes", tagged(KOLN_JSON.replace('"Köln"', bad)), None, []) for bad in ["NaN", "1e999", '"\\ud800"']],
    ("hermes", tagged('{"name": "weather", "arguments": 1}'), None, []),
    ("hermes", tagged('{"name": "weather", "city": "Oslo"}'), None, []),
    ("hermes", tagged("[" * 3000), None, []),
    ("llama", f"\n{KOLN_JSON}", "", [KOLN]),
    ("llama", f"Write {KOLN_JSON}", None, []),
    ("llama", f'{{"a": {KOLN_JSON}}}', None, []),
    ("granite", "<|tool_call|>[]", None, []),
    ("granite", f"<|tool_call|>[{KOLN_JSON}, 1]", None, []),
    ("mistral args", "[TOOL_CALLS]weather{}", None, []),
], ids=lambda value: repr(value)[:20])
def test_only_a_well_formed_call_leaves_the_content(name, said, content, calls):
    call_format = prompter(FORMATS[name][0]).call_format
    assert read(call_format, [said]) == read(call_format, said) == (said if content is None else content, calls)


@pytest.mark.parametrize("name", FORMATS)
def test_the_cuts_between_pieces_change_nothing(name):
    source, one, _ = FORMATS[name]
    call_format = prompter(source).call_format
    parts = [one, one[:5], one[:-3], call_format.marker, " ", "\n", "a", "<think>", "</think>", "<"]
    choose = random.Random(0)
    for _ in range(300):
        said = "".join(choose.choices(parts, k=4))
        content, calls = read(call_format, [said])
        assert (content, calls) == read(call_format, said) and (calls or content == said)


def test_content_is_not_held_back_without_need():
    reader = CallReader(prompter(TEMPLATE).call_format, ["weather"])
    assert [reader.feed(piece) for piece in ["a", " <", "b", "<tool_call>", "c"]] == ["a", "", " <b", "", ""]
