"""Products of floats at any size, against NumPy in float64."""

import numpy as np
import pytest
from compiled import forms, normal, relative_error, report, with_weights
from sweep import CHANNELS, KERNELS, ROWS, defines, shapes, with_file_weights


def test_the_sweep_has_every_listed_size():
    swept = shapes(1)
    assert len(set(swept)) >= 300
    for axis, sizes in enumerate([ROWS, CHANNELS, KERNELS]):
        assert set(sizes) <= {shape[axis] for shape in swept}


def product_error(tools, source, shape, a, w, *flags):
    """The relative error, against the sum of the terms' squares where few results may all cancel."""
    m, k, n = shape
    x, weights = normal(m, m, k), normal(n, n, k, scale=k ** -0.5)
    np.save(tools.folder / "w.npy", weights)
    facts = report(tools, source, *defines(m, k, n, a, w), *flags)
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    x, weights = x.astype(np.float64), weights.astype(np.float64)
    wanted = x @ weights.T
    assert y.shape == wanted.shape
    scale = max(np.linalg.norm(wanted), np.sqrt((x ** 2 @ weights.T ** 2).sum()))
    slices = max(layer.get("slices", 0) for layer in facts["schedules"][0]["layers"])
    return np.linalg.norm(y - wanted) / scale, slices, facts


def test_fp16_sweep(tools, chip, sweep_step):
    source = with_file_weights(tools)
    for shape in shapes(1)[::sweep_step]:
        error, slices, _ = product_error(tools, source, shape, "f16", "f16")
        assert error < (0.005 if slices > 16 else 0.003), shape


@pytest.mark.parametrize("target, flag", [
    *(("rk3588", flag) for flag in ["--mode=batch", "--mode=stream", "--cores=1", "--cores=2", "-O0",
                                    "--forms=recorded"]),
    *(("rk3576", flag) for flag in ["--cores=2", "--driver=rknpu", "-O0", "--forms=recorded"])])
def test_fp16_with_each_flag(tools, target, flag):
    tools.chip, flags = target, [flag]
    source = with_file_weights(tools)
    for shape in shapes(2)[::9]:
        error, _, facts = product_error(tools, source, shape, "f16", "f16", *flags)
        assert error < 0.003, shape
        if flags[0].startswith("--mode"):
            assert all(flags[0][len("--mode="):] in form for form in forms(facts))
        if flags[0] == "--forms=recorded":
            assert {entry["evidence"] for entry in facts["forms"]} == {"recorded"}


@pytest.mark.parametrize("a, w, limit", [("f32", "f16", 1e-5), ("bf16", "bf16", 0.006), ("f32", "bf16", 0.006),
                                         ("f16", "bf16", 0.006), ("bf16", "f16", 0.006)])
def test_other_float_types(tools, chip, a, w, limit):
    source = with_file_weights(tools)
    for shape in shapes(3)[::12]:
        assert product_error(tools, source, shape, a, w)[0] < limit, shape


def test_fp32_results_hold_what_fp16_cannot(tools, chip):
    source = with_weights(tools, 'input x : f32[2, 64]\nweight w : f16[3, 64] = "w"\noutput y = linear(x, w)\n',
                          w=np.full((3, 64), 100, np.float32))
    y, = tools.infer(tools.compile(source), {"x": np.full((2, 64), 1000.0)}, ["y"])
    assert y.dtype == np.float32 and (y == 6.4e6).all()


def test_a_slice_of_an_f32_table_is_a_computed_value_and_multiplies_in_f16(tools):
    x, w = normal(1, 5, 70), normal(2, 40, 70, dtype=np.float32)
    source = with_weights(tools, 'input x : f16[5, 70]\nweight w : f32[40, 70] = "w"\n'
                          "output y = linear(x, slice(w, axis = 0, start = 8))\n", w=w)
    assert all(form.startswith("matmul.f16") for form in forms(report(tools, source)))
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    assert relative_error(y, x.astype(np.float64) @ w[8:].T) < 0.001


def test_a_weight_on_the_right_of_at_is_k_by_n(tools, chip):
    x, w = normal(1, 5, 70), normal(2, 70, 130)
    source = with_weights(tools, 'input x : f16[5, 70]\nweight w : f16[70, 130] = "w"\noutput y = x @ w\n', w=w)
    y, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    assert relative_error(y, x.astype(np.float64) @ w) < 0.001


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (3, 5, 33, 7), (4, 20, 70, 40)])
def test_batched_products_act_on_the_run_time_sizes(tools, chip, sizes):
    source = tools.write("dim B <= 4\ndim M <= 20\ndim K <= 70\ndim N <= 40\n"
                         "input a : f16[B, 1, M, K]\ninput b : f16[2, K, N]\noutput y = a @ b\n")
    batch, m, k, n = sizes
    a, b = normal(1, batch, 1, m, k), normal(2, 2, k, n)
    y, = tools.infer(tools.compile(source), {"a": a, "b": b}, ["y"])
    assert relative_error(y, a.astype(np.float64) @ b) < 0.001


def test_every_schedule_shares_one_copy_of_the_weights(tools):
    source = tools.write("dim M <= 512\ninput x : f16[M, 2048]\nweight w : f16[256, 2048] = random(1)\n"
                         "output y = linear(x, w)\noutput z = linear(x * x, w)\n")
    facts = report(tools, source)
    assert [schedule["dims"]["M"] for schedule in facts["schedules"]] == [1, 4, 16, 32, 64, 128, 256, 512]
    assert [arena["bytes"] for arena in facts["memory"]["arenas"] if arena["name"] == "weights"] == [256 * 2048 * 2]
    x = normal(1, 512, 2048)
    whole, = tools.infer("model.bin", {"x": x}, ["y"])
    for rows in (1, 3, 17, 300):
        assert relative_error(tools.infer("model.bin", {"x": x[:rows]}, ["y"])[0], whole[:rows]) < 0.001


def test_weights_span_several_arenas(tools):
    target = tools.write("format: 1\nmemory: {max_arena_bytes: 1048576}\n", "small.yaml")
    source = tools.write("input x : f16[2, 512]\nfor i in 0..3 {\n  weight w : f16[512, 512] = random(i)\n"
                         "  x = linear(x, w)\n}\noutput y = x\n")
    x = normal(1, 2, 512)
    wanted, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    facts = report(tools, source, "--target", target)
    names = [arena["name"] for arena in facts["memory"]["arenas"]]
    assert [name for name in names if "weights" in name] == ["weights", "weights1"]
    assert (tools.infer("model.bin", {"x": x}, ["y"])[0] == wanted).all()


@pytest.mark.parametrize("weight_type", ["f16", "i8", "i4g64"])
def test_one_weight_spans_several_arenas(tools, weight_type, mode):
    """Tiles are cut where a part ends, in every schedule, and the results stay the same."""
    # The RK3576's blank records alone take 327,744 bytes.
    limit = 300000 if tools.chip == "rk3588" else 340000
    target = tools.target(f"memory: {{weight_arena_bytes: {limit}}}")
    source = tools.write(f"dim M <= 200\ninput x : f16[M, 2304]\nweight w : {weight_type}[1000, 2304] = random(1)\n"
                         "weight b : f32[1000] = random(2)\noutput y = relu(linear(x, w, b))\n")
    whole = tools.compile(source, f"--mode={mode}", blob="whole.bin")
    arenas = report(tools, source, f"--mode={mode}", *target)["memory"]["arenas"]
    sizes = [arena["bytes"] for arena in arenas if "weights" in arena["name"]]
    assert len(sizes) > 3 and max(sizes) <= limit
    for rows in (1, 16, 200):
        x = normal(rows, rows, 2304)
        assert relative_error(*tools.infer("model.bin", {"x": x}, ["y"]), *tools.infer(whole, {"x": x}, ["y"])) < 0.001


@pytest.mark.parametrize("cores", [1, 2])
def test_products_of_one_input_may_each_need_it_in_another_layout(tools, chip, cores):
    """On the RK3576 f16 weights take strips of rows, and int4 weights cubes."""
    k, x = 4200, normal(1, 70, 4200)
    a, b, c = normal(2, 40, k), normal(3, 200, k), np.random.default_rng(4).integers(-8, 8, (33, k), np.int8)
    source = with_weights(tools, f'dim M <= 70\ninput x : f16[M, {k}]\ninput b : f16[200, {k}]\n'
                                 f'weight a : f16[40, {k}] = "a"\nweight c : i4[33, {k}] = "c"\n'
                                 "output p = linear(x, a)\noutput q = linear(x, b)\noutput r = linear(x, c)\n",
                          a=a, c=c)
    blob = tools.compile(source, f"--cores={cores}")
    for rows in (1, 5, 70):
        results = tools.infer(blob, {"x": x[:rows], "b": b}, ["p", "q", "r"])
        for got, weights, limit in zip(results, (a, b, c), (0.002, 0.002, 0.02)):
            assert relative_error(got, x[:rows].astype(np.float64) @ weights.T) < limit


def test_the_rk3576_refuses_batch_mode_by_name(tools):
    done = tools.run("orkc", tools.root / "examples" / "matmul.ork", "--target=rk3576", "--mode=batch", status=1)
    assert "target rk3576 does not allow batch mode" in done.stderr
