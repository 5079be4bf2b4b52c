"""Operations on weights alone are done when compiled, and equal values are computed once.

For a longer search among random programs, give a range of seeds: python3 tests/e2e/test_folding.py BUILD FIRST LAST
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from compiled import normal, places, relative_error, report, with_weights
from conftest import Tools
from graph_generator import generate
from test_random_graphs import fault

SLICED = """
type W = f16
const N = 3072
const S = 0
input x : f16[1, 1024]
weight w : W[N, 1024] = random(1)
if S { output y = linear(x, slice(w, 0, 0, N - 32)) } else { output y = linear(x, w) }
"""


def modelled_us(tools, source, *flags):
    return report(tools, source, *flags)["schedules"][0]["totals"]["modelled_us"]


def blob_bytes(tools, text, *flags):
    return tools.compile(tools.write(text), *flags).stat().st_size


def operations(tools, source, *flags):
    """The names of the operations that are left for the run."""
    lines = tools.run("orkc", source, "--dump-after", "simplify", *flags).stdout.splitlines()
    names = [line.split()[2] for line in lines if line.startswith("%")]
    return [name for name in names if name not in ("input", "weight", "number")]


@pytest.mark.parametrize("kind", ["f16", "bf16", "i8", "i4", "i4g128"])
def test_a_slice_of_a_weight_costs_what_a_weight_does(tools, kind):
    source = tools.write(SLICED)
    sliced = modelled_us(tools, source, f"-DW={kind}", "-DS=1")
    assert sliced == modelled_us(tools, source, f"-DW={kind}", "-DN=3040")
    assert sliced == pytest.approx(modelled_us(tools, source, f"-DW={kind}"), rel=0.02)


def test_o0_leaves_a_slice_to_the_run(tools):
    source = tools.write(SLICED)
    assert operations(tools, source, "-DS=1", "-O0") == ["slice", "matmul"]
    assert modelled_us(tools, source, "-DS=1", "-O0") > 2 * modelled_us(tools, source, "-DS=1")


# Each has the result [48, 64]. Their arithmetic is exact on the weights of the test below.
EXPRESSIONS = {
    "slice(tall, 0, 16, 64)": lambda w: w["tall"][16:64],
    "slice(transpose(tall), 1, 8, 72) @ pick": lambda w: w["tall"].T[:, 8:72] @ w["pick"],
    "concat(slice(tall, 0, 0, 16), slice(tall, 0, -32), 0)": lambda w: np.vstack([w["tall"][:16], w["tall"][-32:]]),
    "reshape(transpose(reshape(a, [3, 2, 8, 64]), [0, 2, 1, 3]), [48, 64])":
        lambda w: w["a"].reshape(3, 2, 8, 64).transpose(0, 2, 1, 3).reshape(48, 64),
    "-a * gain": lambda w: -w["a"] * w["gain"],
    "a + up @ down": lambda w: w["a"] + w["up"] @ w["down"],
}
SHAPES = {"a": (48, 64), "tall": (80, 64), "pick": (64, 64), "gain": (64,), "up": (48, 2), "down": (2, 64)}


@pytest.mark.parametrize("kind, flags", [("f16", []), ("i8", []), ("i4g32", []), ("i8", ["-O0"])])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_folded_weight_acts_as_if_it_came_from_the_file(tools, expression, kind, flags):
    rng = np.random.default_rng(1)
    weights = {name: rng.integers(-4, 5, shape).astype(np.float32) / 4 for name, shape in SHAPES.items()}
    weights["done"] = EXPRESSIONS[expression](weights)
    text = "input x : f16[5, 64]\n"
    for name, array in weights.items():
        text += f'weight {name} : {kind if name in ("a", "tall", "done") else "f16"}{list(array.shape)} = "{name}"\n'
    text += f"output folded = linear(x, {expression})\noutput plain = linear(x, done)\n"
    source = with_weights(tools, text, **weights)
    assert operations(tools, source, *flags) == ["linear", "linear"]
    blob = tools.compile(source, "--verify", *flags)
    folded, plain = tools.infer(blob, {"x": normal(2, 5, 64)}, ["folded", "plain"])
    assert np.array_equal(folded, plain)


def test_a_sliced_f32_weight_is_narrowed_once(tools):
    w, x = normal(1, 48, 64, dtype=np.float32), normal(2, 3, 64)
    text = 'input x : f16[3, 64]\nweight w : f32[48, 64] = "w"\noutput y = linear(x, slice(w, 0, 8, 40))\n'
    source = with_weights(tools, text, w=w)
    assert operations(tools, source) == ["linear"]
    y, = tools.infer(tools.compile(source, "--verify"), {"x": x}, ["y"])
    assert relative_error(y, x.astype(np.float64) @ w[8:40].T) < 1e-3


def test_a_weight_from_quantize_keeps_its_scale(tools):
    w, x = normal(1, 32, 64), normal(2, 3, 64)
    text = ('input x : f16[3, 64]\nweight w : f16[32, 64] = "w"\n'
            "y = linear(quantize(x, 1 / 32), quantize(w, 1 / 16))\noutput y\n"
            "output q = quantize(linear(quantize(x, 1 / 32), quantize(w, 1 / 8)), 1 / 4)\n")
    source = with_weights(tools, text, w=w)
    assert operations(tools, source) == ["quantize", "linear", "linear", "quantize"]
    y, q = tools.infer(tools.compile(source, "--verify"), {"x": x}, ["y", "q"])
    rows = np.clip(np.rint(x.astype(np.float64) * 32), -128, 127) / 32
    assert relative_error(y, rows @ np.rint(w.T * 16) / 16) < 1e-3
    assert np.abs(q - np.clip(rows @ np.rint(w.T * 8) / 8 * 4, -128, 127)).max() <= 1


def test_each_step_is_rounded_to_its_type(tools):
    source = with_weights(tools, 'weight w : f16[2] = "w"\noutput y = w + 2048 - 2048\n', w=np.float32([0.75, 3.25]))
    assert operations(tools, source) == []
    assert tools.infer(tools.compile(source), {}, ["y"])[0].tolist() == [0, 4]


def test_an_overflow_is_left_to_the_run(tools):
    source = with_weights(tools, 'weight w : f16[2] = "w"\noutput y = (w + 1) * 60000\n', w=np.float32([0, -3]))
    assert operations(tools, source) == ["multiply"]
    assert tools.infer(tools.compile(source), {}, ["y"])[0].tolist() == [60000, -np.inf]


@pytest.mark.parametrize("kind", ["f16", "i8"])
def test_arithmetic_does_not_hide_a_damaged_weight(tools, kind):
    w = normal(1, 32, 32)
    w[3, 4] = np.inf
    text = f'input x : f16[1, 32]\nweight w : {kind}[32, 32] = "w"\noutput y = linear(x, w * 2)\n'
    message = tools.run("orkc", with_weights(tools, text, w=w), "-o", "model.bin", status=1).stderr
    assert "is infinite at [3, 4]" in message


def test_an_id_outside_its_matrix_still_fails_the_run(tools):
    text = 'weight e : f16[4, 8] = random(1)\nweight ids : i32[2] = "ids"\noutput y = embed(e, ids)\n'
    blob = tools.compile(with_weights(tools, text, ids=np.int32([1, 4])))
    assert tools.run("ork-run", blob, "--device", "sim", status=None).returncode != 0


def test_verify_still_checks_a_promise_on_a_folded_value(tools):
    source = tools.write("input x : f16[8]\nweight w : f16[8] = random(1)\noutput y = x + bound(w * 100, 1)\n")
    assert operations(tools, source) == ["add"]
    assert "bound of 1 does not hold" in tools.run("orkc", source, "--verify", status=1).stderr


def test_verify_names_a_folded_layer(tools):
    done = tools.run("orkc", tools.write(SLICED), "-DN=64", "-DS=1", "-DW=i8", "--verify", "--report")
    assert "slice of w" in done.stdout


def test_a_broadcast_does_not_swell_the_blob(tools):
    text = ("input x : f16[1024, 1024]\nweight a : f16[1024, 1] = random(1)\nweight b : f16[1024] = random(2)\n"
            "output y = x + exp(a) * b\n")
    assert operations(tools, tools.write(text)) == ["multiply", "add"]
    assert blob_bytes(tools, text) < 100_000


def test_many_windows_on_one_weight_do_not_swell_the_blob(tools):
    text = ("input x : f16[1024, 1024]\nweight w : f16[1100, 1024] = random(1)\n"
            "for i in 0..64 { x = max(x, slice(w, 0, i, i + 1024)) }\noutput x\n")
    weight = 1100 * 1024 * 2
    assert 0 < operations(tools, tools.write(text)).count("slice") < 64
    assert blob_bytes(tools, text) < 5 * weight + 2**25 + 1_000_000


def test_a_long_chain_takes_linear_time(tools):
    text = 'weight w : f32[3] = "w"\nfor i in 0..2000 { w = (w + w) / 2 }\noutput w\n'
    source = with_weights(tools, text, w=np.float32([1, -2, 0.5]))
    assert operations(tools, source) == []
    assert tools.infer(tools.compile(source), {}, ["w"])[0].tolist() == [1, -2, 0.5]


def test_a_large_product_of_weights_is_right(tools):
    """Its 2 MiB of floats lie in a temporary file."""
    up, down, x = normal(1, 512, 4), normal(2, 4, 1024), normal(3, 1, 1024)
    text = ('input x : f16[1, 1024]\nweight up : f16[512, 4] = "up"\nweight down : f16[4, 1024] = "down"\n'
            "output y = linear(x, up @ down)\n")
    source = with_weights(tools, text, up=up, down=down)
    assert operations(tools, source) == ["linear"]
    y, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    assert relative_error(y, x @ (up.astype(np.float64) @ down).T) < 1e-3


def peak_kib(tools, *arguments):
    """From a small process of its own, since a child starts with its parent's peak."""
    script = ("import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
              "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")
    command = [sys.executable, "-c", script, tools.build / "bin" / "orkc", *arguments]
    return int(subprocess.check_output(command, cwd=tools.folder))


def test_a_fold_holds_no_copy_of_its_weight(tools):
    head = "input x : f16[1, 4096]\nweight w : i8[4128, 4096] = random(1)\nweight g : f16[4096] = random(2)\n"
    plain = peak_kib(tools, tools.write(head + "output y = linear(x, w)\n"), "-o", "model.bin")
    folded = peak_kib(tools, tools.write(head + "output y = linear(x, slice(w, 0, 32) * g)\n"), "-o", "model.bin")
    assert folded - plain < 4096 * 4096 // 1024  # A quarter of its floats.


def test_a_repeated_product_runs_once(tools):
    head = "input x : f16[4, 64]\nweight w : f16[64, 64] = random(1)\n"
    twice = report(tools, tools.write(head + "output y = relu(linear(x, w)) * linear(x, w)\n"))["schedules"][0]
    once = report(tools, tools.write(head + "p = linear(x, w)\noutput y = relu(p) * p\n"))["schedules"][0]
    assert (places(twice), twice["totals"]) == (places(once), once["totals"])


def test_reads_of_a_state_on_either_side_of_a_store_differ(tools):
    text = "input x : f16[1, 2]\nstate s : f16[1, 2]\noutput a = s + 1\nstore(s, x, 0)\noutput b = s + 1\n"
    a, b = tools.infer(tools.compile(tools.write(text), "--verify"), {"x": np.float16([[1, 2]])}, ["a", "b"])
    assert (a.tolist(), b.tolist()) == ([[1, 1]], [[2, 3]])


def random_fault(tools, seed):
    """Of a random program without dims, most of whose inputs have become weights; or None."""
    program, outputs, flags = generate(seed)
    if program.bounds:
        return None
    for value in program.values:
        if value.role == "input" and program.rng.random() < 0.8:
            # The cast makes it a computed value, so that its users keep their types.
            value.line = f"weight{value.line.removeprefix('input')} = \"{value.name}\"\n"
            value.line += f"{value.name} = cast({value.name}, {value.kind})"
            value.role = "weight"
    found = fault(tools, program, outputs, [flag for flag in flags if flag != "-O0"])
    return found and f"seed {seed}: {found}"


def test_random_programs_on_weights_agree_with_numpy(tools):
    faults = list(filter(None, (random_fault(tools, seed) for seed in range(300))))
    assert not faults, "\n\n".join(faults)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        commands = Tools(Path(sys.argv[1]).resolve(), Path(folder))
        reports = list(filter(None, (random_fault(commands, n) for n in range(int(sys.argv[2]), int(sys.argv[3])))))
    sys.exit("\n\n".join(reports) or 0)


@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize("text", [
    "weight w : i4[256, 256] = random(1)\nweight up : f16[256, 32] = random(2)\n"
    "weight down : i4g32[32, 256] = random(3)\noutput y = linear(x, w + (up * 3) @ down)\n",
    "weight a : i8[64, 256] = random(2)\nweight i : f16[32] = random(1)\n"
    "output y = linear(x, embed(a, cast(abs(i) * 100, i32)))\n",
    "weight a : i8[64, 256] = random(2)\nweight b : f16[64, 256] = random(3)\nweight i : f16[32] = random(1)\n"
    "ids = cast(abs(i) * 100, i32)\noutput y = linear(x, embed(a, ids)) + linear(x, embed(b, ids))\n",
])
def test_verify_follows_a_rounding_inside_a_quantised_weight(tools, text, flags):
    source = tools.write("input x : f16[4, 256]\n" + text)
    [output] = report(tools, source, "--verify", *flags)["verify"]["outputs"]
    assert output["arithmetic_error"] < 2e-3


def test_equal_products_each_keep_their_quantize(tools):
    source = tools.write("input x : f16[512, 64]\nweight a : i8[2048, 64] = random(1)\nq = quantize(x, 0.03)\n"
                         "output y = quantize(silu(linear(q, a)), 0.03)\n"
                         "output z = quantize(relu(linear(q, a)), 0.03)\n")
    layers = report(tools, source, "--verify")["schedules"][0]["layers"]
    on_npu = [layer["operations"] for layer in layers if layer["place"] == "npu"]
    assert on_npu == ["linear, silu, quantize", "linear, relu, quantize"]


def test_a_value_is_kept_until_its_last_use(tools):
    """`kept` is read through a view long after the steps around it have been freed."""
    text = ('weight w : f32[600, 512] = "w"\nkept = l2norm(w + 1)\nview = kept * 2\nh = kept\n'
            "for i in 0..40 { h = l2norm(h + w) }\noutput y = sum(h + view, 0)\n")
    w = normal(1, 600, 512).astype(np.float64)
    source = with_weights(tools, text, w=w.astype(np.float32))
    assert operations(tools, source) == []

    def l2norm(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)
    h = kept = l2norm(w + 1)
    for _ in range(40):
        h = l2norm(h + w)
    [y] = tools.infer(tools.compile(source), {}, ["y"])
    assert relative_error(y, (h + kept * 2).sum(0)) < 1e-5
