"""Integer products are exact, at any size and for any values."""

import numpy as np
import pytest
from compiled import forms, report, with_weights
from sweep import defines, shapes, with_file_weights

LOWEST = {"i8": -128, "i4": -8}


def integers(seed, kind, rows, columns):
    """Random values, but for rows that are all one extreme or the other."""
    values = np.random.default_rng(seed).integers(LOWEST[kind], -LOWEST[kind], (rows, columns), np.int8)
    if seed % 2:
        values[0] = LOWEST[kind]
        values[2:3] = -1 - LOWEST[kind]
    return values


def check(tools, source, shape, a, w, *flags):
    m, k, n = shape
    x, weights = integers(m + k + n, a, m, k), integers(m + k + n + 2, w, n, k)
    np.save(tools.folder / "w.npy", weights)
    facts = report(tools, source, *defines(m, k, n, a, w), *flags)
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    assert y.dtype == np.int32 and np.array_equal(y, x.astype(np.float64) @ weights.T.astype(np.float64)), shape
    return facts


@pytest.mark.parametrize("kind", ["i8", "i4"])
def test_sweep(tools, sweep_step, kind, mode):
    source = with_file_weights(tools)
    for shape in shapes(kind + mode)[::sweep_step]:
        facts = check(tools, source, shape, kind, kind, "--mode", mode)
        assert {layer.get("mode") for layer in facts["schedules"][0]["layers"]} == {None, mode}


@pytest.mark.parametrize("a, w, flags", [("i8", "i4", []), ("i4", "i8", []), ("i8", "i8", ["--forms=recorded"]),
                                         ("i4", "i4", ["--forms=recorded"]), ("i8", "i4", ["-O0"]),
                                         ("i8", "i8", ["--cores=2"]), ("i8", "i4", ["--cores=2"])])
def test_mixed_types_and_flags(tools, chip, a, w, flags):
    source = with_file_weights(tools)
    for shape in shapes(4)[::10]:
        facts = check(tools, source, shape, a, w, *flags)
        assert "--forms=recorded" not in flags or {entry["evidence"] for entry in facts["forms"]} == {"recorded"}


@pytest.mark.parametrize("kind", ["f16", "i8", "i4"])
def test_batch_mode_really_holds_the_weights(tools, kind):
    source = tools.root / "examples" / "matmul.ork"
    for mode in ("batch", "stream"):
        listing = tools.run("orkc", source, *defines(96, 256, 128, kind, kind), "--mode", mode, "--dump").stdout
        assert ("WEIGHT_REUSE" in listing) == (mode == "batch") and f"{mode} mode (forced by --mode)" in listing


@pytest.mark.parametrize("magnitude, slices", [(8, 5), (4, 3), (1, 1)])
def test_int4_slices_are_as_long_as_the_weights_prove_safe(tools, magnitude, slices):
    weights = np.full((64, 2048), -magnitude, np.int8)
    source = with_weights(tools, 'input x : i4[8, 2048]\nweight w : i4[64, 2048] = "w"\noutput y = linear(x, w)\n',
                          w=weights)
    assert report(tools, source, "--cores=1")["schedules"][0]["layers"][1]["slices"] == slices
    y, = tools.infer("model.bin", {"x": np.full((8, 2048), -8)}, ["y"])
    assert (y == 8 * magnitude * 2048).all()


@pytest.mark.parametrize("count, slices", [(546, 1), (547, 2)])
def test_int4_weights_of_both_signs_allow_a_longer_slice(tools, count, slices):
    """An input reaches -8 but only 7, so 546 weights of 4 and as many of -4 give at most 32760."""
    weights = np.zeros((64, 2048), np.int8)
    weights[:, ::2][:, :count] = 4
    weights[:, 1::2][:, :count] = -4
    source = with_weights(tools, 'input x : i4[2, 2048]\nweight w : i4[64, 2048] = "w"\noutput y = linear(x, w)\n',
                          w=weights)
    assert report(tools, source, "--cores=1")["schedules"][0]["layers"][1]["slices"] == slices
    y, = tools.infer("model.bin", {"x": np.where([weights[0] > 0, weights[0] < 0], 7, -8)}, ["y"])
    assert (y == [[60 * count], [-60 * count]]).all()


def test_the_cost_model_chooses_who_adds_the_partial_sums(tools):
    source = with_file_weights(tools)
    shape = (64, 6144, 512)
    slow_host = tools.write("format: 1\ncosts: {host: {rows_gbps: 0.1, panel_gbps: 0.1, cube_gbps: 0.1}}\n",
                            "slow.yaml")
    fast_host = tools.write("format: 1\ncosts: {sync_gbps: 900, host: {cube_gbps: 900, simple_ns: 0.001}}\n",
                            "fast.yaml")
    assert "eltwise.add.i32" in forms(check(tools, source, shape, "i8", "i8", "--target", slow_host))
    assert "eltwise.add.i32" not in forms(check(tools, source, shape, "i8", "i8", "--target", fast_host))


def test_a_narrow_deep_product_is_split_by_k(tools):
    facts = check(tools, with_file_weights(tools), (4, 12288, 32), "i8", "i8")
    assert facts["schedules"][0]["layers"][1]["split"] == "K"


def test_a_sum_past_int32_is_an_error(tools, chip):
    source = with_weights(tools, 'input x : i8[1, 140000]\nweight w : i8[1, 140000] = "w"\noutput y = linear(x, w)\n',
                          w=np.full((1, 140000), -128, np.int8))
    blob = tools.compile(source)
    assert tools.infer(blob, {"x": np.full((1, 140000), 100)}, ["y"])[0] == -128 * 100 * 140000
    np.save(tools.folder / "x.npy", np.full((1, 140000), -128))
    assert "i32" in tools.run("ork-run", blob, "--device=sim", "--input", "x=x.npy", status=1).stderr


def test_an_int4_sum_past_what_f32_holds_is_exact(tools, chip):
    """The RK3576 leaves each slice's sum in f32."""
    k = 20001
    weights, x = np.full((2, k), -7, np.int8), np.full((3, k), -127)
    source = with_weights(tools, f'input x : i8[3, {k}]\nweight w : i4[2, {k}] = "w"\noutput y = linear(x, w)\n',
                          w=weights)
    y, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    assert 7 * 127 * k > 2**24 and (y == 7 * 127 * k).all()
