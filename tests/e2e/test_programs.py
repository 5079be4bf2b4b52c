"""The trained models, against their references."""

import numpy as np
import pytest
from compiled import normal, places, read_safetensors, relative_error, report, silu


@pytest.mark.parametrize("flags", [[], ["-O0"], ["--forms=recorded"], ["--mode=batch"]], ids=" ".join)
def test_ffn(tools, shared, flags):
    blob = tools.compile(shared / "programs" / "ffn.ork", *flags)
    tensors = read_safetensors(shared / "models" / "stories260K" / "model.safetensors")
    gain, gate, up, down = (tensors[f"model.layers.0.{name}.weight"] for name in (
        "post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"))
    for rows in (1, 3, 37, 128):
        for size in (0.05, 1):
            x = normal(rows, rows, 64, scale=size).astype(np.float64)
            h = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * gain
            y, = tools.infer(blob, {"x": x}, ["y"])
            assert relative_error(y, x + (silu(h @ gate.T) * (h @ up.T)) @ down.T) < 0.005


def test_ffn_is_one_submit_with_silu_in_the_gates_own_task(tools, shared):
    for schedule in report(tools, shared / "programs" / "ffn.ork")["schedules"]:
        assert places(schedule) == ["host", "npu", "npu", "npu", "host"] and schedule["totals"]["submits"] == 1
        listing = tools.run("orkc", f"--dump={schedule['layers'][1]['step']}", "model.bin").stdout
        assert "matmul.f16.stream+signed_table" in listing and "eltwise.table" not in listing


@pytest.mark.parametrize("forms", ["all", "recorded"])
@pytest.mark.parametrize("name, kind, limit", [("mlp-mnist", "f16", 0.06), ("mlp-mnist", "i8", 0.4),
                                               ("mlp-mnist", "i4g32", 3.5), ("vit-mnist", "f16", 0.03)])
def test_classifiers(tools, chip, shared, name, kind, limit, forms):
    blob = tools.compile(shared / "programs" / f"{name}.ork", f"-DW={kind}", "--forms", forms)
    x, wanted = (np.load(shared / "models" / name / file) for file in ("input.npy", "logits.npy"))
    for rows in (32, 5, 1):
        logits, = tools.infer(blob, {"x": x[:rows]}, ["logits"])
        print(name, kind, rows, np.abs(logits - wanted[:rows]).max())
        assert np.abs(logits - wanted[:rows]).max() < limit
        assert (logits.argmax(1) == wanted[:rows].argmax(1)).all()


def llama_logits(tools, shared, kind, pieces):
    """Runs the reference's 64 tokens in pieces, through the C interface, which keeps the cache between runs."""
    blob = tools.compile(shared / "programs" / "llama.ork", f"-DW={kind}")
    greedy = (shared / "models" / "stories260K" / "greedy_ids.txt").read_text().split()
    done = tools.run("../tests/feed_tokens", blob, "logits.f16", ",".join(map(str, pieces)), "1", *greedy[:63])
    assert done.stdout == ""
    return np.fromfile(tools.folder / "logits.f16", np.float16).reshape(64, 512)


@pytest.mark.parametrize("pieces", [[64], [1] * 64, [5, 1, 17, 2, 33, 6]], ids=["prefill", "steps", "uneven"])
@pytest.mark.parametrize("kind, limit, same", [("f16", 0.1, 64), ("i8", 1.0, 61)])
def test_llama(tools, chip, shared, pieces, kind, limit, same):
    logits = llama_logits(tools, shared, kind, pieces)
    wanted = np.load(shared / "models" / "stories260K" / "logits.npy")
    print(kind, np.abs(logits - wanted).max(), (logits.argmax(1) == wanted.argmax(1)).sum())
    assert np.abs(logits - wanted).max() < limit
    assert (logits.argmax(1) == wanted.argmax(1)).sum() >= same
