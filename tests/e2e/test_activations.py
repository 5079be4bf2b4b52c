"""Activations on the NPU, at every finite fp16 input."""

import math

import numpy as np
import pytest
from compiled import forms, normal, relative_error, report, silu, with_weights

FUNCTIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": silu,
    "gelu": lambda x: x * 0.5 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x * 0.5 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x ** 3))),
    "sigmoid": lambda x: 0.5 * (1 + np.tanh(x / 2)),
    "tanh": np.tanh,
}
EVERY_HALF = np.arange(65536, dtype=np.uint16).view(np.float16).reshape(-1, 32)


def activate(tools, function, expression, limit, *flags):
    """Identity products carry each value into the activation and out of it unchanged."""
    x = np.where(np.abs(EVERY_HALF) <= limit, EVERY_HALF, 0).astype(np.float16)
    source = with_weights(tools, 'input x : f16[2048, 32]\nweight w : f16[32, 32] = "w"\n'
                                 f'output y = linear({function}({expression}), w)\n', w=np.eye(32, dtype=np.float32))
    facts = report(tools, source, *flags)
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    return y, x.astype(np.float64), facts


def check(tools, function, expression, limit, *flags):
    y, x, facts = activate(tools, function, expression, limit, *flags)
    wanted = FUNCTIONS[function](x)
    assert (np.abs(y - wanted) <= 0.004 + 0.003 * np.abs(wanted) + 0.0001 * np.abs(x)).all()
    return facts


@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_range(tools, function):
    facts = check(tools, function, "linear(x, w)", 65504)
    assert facts["schedules"][0]["totals"]["submits"] == 1
    gated = {"eltwise.table.f16", "eltwise.mul.f16"} <= forms(facts)
    assert gated == (function in ("silu", "gelu", "gelu_tanh"))


@pytest.mark.parametrize("function", ["silu", "gelu", "gelu_tanh"])
def test_a_promised_range_fuses_the_one_step_table(tools, function):
    facts = check(tools, function, "bound(linear(x, w), 16)", 16)
    assert any(form.startswith("matmul") and "+signed_table" in form for form in forms(facts))
    assert not any(form.startswith("eltwise") for form in forms(facts))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("flag", ["--forms=recorded", "-O0"])
def test_without_derived_forms(tools, function, flag):
    facts = check(tools, function, "bound(linear(x, w), 16)", 16, flag)
    assert {entry["evidence"] for entry in facts["forms"]} == {"recorded"}


@pytest.mark.parametrize("expression, fused", [
    ("linear(rmsnorm(x, g, eps = 1e-5), w)", True),  # 8 * ||w|| = 12
    ("linear(rmsnorm(x, g, eps = 1e-5), w, b)", False),  # 12 + 5
    ("linear(layernorm(x, g, g, eps = 1e-5), w)", False),  # 12 + 12
    ("linear(rmsnorm(x, g, eps = 1e-5) * 2, w)", False),
    ("linear(l2norm(x, eps = 1e-5), w, b)", True),
    ("linear(bound(x, 1), w)", True),  # sum |w| = 12
    ("linear(bound(x, 1.5), w)", False),
    ("linear(tanh(x), w)", True),
    ("bound(linear(x, w), 17)", False),
    ("linear(x, w)", False)])
def test_the_one_step_table_needs_a_proof(tools, expression, fused):
    source = with_weights(tools, 'input x : f16[16, 64]\nweight w : f16[64, 64] = "w"\nweight g : f32[64] = "g"\n'
                                 f'weight b : f32[64] = "b"\noutput y = linear(silu({expression}), w)\n',
                          w=np.full((64, 64), 0.1875, np.float32), g=np.ones(64, np.float32),
                          b=np.full(64, 5, np.float32))
    # Equal values reach the proved bounds.
    x = np.clip(normal(1, 16, 64), -1, 1)
    x[0], x[1] = 1, -1
    np.save(tools.folder / "x.npy", x)
    facts = report(tools, source, "--verify", "--input", "x=x.npy")
    assert any("signed_table" in form for form in forms(facts)) == fused
    assert facts["verify"]["outputs"][0]["relative_l2_error"] < 0.002


@pytest.mark.parametrize("function", ["silu", "gelu", "gelu_tanh", "tanh"])
@pytest.mark.parametrize("limit", [0.5, 1, 2, 3, 8])
def test_a_table_is_fitted_to_its_range(tools, function, limit):
    y, x, facts = activate(tools, function, f"bound(linear(x, w), {limit})", limit)
    assert any("+signed_table" in form for form in forms(facts))
    wanted = FUNCTIONS[function](x)
    assert (np.abs(y - wanted) <= limit / 4000 + 0.002 * np.abs(wanted)).all()


@pytest.mark.parametrize("function", ["silu", "gelu", "gelu_tanh", "tanh"])
@pytest.mark.parametrize("gain", [1, 0.3, 0.1, 0.03, 0.003])
@pytest.mark.parametrize("width", [64, 1024])
def test_small_values_keep_their_accuracy(tools, function, gain, width):
    x, w = normal(1, 32, width), normal(2, 64, width, scale=0.25 / math.sqrt(width), dtype=np.float32)
    source = with_weights(tools, f'input x : f16[32, {width}]\nweight w : f16[64, {width}] = "w"\n'
                                 f'weight g : f32[{width}] = "g"\nweight back : f16[64, 64] = "back"\n'
                                 f'output y = linear({function}(linear(rmsnorm(x, g) * {gain}, w)), back)\n',
                          w=w, g=np.ones(width, np.float32), back=np.eye(64, dtype=np.float32))
    y, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    rows = x.astype(np.float64) / np.sqrt(np.mean(x.astype(np.float64) ** 2, axis=1, keepdims=True))
    assert relative_error(y, FUNCTIONS[function](rows * gain @ w.T)) < 0.01


def test_where_the_npu_departs_from_ieee(tools):
    """The table in docs/forms.md."""
    inf, nan = np.inf, np.nan
    cases = [(1, -0.0, -inf, inf), (inf, -1, -inf, inf), (inf, inf, nan, inf), (-inf, inf, nan, -inf), (0, 0, nan, nan)]
    a, b = np.ones((2, 2048, 32), np.float16)
    for row, (numerator, denominator, _, _) in enumerate(cases):
        a[row], b[row] = numerator, denominator
    source = with_weights(tools, 'input a : f16[2048, 32]\ninput b : f16[2048, 32]\nweight w : f16[32, 32] = "w"\n'
                                 'output q = linear(linear(a, w) / b, w)\noutput s = sigmoid(linear(a - a, w))\n',
                          w=np.full((32, 32), 1 / 32, np.float32))
    for flags, column, sigmoid_of_nan in [(["-O0"], 2, nan), ([], 3, 1)]:
        q, s = tools.infer(tools.compile(source, *flags), {"a": a, "b": b}, ["q", "s"])
        np.testing.assert_array_equal(q[:len(cases), 0], [case[column] for case in cases])
        np.testing.assert_array_equal(s[1], sigmoid_of_nan)
