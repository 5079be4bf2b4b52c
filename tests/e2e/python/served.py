"""A real `ork serve` process, and a model whose answers a test can script."""

import http.client
import json
import os
import re
import subprocess
import sys

import numpy as np
import openai
import ork
from openai.lib.streaming.chat import ChatCompletionStreamState
from tiny_models import CONTROLS, write_vocabulary
from weight_files import save_tensors

GO = "<|go|>"
SPECIAL = [*CONTROLS, GO, "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "<|tool_call|>", "<|python_tag|>"]
ADDED = ["<tool_call>", "</tool_call>"]
TOKENS = {name: 256 + index for index, name in enumerate(SPECIAL + ADDED)}
# A user's text cannot hold a special token, so a script has a control character in the place of each.
STAND_INS = {name: chr(0x10 + index) for index, name in enumerate(SPECIAL)}
BEGIN, FINISH = "\x02", "\x03"
CONTEXT = 2048
LOGITS = 288  # More than there are tokens, as in many real models.
TEMPLATE = ("{{ greeting }}{% for message in messages %}<|im_start|>{{ message.role }}:{{ message.content }}<|im_end|>"
            "{% endfor %}<|go|>")

PARROT = f"""
vocabulary "."
weights "table.safetensors"
meta "context" = {CONTEXT}
dim T <= 256
input ids : i32[T]
input pos : i32[1]
state history : i32[{CONTEXT}]
weight table : f32[{LOGITS}, {LOGITS}] = "table"
text = store(history, ids, pos)
end = pos + sum(ids * 0 + 1, 0, keepdims = 1)
places = arange({CONTEXT})
fn after_last(id) {{
  return max(where(text == id && places < end, places + 1, 0), axis = 0, keepdims = 1)
}}
output logits = gather(table, gather(text, after_last({ord(BEGIN)}) + end - after_last({TOKENS[GO]})))
"""


def compile_parrot(folder):
    """After <|go|>, it says the prompt's last script. With none, it says the prompt, with | for special tokens."""
    size = write_vocabulary(folder, TEMPLATE, SPECIAL, ADDED)
    says = np.arange(LOGITS)
    says[[TOKENS[name] for name in SPECIAL]] = ord("|")
    says[[ord(stand_in) for stand_in in STAND_INS.values()]] = [TOKENS[name] for name in STAND_INS]
    says[[ord(FINISH), TOKENS[GO]]] = TOKENS["<|im_end|>"]
    table = 60 * np.eye(LOGITS, dtype=np.float32)[says]
    # If a grammar forbids the script, it must forbid the padding too.
    table[:, size:] = 30
    save_tensors(folder / "table.safetensors", {"table": table})
    (folder / "parrot.ork").write_text(PARROT)
    ork.compile(folder / "parrot.ork", folder / "parrot.bin")
    return folder / "parrot.bin"


def script(answer):
    for name, stand_in in STAND_INS.items():
        answer = answer.replace(name, stand_in)
    return BEGIN + answer + FINISH


def user(content):
    return [{"role": "user", "content": content}]


# Fields that keep the parrot talking for some 250,000 steps.
ENDLESS = {"messages": user("a"), "n": 128, "logit_bias": {ord("a"): 100}}


def command(*arguments):
    return [sys.executable, "-m", "ork", "serve", *map(str, arguments)]


class Server:
    def __init__(self, blob, *options, key="unused", device="sim", env={}):
        self.process = subprocess.Popen(command(blob, "--port", 0, "--device", device, *options), text=True,
                                        stderr=subprocess.PIPE, env={**os.environ, **env})
        self.log = ""
        for line in self.process.stderr:
            self.log += line
            if match := re.search(r"at (http://127\.0\.0\.1:(\d+)/v1)$", line):
                break
        else:
            raise AssertionError(self.log)
        self.port = int(match[2])
        self.headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        self.client = openai.OpenAI(base_url=match[1], api_key=key, max_retries=0, timeout=120,
                                    http_client=openai.DefaultHttpxClient(trust_env=False))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.close()
        self.process.terminate()
        self.wait()

    def wait(self):
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
        self.log += self.process.stderr.read()
        assert "Traceback" not in self.log, self.log
        return self.process.returncode

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def send(self, body, path="/v1/chat/completions", method="POST", headers={}):
        """Returns the connection, without waiting for the response."""
        connection = self.connect()
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           {**self.headers, **headers})
        return connection

    def fetch(self, *arguments, **options):
        with self.send(*arguments, **options).getresponse() as response:
            return response.status, json.load(response)

    def health(self):
        return self.fetch(None, "/health", "GET")[1]

    def wait_for_requests(self, count):
        assert any(self.health()["requests"] == count for _ in range(5000))

    def chat(self, messages, **options):
        return self.client.chat.completions.create(model="any", messages=messages, **options)

    def answer(self, messages, **options):
        """The content, calls and finish reason, which must be the same whether they are streamed or not."""
        whole = self.chat(messages, **options).choices[0]
        state = ChatCompletionStreamState()
        for chunk in self.chat(messages, stream=True, **options):
            state.handle_chunk(chunk)
        assert outcome(state.current_completion_snapshot.choices[0]) == outcome(whole)
        return outcome(whole)


def outcome(choice):
    calls = choice.message.tool_calls or []
    assert choice.message.role == "assistant" and len({call.id for call in calls}) == len(calls)
    return (choice.message.content or "", [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            choice.finish_reason)
