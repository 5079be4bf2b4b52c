"""Quantised products, against the same quantisation done in NumPy."""

import numpy as np
import pytest
from compiled import forms, normal, places, relative_error, report, silu, with_weights
from test_activations import FUNCTIONS


def quantised_rows(x, levels):
    x = x.astype(np.float32)
    scale = np.abs(x).max(-1, keepdims=True) / np.float32(levels)
    return np.rint(x / np.where(scale == 0, 1, scale)) * scale.astype(np.float64)


def quantised_weights(w, kind):
    bits, _, group = kind[1:].partition("g")
    group = int(group or w.shape[1])
    parts = []
    for first in range(0, w.shape[1], group):
        part = w[:, first:first + group]
        if bits == "8":
            parts.append(quantised_rows(part, 127))
            continue
        scale = np.take_along_axis(part, np.abs(part).argmax(1)[:, None], 1) / np.float32(-8)
        # One scale for a whole filter may clip it.
        shares = 1 - np.float32(0.06) * np.arange(8 if group >= w.shape[1] else 1, dtype=np.float32)
        scales = scale * shares[:, None, None]
        tried = np.clip(np.rint(part / np.where(scales == 0, 1, scales)), -8, 7) * scales.astype(np.float64)
        parts.append(tried[((tried - part) ** 2).sum(2).argmin(0), np.arange(len(part))])
    return np.concatenate(parts, 1)


@pytest.mark.parametrize("kind, act", [("i8", "i8"), ("i8g32", "i8"), ("i8g128", "i8"), ("i4", "i8"), ("i4g32", "i8"),
                                       ("i4g128", "i8"), ("i4g1024", "i8"), ("i4g4096", "i8"), ("i4", "i4"),
                                       ("i4g64", "i4")])
@pytest.mark.parametrize("k", [172, 2500])
def test_dynamic_quantisation(tools, chip, kind, act, k):
    w, bias, x = normal(1, 70, k, dtype=np.float32), normal(2, 70, dtype=np.float32), normal(3, 37, k, dtype=np.float32)
    w[5] = 0
    x[1] = 0
    x[2] *= 1000
    source = with_weights(tools, f'dim M <= 37\ninput x : f32[M, {k}]\nweight w : {kind}[70, {k}] = "w"\n'
                                 f'weight b : f32[70] = "b"\noutput y = linear(x, w, b, act = {act})\n', w=w, b=bias)
    wanted = quantised_rows(x, 127 if act == "i8" else 7) @ quantised_weights(w, kind).T + bias
    for flags in ([], ["--forms=recorded"], ["--mode=batch"]) if chip == "rk3588" else ([], ["--cores=2"]):
        blob = tools.compile(source, "--no-precondition", *flags)
        for rows in (1, 37):
            y, = tools.infer(blob, {"x": x[:rows]}, ["y"])
            assert max(relative_error(got, row) for got, row in zip(y, wanted)) < 1e-4


@pytest.mark.parametrize("kind", ["i4", "i4g32", "i4g128"])
def test_the_rk3576_keeps_the_rows_of_an_int4_product_in_f16(tools, kind):
    tools.chip = "rk3576"
    w, x = normal(1, 70, 2500, dtype=np.float32), normal(3, 90, 2500).astype(np.float32)
    x[2] *= 2**20
    source = with_weights(tools, f'dim M <= 90\ninput x : f32[M, 2500]\nweight w : {kind}[70, 2500] = "w"\n'
                                 "output y = linear(x, w)\n", w=w)
    assert forms(report(tools, source, "--no-precondition", "--verify")) == {"matmul.i4-f32.stream"}
    wanted = x.astype(np.float64) @ quantised_weights(w, kind).T
    for rows in (1, 3, 90):
        y, = tools.infer("model.bin", {"x": x[:rows]}, ["y"])
        assert max(relative_error(got, row) for got, row in zip(y, wanted)) < 1e-5


def test_one_host_pass_on_each_side_of_products_that_share_an_input(tools):
    source = tools.write("input x : f16[8, 256]\nweight n : f32[256] = random(0)\n"
                         "weight g : i8[512, 256] = random(1)\nweight u : i8[512, 256] = random(2)\n"
                         "weight d : i4g32[256, 512] = random(3)\nh = rmsnorm(x, n, eps = 1e-5)\n"
                         "output y = x + linear(silu(linear(h, g)) * linear(h, u), d)\n")
    schedule = report(tools, source)["schedules"][0]
    assert [layer["operations"] for layer in schedule["layers"]] == [
        "rmsnorm, hadamard, quantise rows", "linear", "linear",
        "dequantise, cast, silu, dequantise, cast, multiply, hadamard, quantise rows", "linear",
        "dequantise, cast, add, output"]
    assert schedule["totals"]["submits"] == 2


@pytest.mark.parametrize("function", ["", "relu", "silu", "gelu", "gelu_tanh", "sigmoid", "tanh"])
@pytest.mark.parametrize("scale", [1 / 127, 4 / 127, 0.2])
def test_static_int8_is_within_a_count_in_the_output_stage(tools, function, scale):
    w = normal(1, 100, 300, scale=0.1, dtype=np.float32) * np.geomspace(0.01, 3, 100, dtype=np.float32)[:, None]
    w[7] = 0
    bias, x = normal(2, 100, dtype=np.float32), normal(3, 40, 300, dtype=np.float32)
    source = with_weights(tools, 'input x : f32[40, 300]\nweight w : i8[100, 300] = "w"\nweight b : f32[100] = "b"\n'
                                 f'output y = quantize({function}(linear(quantize(x, 0.03125), w, b)), {scale})\n',
                          w=w, b=bias)
    assert all("+requant" in form for form in forms(report(tools, source)))
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    sums = np.clip(np.rint(x * 32), -128, 127) / 32 @ quantised_weights(w, "i8").T + bias
    counts = np.clip({**FUNCTIONS, "": lambda v: v}[function](sums) / scale, -128, 127)
    assert np.abs(y - counts).max() < 1 and (y == np.rint(counts)).mean() > 0.97


def test_static_int8_falls_back_to_the_host_when_a_sum_needs_several_slices(tools):
    w, x = normal(1, 32, 3000, scale=0.02, dtype=np.float32), normal(3, 8, 3000, dtype=np.float32)
    source = with_weights(tools, 'input x : f32[8, 3000]\nweight w : i8[32, 3000] = "w"\n'
                                 'output y = quantize(silu(linear(quantize(x, 0.03125), w)), 0.03125)\n', w=w)
    schedule = report(tools, source)["schedules"][0]
    assert any("one slice" in entry["reason"] for entry in schedule["left_on_host"])
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    assert np.abs(y - silu(np.clip(np.rint(x * 32), -128, 127) / 32 @ quantised_weights(w, "i8").T) * 32).max() < 0.7


@pytest.mark.parametrize("ratio, fused", [(1e3, True), (1e5, False), (1e7, False)])
def test_one_large_channel_leaves_the_others_their_levels(tools, ratio, fused):
    w, x = normal(1, 32, 512, dtype=np.float32) / ratio, np.rint(normal(2, 16, 512, scale=30, dtype=np.float32))
    w[0] *= ratio
    source = with_weights(tools, 'input x : f32[16, 512]\nweight w : i8[32, 512] = "w"\n'
                                 f'output y = quantize(linear(quantize(x, 1), w), {24 / ratio})\n', w=w)
    assert any("+requant" in form for form in forms(report(tools, source))) == fused
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    counts = np.clip(np.clip(x, -128, 127) @ w.T.astype(np.float64) * ratio / 24, -128, 127)
    assert np.abs(y - counts)[:, 1:].max() < 1.5


def test_the_static_example_is_one_submit_within_a_count_of_the_reference(tools):
    source = tools.root / "examples" / "static-int8.ork"
    for flags in ([], ["--mode=stream"], ["--cores=1"]):
        facts = report(tools, source, "--verify", *flags)
        for schedule in facts["schedules"]:
            assert schedule["totals"]["submits"] == 1 and places(schedule)[:3] == ["host", "npu", "npu"]
        assert facts["verify"]["outputs"][0]["max_error"] <= 1
    facts = report(tools, source, "--verify", "--forms=recorded")
    assert facts["verify"]["outputs"][0]["max_error"] <= 1


@pytest.mark.parametrize("kind, value, words", [
    ("f16", np.nan, "is NaN at [2, 5]"), ("i8", np.inf, "is infinite at [2, 5]"), ("i4", np.nan, "is NaN at [2, 5]"),
    ("f16", 70000, "has 70000 at [2, 5], which is too large for f16"), ("bf16", 3.4e38, "too large for bf16")])
@pytest.mark.parametrize("use", ["linear(x, w)", "x @ w"])
def test_a_weight_that_does_not_fit_is_named(tools, kind, value, words, use):
    w = np.ones((600, 600), np.float32)
    w[2, 5] = value
    source = with_weights(tools, f'input x : f16[1, 600]\nweight w : {kind}[600, 600] = "layer.w"\noutput y = {use}\n',
                          **{"layer.w": w})
    message = tools.run("orkc", source, "-o", "model.bin", status=1).stderr
    assert "model.ork:3:" in message and "tensor 'layer.w'" in message and words in message
    assert not (tools.folder / "model.bin").exists()


def test_a_bias_that_is_not_finite_is_named(tools):
    source = with_weights(tools, 'input x : f16[1, 4]\nweight w : f16[3, 4] = random(1)\nweight b : f32[3] = "b"\n'
                                 'output y = linear(x, w, b)\n', b=np.array([0, np.nan, 0], np.float32))
    assert "tensor 'b' is NaN at [1]" in tools.run("orkc", source, status=1).stderr


@pytest.mark.parametrize("kind, sums", [("i4g32", 7), ("i8g128", 2), ("i4g256", None), ("i8", None), ("i4", None)])
def test_a_type_with_groups_warns_of_its_cost_once(tools, kind, sums):
    source = tools.write(f"input x : f16[4, 200]\nweight a : {kind}[200, 64] = random(1)\n"
                         f"weight b : {kind}[64, 200] = random(2)\noutput y = x @ a + linear(x, b)\n")
    warnings = [line for line in tools.run("orkc", source, "--verify").stderr.splitlines() if "is slow" in line]
    assert len(warnings) == (1 if sums else 0)
    assert not sums or f"{kind} is slow on this NPU: it writes {sums} sums for each result" in warnings[0]


def test_a_relu_gives_zero_for_inputs_that_oppose_every_weight(tools, chip):
    """The RK3576's ReLU is a shift, which must be long enough for the most negative sum."""
    levels = np.random.default_rng(1).integers(-127, 128, (32, 1024))
    levels[:, 0] = 127
    x = np.where(levels > 0, -128, 127)
    source = with_weights(tools, """input x : f32[32, 1024]
        input map : f32[1, 1024, 4, 8]
        weight w : i8[32, 1024] = "w"
        weight filters : i8[32, 1024, 1, 1] = "filters"
        output y = quantize(relu(linear(quantize(x, 1), w)), 0.5)
        output z = quantize(relu(conv(quantize(map, 1), filters)), 0.5)
        """, w=np.float32(levels / 1024), filters=np.float32(levels / 1024).reshape(32, 1024, 1, 1))
    assert {"matmul.i8.stream+requant+relu", "conv.i8+requant+relu"} <= forms(report(tools, source, "--mode=stream"))
    y, z = tools.infer("model.bin", {"x": np.float32(x), "map": np.float32(x.T).reshape(1, 1024, 4, 8)}, ["y", "z"])
    sums = x @ levels.T / 512
    assert sums.min() < -4 * 4096
    for got in y, z.reshape(32, 32).T:
        assert not got[sums < 0].any() and np.abs(got - sums.clip(0, 127)).max() <= 1
