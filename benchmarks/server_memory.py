"""Prints the resident memory of `ork serve` over rounds of twenty clients at once.

    python benchmarks/server_memory.py                       a tiny model from the tests' fixtures
    python benchmarks/server_memory.py MODEL --rounds 10

Use a Python that has the package with its extra `serve`. Each round mixes streamed and whole answers, clients that
leave, answers held to a schema, and refused requests. The status is 1 if the memory grows in the last half.
"""

import argparse
import http.client
import itertools
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TINY_MODEL = Path(__file__).resolve().parents[1] / "tests/fixtures/models/qwen2.gguf"
# The tiny model has no template of its own.
TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}assistant:"
CLIENTS = 20
# The allocators' own drift is below this.
MOST_GROWTH_MIB = 1


def ask(port: int, number: int) -> None:
    """No two requests are the same, so a cache that only grows would show."""
    request = {"messages": [{"role": "user", "content": f"Say something about the number {number}."}],
               "max_tokens": 8, "seed": number, "stream": number % 2 == 0}
    kind = number % CLIENTS // 2
    leaves, is_refused = kind in (1, 5), kind == 8
    if leaves:
        request["max_tokens"] = 1000
    elif is_refused:
        request["temperature"] = -1
    elif kind == 3:
        schema = {"type": "object", "properties": {f"fact {number}": {"type": "string"}}}
        request["response_format"] = {"type": "json_schema", "json_schema": {"name": "fact", "schema": schema}}

    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/chat/completions", json.dumps(request), {"Content-Type": "application/json"})
    if not leaves:
        response = connection.getresponse()
        body = response.read()
        if response.status != (400 if is_refused else 200) or b'data: {"error"' in body:
            sys.exit(f"request {number} gave {response.status}: {body!r}")
    elif request["stream"]:
        with connection.getresponse() as response:
            response.readline()
    connection.close()


def wait_for_port(server: "subprocess.Popen[str]") -> int:
    assert server.stderr
    for line in server.stderr:
        print(line, end="", file=sys.stderr)
        if match := re.search(r":(\d+)/v1$", line):
            return int(match[1])
    sys.exit("the server did not start")


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def measure(server: "subprocess.Popen[str]", rounds: int) -> list[float]:
    port = wait_for_port(server)
    sizes = []
    print("| Requests | Resident MiB |\n|--:|--:|")
    with ThreadPoolExecutor(CLIENTS) as pool:
        for done in range(1, rounds + 1):
            list(pool.map(ask, itertools.repeat(port), range((done - 1) * CLIENTS, done * CLIENTS)))
            sizes.append(resident_mib(server.pid))
            if done == 1 or done % max(rounds // 10, 1) == 0:
                print(f"| {done * CLIENTS} | {sizes[-1]:.1f} |", flush=True)
    return sizes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--rounds", type=int, default=300)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        template = Path(folder, "template.jinja")
        template.write_text(TEMPLATE)
        model = [arguments.model] if arguments.model else [str(TINY_MODEL), "--template", str(template)]
        with subprocess.Popen([sys.executable, "-m", "ork", "serve", *model, "--port", "0"], stderr=subprocess.PIPE,
                              text=True) as server:
            try:
                sizes = measure(server, arguments.rounds)
            finally:
                server.terminate()
    growth = sizes[-1] - sizes[(len(sizes) - 1) // 2]
    print(f"\nIn the last half it grew by {growth:.1f} MiB.")
    return int(growth > MOST_GROWTH_MIB)


if __name__ == "__main__":
    sys.exit(main())
