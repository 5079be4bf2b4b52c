"""Attention on the host, and as two products on the NPU, against NumPy."""

import numpy as np
import pytest
from compiled import attention, normal, relative_error, report, slow_host


def on_npu(schedule):
    return any(layer["place"] == "npu" and layer["runs"] for layer in schedule["layers"])


CACHED = ("dim T <= 40\ninput q : f16[T, 96]\ninput k : f16[600, 48]\ninput v : f16[600, 48]\ninput pos : i32[1]\n"
          "output y = attention(q, k, v, head = 24, causal = pos)\n")


@pytest.mark.parametrize("npu", [False, True])
def test_every_position_finds_its_version(tools, chip, npu):
    facts = report(tools, tools.write(CACHED), *(slow_host(tools) if npu else []))
    assert on_npu(facts["schedules"][-1]) == npu
    for rows, position in [(40, 0), (40, 88), (40, 89), (33, 216), (33, 217), (7, 240), (7, 241), (40, 560), (1, 599)]:
        q, k, v = normal(1, rows, 96), normal(2, 600, 48), normal(3, 600, 48)
        wanted = attention(q, k, v, 24, position)
        # What lies beyond the last query must not reach the result.
        k[position + rows:], v[position + rows:] = np.nan, np.inf
        y, = tools.infer("model.bin", {"q": q, "k": k, "v": v, "pos": np.array([position])}, ["y"])
        assert relative_error(y, wanted) < 0.002, (rows, position)


@pytest.mark.parametrize("npu", [False, True])
@pytest.mark.parametrize("mask_shape", ["[T, T]", "[B, 1, 1, T]", "[4, T, T]", "[B, 4, T, T]"])
def test_batches_and_masks(tools, chip, npu, mask_shape):
    source = tools.write("dim B <= 3\ndim T <= 20\ninput q : f32[B, T, 32]\ninput k : f16[B, T, 16]\n"
                         f"input v : f16[B, T, 16]\ninput m : f32{mask_shape}\n"
                         "output y = attention(q, k, v, head = 8, mask = m)\n")
    assert on_npu(report(tools, source, *(slow_host(tools) if npu else []))["schedules"][-1]) == npu
    for sizes in ({"B": 3, "T": 20}, {"B": 2, "T": 17}):
        q, k, v = (normal(seed, sizes["B"], sizes["T"], width) for seed, width in enumerate((32, 16, 16)))
        mask = normal(4, *eval(mask_shape, dict(sizes)), scale=3)
        y, = tools.infer("model.bin", {"q": q, "k": k, "v": v, "m": mask}, ["y"])
        assert relative_error(y, attention(q, k, v, 8, mask=mask)) < 0.002


def test_decode_is_on_the_host_and_a_late_prefill_on_the_npu(tools):
    source = tools.write("dim T <= 128\ninput q : f16[T, 2048]\ninput k : f16[2048, 1024]\ninput v : f16[2048, 1024]\n"
                         "input pos : i32[1]\noutput y = attention(q, k, v, head = 128, causal = pos)\n")
    late, early = report(tools, source, "--position=1900"), report(tools, source)
    assert on_npu(late["schedules"][-1]) and not on_npu(late["schedules"][0]) and not on_npu(early["schedules"][-1])


def test_f32_keys_and_values_are_never_narrowed(tools):
    source = tools.write("input x : f32[40, 32]\noutput y = attention(x, x + 1000, x * 1e5, head = 8)\n")
    x = normal(1, 40, 32, dtype=np.float32)
    y, = tools.infer(tools.compile(source, *slow_host(tools)), {"x": x}, ["y"])
    assert relative_error(y, attention(x, x + 1000, x * 1e5, 8)) < 0.001


@pytest.mark.parametrize("batches", [(), (2,)])
def test_queries_past_f16_are_scaled_to_fit(tools, chip, batches):
    q, k, v = normal(1, *batches, 40, 96, dtype=np.float32), normal(2, *batches, 50, 48), normal(3, *batches, 50, 48)
    # Large queries meet small keys in every other channel, so the scores stay moderate.
    q[..., ::3, ::2] *= 1e5
    k[..., ::2] /= 2**15
    source = tools.write(f"input q : f32{list(q.shape)}\ninput k : f16{list(k.shape)}\ninput v : f16{list(v.shape)}\n"
                         "output y = attention(q, k, v, head = 24)\n")
    assert on_npu(report(tools, source, *slow_host(tools))["schedules"][-1])
    y, = tools.infer(tools.compile(source, *slow_host(tools)), {"q": q, "k": k, "v": v}, ["y"])
    assert relative_error(y, attention(q, k, v, 24)) < 0.002
    tools.run("orkc", source, *slow_host(tools), "--verify", *(f"--input={name}=in.{name}.npy" for name in "qkv"))
