"""Operands that are too large for f16, in products that the NPU computes in f16."""

import numpy as np
import pytest

# From far inside f16's range to far beyond it, and on both sides of its end.
SIZES = np.array([1e-2, 1, 6e4, 7e4, 1e6, 1e12], np.float32)


def rows_of_every_size(seed, *shape):
    x = np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
    return x / np.abs(x).max(-1, keepdims=True) * np.resize(SIZES, (*shape[:-1], 1))


def assert_product(got, left, right):
    """Each element may be off by f16's rounding of the terms that it sums."""
    left, right = left.astype(np.float64), right.astype(np.float64)
    assert np.all(np.abs(got - left @ right) <= 0.002 * (np.abs(left) @ np.abs(right)))


def run_and_verify(tools, text, inputs, *flags):
    source = tools.write(text)
    y, = tools.infer(tools.compile(source, *flags), inputs, ["y"])
    tools.run("orkc", source, *flags, "--verify", *(f"--input={name}=in.{name}.npy" for name in inputs))
    return y


@pytest.mark.parametrize("flags", [[], ["-O0"], ["--forms=recorded"]])
@pytest.mark.parametrize("channels", [40, 3000])
def test_the_rows_of_a_linear(tools, channels, flags):
    w = np.random.default_rng(1).normal(size=(24, channels)).astype(np.float16)
    np.savez(tools.folder / "w.npz", w=w, b=np.full(24, 0.5, np.float32))
    x = rows_of_every_size(2, 7, channels)
    y = run_and_verify(tools, f'weights "w.npz"\ndim M <= 20\ninput x : f32[M, {channels}]\nweight b : f32[24] = "b"\n'
                       f'weight w : f16[24, {channels}] = "w"\noutput y = linear(x, w, b)\n', {"x": x}, *flags)
    assert_product(y - 0.5, x, w.T)


def test_a_row_that_fits_is_not_scaled(tools):
    """So it gives the same bits as where a bound proves that it fits."""
    x = rows_of_every_size(3, 3, 64)
    text = "input x : f32[3, 64]\nweight w : f16[16, 64] = random(1)\noutput y = linear({}, w)\n"
    scaled, proved = (tools.infer(tools.compile(tools.write(text.format(left))), {"x": x}, ["y"])[0]
                      for left in ("x", "bound(x, 65000)"))
    assert np.array_equal(scaled, proved)


@pytest.mark.parametrize("left, is_scaled", [
    ("x", True), ("cast(x, bf16)", True), ("bound(x, 70000)", True), ("rmsnorm(x) * 10000", True),
    ("bound(x, 65000)", False), ("rmsnorm(x)", False), ("tanh(x)", False), ("cast(cast(x, f16), f32)", False),
])
def test_a_proof_spares_the_scaling(tools, left, is_scaled):
    source = tools.write(f"input x : f32[3, 64]\nweight w : f16[16, 64] = random(1)\noutput y = linear({left}, w)\n")
    assert ("narrow_row" in tools.run("orkc", source, "--dump").stdout) == is_scaled


@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize("left_batches, right_batches", [((), ()), ((2,), ()), ((), (3,)), ((2, 1), (1, 3))])
def test_both_sides_of_a_computed_product(tools, left_batches, right_batches, transposes):
    a = rows_of_every_size(4, *left_batches, 7, 40)
    b = rows_of_every_size(5, *right_batches, *((9, 40) if transposes else (40, 9)))
    axes = [*range(b.ndim - 2), b.ndim - 1, b.ndim - 2]
    y = run_and_verify(tools, f"input a : f32{list(a.shape)}\ninput b : f32{list(b.shape)}\n"
                       f"output y = a @ {f'transpose(b, {axes})' if transposes else 'b'}\n", {"a": a, "b": b})
    assert_product(y, a, b.transpose(axes) if transposes else b)


def test_a_right_side_whose_size_varies(tools):
    a, b = rows_of_every_size(6, 5, 40), np.abs(rows_of_every_size(7, 5, 40))
    y = run_and_verify(tools, "dim T <= 33\ninput a : f32[T, 40]\ninput b : f32[T, 40]\n"
                       "output y = (b @ transpose(b, [1, 0])) @ a\n", {"a": a, "b": b})
    assert_product(y, b.astype(np.float64) @ b.T, a)


def test_an_infinity_spoils_only_its_own_row(tools):
    x = rows_of_every_size(8, 6, 32)
    x[4, 0] = np.inf
    source = tools.write("input x : f32[6, 32]\nweight w : f16[16, 32] = random(1)\noutput y = linear(x, w)\n")
    y, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    assert np.isfinite(y).all(-1).tolist() == [True, True, True, True, False, True]


def test_a_gated_value_past_f16_in_an_imported_model(tools, shared):
    case = shared / "cases" / "import" / "swiglu-past-f16"
    inputs = {name: np.load(case / f"{name}.npy") for name in ("ids", "pos")}
    logits, = tools.infer(tools.compile(case / "model"), inputs, ["logits"])
    assert np.abs(logits - np.load(case / "expected.npy")).max() < 0.03


def test_scores_that_the_source_keeps_in_f16_still_overflow_but_not_in_silence(tools, shared):
    case = shared / "cases" / "import" / "unfused-attention-overflow"
    inputs = [f"--input={name}={case / name}.npy" for name in "qkv"]
    done = tools.run("ork-run", tools.compile(case / "p.ork"), "--device=sim", *inputs, "--output=y=y.npy")
    assert "NaN" in done.stderr
    assert "first value that overflows f16" in tools.run("orkc", case / "p.ork", "--verify", *inputs, status=1).stderr
