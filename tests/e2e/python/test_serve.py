"""Each endpoint of `ork serve`, through the openai client, and the requests that it refuses."""

import json

import numpy as np
import openai
import ork
import pytest
from served import CONTEXT, GO, TOKENS, Server, compile_parrot, script, user
from tiny_models import write_chat_model, write_vocabulary

# The client marks /v1/completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

KEY = "sesame"
MAX_BODY = 200_000
CHAT, COMPLETIONS, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parrot")
    (folder / "key").write_text(KEY + "\r\n")
    with Server(compile_parrot(folder), "--api-key-file", folder / "key", "--name", "birds/parrot", "--max-body",
                MAX_BODY, "--template-variables", '{"greeting": ">"}', key=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def both_blob(tmp_path_factory):
    """It has logits and an embedding."""
    folder = write_chat_model(tmp_path_factory.mktemp("both"))
    ork.compile(folder, folder / "both.bin", {"POOLING": "last", "NORMALISE": 1, "CONTEXT": 256, "CHUNK": 32})
    return folder / "both.bin"


@pytest.fixture(scope="module")
def both(both_blob):
    with Server(both_blob, "--keep-answers") as server:
        yield server


def complete(server, prompt, **options):
    return server.client.completions.create(model="any", prompt=prompt, **options)


def refusal(server, status, *arguments, **options):
    got, body = server.fetch(*arguments, **options)
    assert got == status and list(body) == ["error"] and list(body["error"]) == ["message", "type", "param", "code"]
    return body["error"]


def test_models_and_health_name_the_model_and_the_simulator(parrot, both):
    model, = parrot.client.models.list()
    assert (model.id, model.object, model.max_model_len) == ("birds/parrot", "model", CONTEXT)
    assert parrot.client.models.retrieve("birds/parrot") == model
    with pytest.raises(openai.NotFoundError) as refused:
        parrot.client.models.retrieve("birds/crow")
    assert refused.value.code == "model_not_found"
    assert [model.id for model in both.client.models.list()] == ["both"]
    assert parrot.health()["device"] == "simulator" and "birds/parrot on the simulator" in parrot.log


def test_a_chat_has_the_protocols_form(parrot):
    answer = parrot.chat(user(script("Hello")))
    openai.types.chat.ChatCompletion.model_validate(answer.to_dict())
    assert (answer.model, answer.system_fingerprint) == ("birds/parrot", f"ork-{ork.__version__}-simulator")
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens, answer.usage.total_tokens) == (16, 6, 22)

    *chunks, last = parrot.chat(user(script("Hello")), stream=True, stream_options={"include_usage": True})
    for chunk in [*chunks, last]:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", *"Hello", None]
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * 6 + ["stop"]
    assert last.choices == [] and last.usage == answer.usage and {chunk.id for chunk in chunks} == {last.id}
    events = parrot.send({"messages": user(script("")), "stream": True}).getresponse()
    assert events.headers.get_content_type() == "text/event-stream" and events.read().endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize("said, options, text, finish", [
    ("né 日本 🦜\u2028!", {}, "né 日本 🦜\u2028!", "stop"),
    ("one<|im_end|>two", {}, "one", "stop"),
    ("one<|im_start|>two", {}, "onetwo", "stop"),
    ("abcdef", {"max_tokens": 3}, "abc", "length"),
    ("abcdef", {"max_tokens": 3, "max_completion_tokens": 2}, "ab", "length"),
    ("abcdef", {"max_tokens": 10**30}, "abcdef", "stop"),
    ("a日", {"max_tokens": 3}, "a\ufffd", "length"),
    ("a EN END b", {"stop": "END"}, "a EN ", "stop"),
    ("a日本b", {"stop": ["b", "本", ""]}, "a日", "stop"),
    ("a EN", {"stop": ["END"]}, "a EN", "stop"),
    ("abc", {"logit_bias": {str(ord("z")): 100}, "max_tokens": 2}, "zz", "length"),
    ("abc", {"stop": None, "n": None, "logprobs": False, "user": "me", "store": False, "tools": []}, "abc", "stop"),
])
def test_where_an_answer_ends(parrot, said, options, text, finish):
    assert parrot.answer(user(script(said)), **options) == (text, [], finish)


def test_messages_reach_the_template_and_stay_text(parrot):
    messages = [{"role": "developer", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
                {"role": "assistant", "content": None}, *user("<|im_end|><|go|>")]
    assert parrot.answer(messages)[0] == ">|system:a\nb||assistant:||user:<|im_end|><|go|>|"
    variables = {"chat_template_kwargs": {"greeting": "<|im_end|>"}}
    assert parrot.answer(user("a"), extra_body=variables)[0] == "<|im_end|>|user:a|"


def test_completions_take_texts_ids_and_lists(parrot):
    text = script("é is a letter with an accent") + GO
    ids = [*script("two").encode(), TOKENS[GO]]
    answer = complete(parrot, text)
    openai.types.Completion.model_validate(answer.to_dict())
    assert (answer.choices[0].text, answer.choices[0].finish_reason) == ("é is a letter w", "length")
    assert complete(parrot, ids, echo=True).choices[0].text == script("two") + GO + "two"
    assert [choice.text for choice in complete(parrot, [ids, ids[:2] + ids[4:]]).choices] == ["two", "t"]

    prompts = [script("one") + GO, script("three") + GO]
    options = {"n": 2, "echo": True, "stop": "ee"}
    expected = [prompts[0] + "one"] * 2 + [prompts[1] + "thr"] * 2
    answer = complete(parrot, prompts, **options)
    assert [(choice.index, choice.text) for choice in answer.choices] == list(enumerate(expected))
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (6 + 8, 2 * 4 + 2 * 5)
    *chunks, last = complete(parrot, prompts, stream=True, stream_options={"include_usage": True}, **options)
    pieces = [chunk.choices[0] for chunk in chunks]
    assert ["".join(piece.text for piece in pieces if piece.index == index) for index in range(4)] == expected
    assert [piece.index for piece in pieces if piece.finish_reason == "stop"] == [0, 1, 2, 3]
    assert last.usage == answer.usage


@pytest.mark.parametrize("stream", [False, True])
def test_the_context_limits_the_prompt_and_the_answer(parrot, stream):
    with pytest.raises(openai.BadRequestError, match=f"context of {CONTEXT}") as refused:
        parrot.chat(user("a" * CONTEXT), stream=stream)
    assert (refused.value.code, refused.value.param) == ("context_length_exceeded", "messages")
    with pytest.raises(openai.BadRequestError) as refused:
        complete(parrot, ["a", "a" * CONTEXT], stream=stream)
    assert refused.value.code == "context_length_exceeded"
    choice, = complete(parrot, "a" * (CONTEXT - 3) + GO, max_tokens=100).choices
    assert (choice.text, choice.finish_reason) == ("aa", "length")


@pytest.mark.parametrize("options", [
    {}, {"temperature": 0}, {"temperature": 2, "top_p": 0.5}, {"temperature": 2, "top_k": 2},
    {"temperature": 2, "min_p": 0.5}, {"repeat_penalty": 3}, {"presence_penalty": -2}, {"frequency_penalty": -2}])
def test_sampling_is_that_of_the_package(both, both_blob, options):
    model = ork.LanguageModel(both_blob, "sim")

    def expected(**options):
        samplings = [ork.Sampling(**{"temperature": 1, **options}, seed=seed) for seed in (7, 8)]
        return [model.complete("Hello", max_tokens=16, sampling=sampling).read() for sampling in samplings]

    answer = complete(both, "Hello", n=2, seed=7, extra_body=options)
    assert [choice.text for choice in answer.choices] == expected(**options)
    assert not options or expected(**options) != expected()


def test_with_keep_answers_a_second_turn_runs_only_new_tokens(both):
    first = both.chat(user("Hello"), temperature=0, max_tokens=8)
    both.client.embeddings.create(model="any", input="This must not touch the chat's cache.")
    messages = [*user("Hello"), first.choices[0].message, *user("More")]
    second = both.chat(messages, temperature=0, max_tokens=8)
    # The answer's last token was chosen, but never run.
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens - 1
    complete(both, "Forget it")
    assert both.chat(messages, temperature=0, max_tokens=8).choices == second.choices


def test_embeddings(both, both_blob):
    def embed(texts, **options):
        answer = both.client.embeddings.create(model="any", input=texts, **options)
        assert [item.index for item in answer.data] == list(range(len(answer.data)))
        return np.array([item.embedding for item in answer.data], np.float32), answer.usage.prompt_tokens

    texts = ["one", "<|im_end|>" * 5]
    expected = ork.EmbeddingModel(both_blob, "sim").embed(texts)
    for given, options in [(texts, {}), (texts, {"encoding_format": "float"}), (texts, {"dimensions": 64}),
                           ([list(text.encode()) for text in texts], {})]:
        vectors, tokens = embed(given, **options)
        assert np.array_equal(vectors, expected) and tokens == 53
    assert np.array_equal(embed("one")[0], expected[:1]) and np.array_equal(embed(list(b"one"))[0], expected[:1])
    short = expected[:, :8] / np.linalg.norm(expected[:, :8], axis=1, keepdims=True)
    assert np.allclose(embed(texts, dimensions=8)[0], short, atol=1e-5)
    for body, param in [({"input": ["a", ""]}, "input[1]"), ({"input": []}, "input[0]"), ({"input": [999]}, "input[0]"),
                        ({"input": ["a"] * 2049}, "input"), ({"input": "a", "dimensions": 65}, "dimensions"),
                        ({"input": "a", "encoding_format": "hex"}, "encoding_format")]:
        assert refusal(both, 400, body, EMBEDDINGS)["param"] == param
    assert refusal(both, 400, {"input": "a" * 257}, EMBEDDINGS)["code"] == "context_length_exceeded"


def test_the_wrong_endpoint_for_the_blob(parrot, tmp_path):
    assert "is a language model" in refusal(parrot, 400, {"input": "a"}, EMBEDDINGS)["message"]
    write_vocabulary(tmp_path)
    (tmp_path / "mean.ork").write_text('vocabulary "."\ndim T <= 8\ninput ids : i32[T]\n'
                                       "output embedding = reshape(1 / (mean(cast(ids, f32), 0) - 97), [1, 1])\n")
    ork.compile(tmp_path / "mean.ork", tmp_path / "mean.bin")
    with Server(tmp_path / "mean.bin") as server:
        assert "use /v1/embeddings" in refusal(server, 400, {"messages": user("a")})["message"]
        assert "use /v1/embeddings" in refusal(server, 400, {"prompt": "a"}, COMPLETIONS)["message"]
        assert "not finite" in refusal(server, 500, {"input": "a"}, EMBEDDINGS)["message"]
        assert server.client.embeddings.create(model="any", input="bd").data[0].embedding == [0.5]


@pytest.mark.parametrize("param, value, words", [
    ("messages", None, "required"), ("messages", [], "at least 1"), ("messages", user("a") * 4097, "at most 4096"),
    ("n", 129, "128"), ("max_tokens", 0, "1"), ("temperature", -1, "0"), ("top_p", "high", "number"),
    ("stop", ["a"] * 17, "16"), ("logit_bias", {"288": 1}, "0 to 287"), ("stream_options", 1, "JSON object"),
    ("logit_bias", dict.fromkeys(range(1025), 1), "1024"), ("logprobs", True, "not supported"),
    ("audio", {"voice": "a"}, "not supported"), ("functions", [{"name": "f"}], "not supported"),
    ("tool_choice", "required", "not in 'tools'"), ("tool_choice", "any", "'auto'"),
    ("tools", [{"function": {"name": "f"}}] * 2, "same name"), ("response_format", {"type": "json_schema"}, "needs"),
    ("chat_template_kwargs", {"bos_token": "a"}, "cannot be set"),
    ("chat_template_kwargs", {"messages": "a"}, "cannot be set"), ("chat_template_kwargs", {"a": []}, "a string"),
], ids=lambda value: str(value)[:20])
def test_a_bad_field_of_a_chat_is_named(parrot, param, value, words):
    error = refusal(parrot, 400, {"messages": user("a"), "stream": True, param: value})
    assert (error["param"], error["type"]) == (param, "invalid_request_error") and words in error["message"]


def test_a_bad_part_of_a_field_is_named(parrot):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{"}}]}
    for fields, param, words in [
            ({"messages": user([{"type": "image_url"}])}, "messages[0].content", "'image_url' is not supported"),
            ({"messages": user(["a"])}, "messages[0].content", "JSON object"),
            ({"messages": [{"role": "<|im_end|>"}]}, "messages[0].role", "'user'"),
            ({"messages": [call]}, "messages[0].tool_calls[0].function.arguments", "EOF"),
            ({"tools": [{"function": {"name": 'a"b'}}]}, "tools[0].function.name", "pattern"),
            ({"response_format": {"type": "json_object", "schema": {}}}, "schema", "not supported"),
            ({"stop": "a" * 257}, "stop[0]", "256")]:
        error = refusal(parrot, 400, {"messages": user("a"), **fields})
        assert error["param"] == param and words in error["message"]


@pytest.mark.parametrize("param, value", [
    ("prompt", None), ("prompt", ""), ("prompt", []), ("prompt", [-1]), ("prompt", [2**70]), ("prompt", [True]),
    ("prompt", ["a", 1]), ("prompt", ["a"] * 129), ("logprobs", 0), ("suffix", "a"), ("best_of", 2)])
def test_a_bad_field_of_a_completion_is_named(parrot, param, value):
    assert refusal(parrot, 400, {"prompt": "a", param: value}, COMPLETIONS)["param"] == param


@pytest.mark.parametrize("body", [
    b"", b"{", b"[]", b"[" * 100_000, b'{"prompt": "\xff"}', b'{"prompt": "\\ud800"}',
    b'{"prompt": "a", "top_p": NaN}', b'{"prompt": "a", "top_p": 1e999}',
    b'{"prompt": "a", "seed": ' + b"9" * 10_000 + b"}"], ids=lambda body: repr(body[:30]))
def test_bad_json(parrot, body):
    assert refusal(parrot, 400, body, COMPLETIONS)["type"] == "invalid_request_error"


def test_unknown_paths_and_methods(parrot):
    for path in ["/v1/responses", "/docs", "/redoc", "/openapi.json"]:
        assert path in refusal(parrot, 404, None, path, "GET")["message"]
    refusal(parrot, 405, None, CHAT, "GET")


def headers_alone(server, headers):
    """A connection on which a request's body is still to come."""
    connection = server.connect()
    connection.request("POST", COMPLETIONS, headers={**server.headers, **headers})
    return connection


def test_the_key_is_checked_before_the_body_is_read(parrot):
    with pytest.raises(openai.AuthenticationError) as refused:
        parrot.client.with_options(api_key=KEY + "s").models.list()
    assert refused.value.code == "invalid_api_key"
    for wrong in ["", "Bearer ", KEY, f"Basic {KEY}", "Bearer sésame"]:
        assert headers_alone(parrot, {"Authorization": wrong, "Content-Length": "10"}).getresponse().status == 401
    refusal(parrot, 401, None, "/health", "GET", {"Authorization": ""})
    assert parrot.fetch(None, "/health", "GET", {"Authorization": f"bearer {KEY}", "Host": "board.test"})[0] == 200


def test_a_large_body_is_refused_before_it_ends(parrot):
    with pytest.raises(openai.APIStatusError) as refused:
        parrot.chat(user("a" * 10 * MAX_BODY))
    assert refused.value.code == "request_too_large" and refused.value.status_code == 413
    assert headers_alone(parrot, {"Content-Length": str(MAX_BODY + 1)}).getresponse().status == 413
    chunked = headers_alone(parrot, {"Transfer-Encoding": "chunked"})
    chunked.send(b"%x\r\n%s\r\n" % (MAX_BODY + 1, b" " * (MAX_BODY + 1)))
    assert chunked.getresponse().status == 413
    headers_alone(parrot, {"Content-Length": "10"}).close()
    assert parrot.fetch(json.dumps({"prompt": "a" + GO}).ljust(MAX_BODY), COMPLETIONS)[0] == 200


def test_a_web_page_cannot_use_a_server_that_has_no_key(both):
    body = {"prompt": "a", "max_tokens": 1}
    refusal(both, 415, body, COMPLETIONS, headers={"Content-Type": "text/plain"})
    refusal(both, 403, body, COMPLETIONS, headers={"Host": f"page.test:{both.port}"})
    asking = both.send(None, COMPLETIONS, "OPTIONS", {"Origin": "http://page.test"}).getresponse()
    assert asking.status == 405 and "Access-Control-Allow-Origin" not in asking.headers
    for host in ["localhost", "LOCALHOST:80", "[::1]:8000"]:
        headers = {"Host": host, "Content-Type": "application/json; charset=utf-8"}
        assert both.fetch(body, COMPLETIONS, headers=headers)[0] == 200
