"""llama.cpp's own programs, unmodified."""

import collections
import json
import pydoc_data.topics
import re
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import huggingface_hub
import pytest
from gguf_models import convert_smollm
from llama_programs import DEVICES, Llama, Run

# Each type, with few rows and with many, on int8 and on f16, with experts, and fused.
SAMPLE_OF_OPS = r"m=16,n=9,k=256,bs=\[1,1\],nr=\[1,1\]|n_mats=4,n_used=2,b=0,m=512,n=17,|skip=1"
# Real prose that every Python has. On fewer windows, chance alone moves a perplexity by half a percent.
TEXT = " ".join(" ".join(pydoc_data.topics.topics[topic] for topic in ["execmodel", "objects", "types"]).split())
WINDOW, WINDOWS = 512, 12
LAYERS, WIDTH, LAYER_MACS = 30, 576, 2 * 576 * (576 + 192) + 3 * 576 * 1536


@pytest.mark.parametrize("device", DEVICES)
def test_backend_ops(request, llama, program, record_property, device):
    sample = [] if request.config.getoption("--all-ops") else ["-p", SAMPLE_OF_OPS]
    run = llama.run(program("test-backend-ops"), "test", "-b", "ORK", *sample, device=device)
    verdicts = re.findall(r"  (\w+)\(.*\): \S*?(OK|FAIL)", run.stdout.decode())
    passed = collections.Counter(op for op, verdict in verdicts if verdict == "OK")
    record_property("figure", f"test-backend-ops on {device}: {passed.total()} of {len(verdicts)}: {dict(passed)}")
    assert passed.total() == len(verdicts) and passed["MUL_MAT"] > 20 and passed["MUL_MAT_ID"] > 20
    # So none was handed back to the CPU.
    assert run.messages == [] and run.totals["compiled"] >= passed["MUL_MAT"] + 4 * passed["MUL_MAT_ID"]


@pytest.fixture(scope="module")
def smollm(build, programs, program, tmp_path_factory):
    """The files by their types, and a runner whose cache lasts from test to test."""
    quantize = program("llama-quantize")
    try:
        model = huggingface_hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct",
                                                  allow_patterns=["*.json", "*.safetensors", "*.txt"])
    except OSError as error:
        pytest.skip(f"SmolLM2 could not be downloaded: {error}")
    llama = Llama(build, programs, tmp_path_factory.mktemp("smollm"))
    floats = convert_smollm(Path(model), llama.folder / "F32.gguf")
    for kind in ["Q8_0", "Q4_0"]:
        llama.run(quantize, floats, llama.folder / f"{kind}.gguf", kind, device="cpu")
    floats.unlink()
    return llama


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
def test_perplexity_is_the_cpus(smollm, program, record_property, kind):
    text = smollm.folder / "text.txt"
    text.write_text(TEXT, encoding="utf-8")
    on_cpu, found = (smollm.run(program("llama-perplexity"), "-m", smollm.folder / f"{kind}.gguf", "-f", text, "-c",
                                WINDOW, "-b", WINDOW, "--chunks", WINDOWS, "--no-warmup", "-lv", 4, device=device)
                     for device in ["cpu", "sim"])
    expected, perplexity = (float(re.search(r"Final estimate: PPL = (\S+)", run.log)[1]) for run in [on_cpu, found])
    # llama-perplexity scores half of a window. The CPU keeps the attention, in which a token sees half of it too.
    all_macs = WINDOWS * WINDOW * (LAYERS * (LAYER_MACS + WIDTH * (WINDOW + 1)) + 49152 * WIDTH / 2)
    share = found.totals["macs"] / all_macs
    # The output projection takes its 256 rows in two runs.
    submits = (found.totals["submits"] / WINDOWS - 2) / LAYERS
    record_property("figure", f"SmolLM2 {kind}: perplexity {perplexity}, and {expected} on the CPU; "
                              f"{share:.1%} of the MACs on the NPU, in {submits:g} submits a layer")
    assert perplexity == pytest.approx(expected, rel=0.01) and 0.9 <= share < 1 and submits <= 4


def ask_when_ready(server, port, question):
    body = json.dumps({"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 16})
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/chat/completions", body.encode(),
                                     {"Content-Type": "application/json"})
    deadline = time.monotonic() + 600
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
                return json.load(reply)["choices"][0]["message"]["content"]
        except OSError:
            time.sleep(0.2)
    return "no answer"


@pytest.mark.parametrize("device", ["sim", "rknpu"])
def test_the_server_answers(smollm, program, tmp_path, device):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    command = [program("llama-server"), "-m", smollm.folder / "Q8_0.gguf", "-c", 1024, "--port", port, "-lv", 4]
    with open(tmp_path / "log", "w") as log, subprocess.Popen(map(str, command), env=smollm.environment(device),
                                                              stderr=log) as server:
        try:
            answer = ask_when_ready(server, port, "What is the capital of France?")
        finally:
            server.terminate()
    run = Run(b"", (tmp_path / "log").read_text(errors="replace"))
    assert "Paris" in answer and server.returncode == 0, run.log[-3000:]
    assert run.totals["macs"] > 30 * (LAYERS - 1) * LAYER_MACS
