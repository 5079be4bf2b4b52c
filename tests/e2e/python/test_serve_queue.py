"""`ork serve` with many clients, clients that leave or stall, a device that fails, and its start and end."""

import contextlib
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import ork
import pytest
from served import ENDLESS, Server, command, compile_parrot, script, user
from tiny_models import write_chat_model
from vnpu import vnpu_env

# A fifth of what an endless request takes. A client needs far fewer to leave, however busy the machine is.
FEW_STEPS = 50_000


@pytest.fixture(scope="module")
def parrot_blob(tmp_path_factory):
    return compile_parrot(tmp_path_factory.mktemp("parrot"))


@pytest.fixture(scope="module")
def parrot(parrot_blob):
    with Server(parrot_blob, "--max-queue", 3) as server:
        yield server


def start_endless(server):
    """Returns once the request has the model."""
    stream = server.chat(stream=True, **ENDLESS)
    next(stream)
    return stream


def test_twenty_clients_each_get_what_they_would_alone(tmp_path):
    # This model's logits depend on how a long prompt is cut into runs, and sampling lets a small difference show.
    blob = tmp_path / "model.bin"
    ork.compile(write_chat_model(tmp_path, width=128), blob, {"W": "i8", "CONTEXT": 1024, "CHUNK": 128})
    letters = "".join(np.random.default_rng(0).choice(list("abcdefgh "), 500))

    def talk(number, answer):
        messages = [{"role": "system", "content": letters[:500 - number % 2 * 10]}]
        for turn in range(3 if number % 3 == 2 else 1):
            messages += user(f"{number}, {turn}")
            messages += [{"role": "assistant", "content": answer(number, messages)}]
        return messages

    def alone(number, messages):
        model = ork.LanguageModel(blob, "sim", repeatable=True)
        return model.chat(messages, max_tokens=12, sampling=ork.Sampling(temperature=2, seed=number)).read()

    def served(number, messages):
        options = {"max_tokens": 12, "temperature": 2, "seed": number}
        if number % 2:
            chunks = server.chat(messages, stream=True, **options)
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        answer = server.chat(messages, **options)
        cached.append(answer.usage.prompt_tokens_details.cached_tokens)
        return answer.choices[0].message.content

    def client(number):
        endless = {**ENDLESS, "messages": [{"role": "system", "content": letters[:400 + number]}]}
        if number % 10 == 1:  # It leaves in the middle of its answer.
            with server.chat(stream=True, **endless) as stream:
                assert [next(stream).choices[0].delta.content for _ in range(3)] == ["", "a", "a"]
        elif number % 10 == 4:  # It leaves as soon as it is in the queue.
            server.chat(stream=True, **endless).close()
        elif number % 10 == 7:  # It does not wait for an answer that is not streamed.
            connection = server.send(endless)
            server.health()
            connection.close()
        return talk(number, served)

    cached = []
    with Server(blob) as server, ThreadPoolExecutor(20) as pool:
        chats = list(pool.map(client, range(20)))
        assert server.health()["requests"] == 0 and server.health()["steps"] < FEW_STEPS
    assert chats == [talk(number, alone) for number in range(20)]
    assert len({chat[2]["content"] for chat in chats}) == 20 and max(cached) > 256


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_frees_the_model(parrot, stream):
    before = parrot.health()["steps"]
    connection = parrot.send({**ENDLESS, "stream": stream})
    assert any(parrot.health()["steps"] > before + 5 for _ in range(5000))
    connection.close()
    assert parrot.chat(user(script("next"))).choices[0].message.content == "next"
    assert parrot.health()["steps"] - before < FEW_STEPS and parrot.health()["requests"] == 0


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_the_queue_never_runs(parrot, stream):
    messages = user(f"{stream} " * 100 + script("late"))
    with start_endless(parrot):
        connection = parrot.send({"messages": messages, "stream": stream})
        parrot.wait_for_requests(2)
        connection.close()
        parrot.wait_for_requests(1)
    cached = [parrot.chat(messages).usage.prompt_tokens_details.cached_tokens for _ in range(2)]
    assert cached[0] == 0 and cached[1] >= 256


def test_requests_wait_in_order_up_to_the_limit(parrot):
    # Only the request just before can have left a prompt's start in the cache.
    prompts = ["a" * 300, "a" * 600, "a" * 900]
    with start_endless(parrot):
        waiting = []
        for prompt in prompts:
            waiting.append(parrot.send({"messages": user(prompt + script(""))}))
            parrot.wait_for_requests(1 + len(waiting))
        with pytest.raises(openai.RateLimitError, match="lets 3 requests wait") as refused:
            parrot.chat(user("a"), stream=True)
        assert refused.value.code == "queue_full" and refused.value.response.headers["Retry-After"] == "5"
    usages = [json.load(connection.getresponse())["usage"] for connection in waiting]
    assert [usage["prompt_tokens_details"]["cached_tokens"] for usage in usages] == [0, 256, 512]


def test_a_client_that_does_not_read_holds_up_neither_others_nor_the_exit(parrot_blob):
    # Each chunk has the name, so this stream is larger than any socket's buffers.
    with Server(parrot_blob, "--name", "x" * 100_000) as server:
        body = {"messages": user(script("a" * 200)), "stream": True}
        slow, stalled = server.send(body).getresponse(), server.send(body).getresponse()
        assert server.chat(user(script("next"))).choices[0].message.content == "next"
        events = slow.read()
        assert events.count(b'"content": "a"') == 200 and events.endswith(b"[DONE]\n\n")
        server.process.terminate()
        assert server.wait() == 128 + signal.SIGTERM and stalled.status == 200


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGHUP, 129)])
def test_a_signal_ends_every_request_with_an_error(parrot_blob, number, status):
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, the server would ignore it too.
    with Server(parrot_blob) as server:
        signal.signal(signal.SIGHUP, previous)
        stream = start_endless(server)
        waiting = server.send(ENDLESS)
        server.wait_for_requests(2)
        server.process.send_signal(number)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(stream)
        assert waiting.getresponse().status == 503 and server.wait() == status


def test_more_signals_do_not_keep_the_device_from_closing_in_order(tools, chat_blob):
    with Server(chat_blob, device="auto", env=vnpu_env(tools, "rocket")) as server, start_endless(server):
        # This starts a child process while the device is open.
        server.chat(user("a"), stream=True, response_format={"type": "json_object"}).close()
        for _ in range(6000):
            server.process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.process.wait(0.01)
        assert server.wait() == 128 + signal.SIGINT and "(rocket)" in server.log and "ork-vnpu" not in server.log


def test_the_server_goes_on_after_the_device_fails(tools, chat_blob):
    faulty = {"LD_PRELOAD": str(tools.build / "lib/libork-vnpu.so"), "ORK_VNPU": "rknpu",
              "ORK_VNPU_FAULT": "timeout=100,hang=600"}
    options = {"messages": user("Hello"), "temperature": 0}
    with Server(chat_blob, device="auto", env=faulty) as server:
        first = server.chat(max_tokens=3, **options)
        assert first.system_fingerprint.endswith("rknpu") and "on the NPU" in server.log
        pieces = []
        with pytest.raises(openai.APIError, match="step") as failed:
            pieces.extend(server.chat(stream=True, **options))
        assert failed.value.type == "server_error" and len(pieces) > 1
        with pytest.raises(openai.InternalServerError, match="step"):
            server.chat(**options)
        assert server.chat(max_tokens=3, **options).choices == first.choices


def refused(arguments):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_a_port_in_use_is_named_before_the_model_is_read():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refused(command("absent.bin", "--port", taken.getsockname()[1]))


def test_an_open_address_without_a_key_gets_a_warning():
    assert "there is no --api-key" in refused(command("absent.bin", "--host", "0.0.0.0", "--port", 0))


def test_an_empty_key_is_refused():
    assert "not empty" in refused(command("absent.bin", "--api-key", "", "--port", 0))


def test_without_the_extra_it_says_how_to_install_it():
    program = "import sys, ork.cli; sys.modules['uvicorn'] = None; sys.exit(ork.cli.main())"
    assert "pip install '.[serve]'" in refused([sys.executable, "-c", program, "serve", "absent.bin", "--port", "0"])
