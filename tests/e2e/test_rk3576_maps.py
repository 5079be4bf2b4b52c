"""What is special about feature maps on the RK3576: sums as convolutions, tables, and doing without them."""

import numpy as np
import pytest

from compiled import forms, relu, report, sigmoid, silu, with_weights
from spatial_model import avg_pool, conv, dequantize, max_pool, quantize, upsample
from vnpu import vnpu_env

EAGER = "costs: {task_us: 0.001, extra_submit_us: 0, rocket: {submit_us: 0, launch_us: 0, copy_gbps: 1000}}"


@pytest.fixture(autouse=True)
def on_rk3576(tools):
    tools.chip = "rk3576"


class Network:
    """Every value is int8 and an output, so each is checked against the values that it was really computed from."""

    def __init__(self, tools):
        self.tools, self.random = tools, np.random.default_rng(1)
        self.lines, self.weights, self.inputs, self.levels, self.checks = [], {}, {}, {}, {}

    def input(self, name, shape, scale, zero=0):
        self.inputs[name + "_in"] = ((self.random.integers(-128, 128, shape) - zero) * scale).astype(np.float32)
        self.lines.append(f"input {name}_in : f32{list(shape)}")
        self.value(name, name + "_in", lambda _: self.inputs[name + "_in"], scale, zero)

    def weight(self, *shape):
        """Its convolution's results are about as large as its input."""
        name = f"w{len(self.weights)}"
        scale = 2.0 ** -round(np.log2(74 * np.prod(shape[1:]) ** 0.5))
        levels = self.random.integers(-127, 128, shape)
        levels.reshape(shape[0], -1)[:, 0] = 127
        self.weights[name] = (levels * scale).astype(np.float32)
        self.lines.append(f'weight {name} : i8{list(shape)} = "{name}"')
        return name, self.weights[name].astype(np.float64)

    def value(self, name, text, exact, scale, zero=0):
        self.lines.append(f"output {name} = quantize({text}, {scale}, zero={zero})")
        self.levels[name], self.checks[name] = (scale, zero), exact

    def conv(self, name, source, shape, scale, zero=0, text="{}", function=lambda x: x, stride=1, groups=1):
        weight, values = self.weight(*shape)
        pad = shape[2] // 2
        self.value(name, text.format(f"conv({source}, {weight}, stride={stride}, pad={pad}, groups={groups})"),
                   lambda real: function(conv(real[source], values, stride=stride, pad=pad, groups=groups)),
                   scale, zero)

    def check(self, *flags):
        """Returns the report."""
        facts = report(self.tools, with_weights(self.tools, "\n".join(self.lines) + "\n", **self.weights), *flags)
        self.check_results()
        return facts

    def check_results(self, **device):
        got = dict(zip(self.levels, self.tools.infer("model.bin", self.inputs, list(self.levels), **device)))
        real = {name: dequantize(counts, *self.levels[name]) for name, counts in got.items()}
        for name, exact in self.checks.items():
            wanted = quantize(exact(real), *self.levels[name])
            assert len(np.unique(wanted)) > 4, name
            assert np.abs(got[name].astype(int) - wanted).max() <= 1, name


def task_count(facts, form):
    return sum(entry["count"] for entry in facts["forms"] if entry["form"] == form)


def submits(facts):
    return facts["summary"]["network"]["submits"]


def schedules_of_drivers(facts):
    return [driver["schedule"] for driver in facts["summary"]["network"]["drivers"]]


# A lone pixel; odd numbers of atoms; surfaces that share a task; bands; and lines too long for one task.
@pytest.mark.parametrize("shape, cores", [((1, 30, 1, 1), 1), ((2, 48, 5, 3), 1), ((1, 200, 7, 7), 2),
                                          ((1, 40, 67, 65), 2), ((1, 24, 2, 4100), 1)])
def test_two_maps_are_added_and_subtracted_in_one_submit(tools, shape, cores):
    network = Network(tools)
    network.input("x", shape, 1 / 32, 5)
    network.conv("a", "x", (shape[1], shape[1], 1, 1), 0.043, -20)
    network.conv("b", "a", (shape[1], shape[1], 1, 1), 0.071, 9)
    network.value("c", "relu(cast(a, f32) + cast(b, f32))", lambda real: relu(real["a"] + real["b"]), 0.03, -7)
    # `a` lies in the first pair already, and `x` comes from the host, so both are copied.
    network.value("d", "cast(c, f32) - cast(a, f32)", lambda real: real["c"] - real["a"], 0.05, 3)
    network.value("e", "cast(x, f32) - cast(d, f32)", lambda real: real["x"] - real["d"], 0.06)
    facts = network.check(*tools.target(EAGER), "--cores", cores)
    assert {"conv.i8+requant+add+relu", "conv.i8+requant+sub"} <= forms(facts)
    assert cores > 1 or submits(facts) == 1


def test_a_wide_sum_takes_one_task_and_no_copy(tools):
    network = Network(tools)
    network.input("x", (1, 32, 7, 7), 1 / 32)
    network.conv("a", "x", (2048, 32, 1, 1), 0.04)
    network.conv("b", "x", (2048, 32, 1, 1), 0.05)
    network.value("c", "cast(a, f32) + cast(b, f32)", lambda real: real["a"] + real["b"], 0.06)
    facts = network.check()
    assert task_count(facts, "conv.i8+requant+add") == 1
    assert forms(facts) == {"conv.i8+requant", "conv.i8+requant+add"}


def activations(tools):
    network = Network(tools)
    network.input("x", (1, 24, 12, 16), 1 / 32, -3)
    network.conv("a", "x", (40, 24, 3, 3), 0.02, -110, "silu({})", silu)
    network.conv("b", "x", (24, 1, 3, 3), 1 / 256, -128, "sigmoid({})", sigmoid, groups=24)
    network.conv("c", "x", (16, 24, 1, 1), 0.02, -90, "leaky_relu({}, 0.1)", lambda x: np.maximum(x, x / 10))
    network.conv("d", "x", (16, 24, 1, 1), 0.02, 0, "min(max({}, -1), 1.5)", lambda x: np.clip(x, -1, 1.5))
    network.value("e", "tanh(cast(a, f32))", lambda real: np.tanh(real["a"]), 1 / 128)
    network.value("f", "cast(max_pool(b, 3, stride=1, pad=1), f32)", lambda real: max_pool(real["b"], 3, 1, 1),
                  1 / 256, -128)
    network.value("g", "cast(f, f32) + cast(b, f32)", lambda real: real["f"] + real["b"], 1 / 128, -128)
    return network


def test_activations_are_tables_and_the_report_names_each_drivers_schedule(tools):
    facts = activations(tools).check()
    assert {"table.load", "conv.i8+requant+table", "depthwise.i8+requant+table"} <= forms(facts)
    assert submits(facts) == 1
    assert schedules_of_drivers(facts) == ["first", "fallback", "fallback"]


def check_on_every_driver(tools, network):
    for driver, series in ("rocket", {"ORK_VNPU_FAULT": "userspace=6"}), ("rknpu", {}), ("rocket", {}):
        network.check_results(device=driver, env=vnpu_env(tools, driver, **series))


@pytest.mark.parametrize("cores", [1, 2])
def test_one_blob_with_tables_and_pools_runs_on_every_driver(tools, cores):
    network = activations(tools)
    network.check(*tools.target(EAGER), "--cores", cores)
    check_on_every_driver(tools, network)


def test_a_convolution_counts_once_however_many_intervals_it_has(tools):
    assert activations(tools).check("--driver", "rknpu")["summary"]["network"]["int8_convolutions"] == 4


def test_with_too_many_buckets_only_the_fallback_is_made_and_it_verifies(tools):
    source = tools.write("""dim A <= 256
dim B <= 256
input x : f16[1, 16, 24, 24]
input a : f16[A, 32]
input b : f16[B, 32]
weight w : i8[16, 16, 1, 1] = random(1)
weight v : f16[32, 32] = random(2)
output y = max_pool(quantize(silu(conv(quantize(x, 0.03), w) / 4), 0.004, zero = -60), 9, stride = 1)
output c = linear(a, v)
output d = linear(b, v)
""")
    facts = report(tools, source, "--verify")
    assert len(facts["schedules"]) > 32 and not any("table" in form or "pool" in form for form in forms(facts))
    assert "--driver rknpu" not in [advice.get("flag") for advice in facts["summary"]["advice"]]


@pytest.mark.parametrize("flag, reason", [("--driver=rknpu", "needs a table"), ("--forms=recorded", "only an int8")])
def test_the_report_says_why_the_host_quantises(tools, flag, reason):
    """This chip has no derived forms, so --forms changes nothing."""
    source = tools.write("""input x : f16[4, 32]
weight w : i8[32, 32] = random(1)
output y = quantize(silu(linear(quantize(x, 0.03), w)), 0.03)
""")
    assert any(reason in entry["reason"] for entry in report(tools, source, flag)["schedules"][0]["left_on_host"])


def test_without_tables_the_convolutions_stay_on_the_npu(tools):
    facts = activations(tools).check("--driver", "rknpu")
    assert not any("table" in form or "matmul" in form for form in forms(facts))
    assert schedules_of_drivers(facts) == ["first", "first", "fallback"]


@pytest.mark.parametrize("driver", ["rocket", "rknpu"])
def test_an_addend_too_wide_for_int8_is_added_by_the_host(tools, driver):
    network = Network(tools)
    network.input("x", (1, 32, 9, 9), 1 / 32)
    network.conv("a", "x", (32, 32, 1, 1), 0.05)
    weight, values = network.weight(32, 32, 3, 3)
    network.value("b", f"silu(conv(x, {weight}, pad=1)) + cast(a, f16)",
                  lambda real: silu(conv(real["x"], values, pad=1)) + real["a"], 0.02)
    assert not any("matmul" in form for form in forms(network.check("--driver", driver)))


@pytest.mark.parametrize("zero, text, function, form", [
    (0, "relu({})", relu, "conv.image.i8+requant+relu"), (7, "{}", lambda x: x, "conv.i8+requant"),
    (0, "silu({})", silu, "conv.i8+requant+table")])
@pytest.mark.parametrize("channels, size, stride", [(3, 7, 2), (2, 3, 1)])
def test_an_image_is_packed_only_without_a_zero_point_and_a_table(tools, zero, text, function, form, channels, size,
                                                                  stride):
    network = Network(tools)
    network.input("x", (2, channels, 10, 32), 1 / 32, zero)
    network.conv("y", "x", (72, channels, size, size), 0.04, 0, text, function, stride)
    assert form in forms(network.check())


def test_pools_too_wide_for_the_ppu_take_a_line_at_a_time(tools):
    network = Network(tools)
    network.input("x", (1, 20, 18, 140), 1 / 32, 11)
    for name, size, stride, pad in ("a", 5, 1, 2), ("b", 13, 1, 6), ("c", 9, 9, 0):
        network.value(name, f"cast(max_pool(x, {size}, stride={stride}, pad={pad}), f32)",
                      lambda real, window=(size, stride, pad): max_pool(real["x"], *window), 1 / 32, 11)
    network.value("d", "avg_pool(x, 3, stride=1, pad=1)", lambda real: avg_pool(real["x"], 3, 1, 1), 1 / 32, 11)
    facts = network.check()
    assert submits(facts) == 1 and {"pool.max.i8", "pool.avg.i8"} <= forms(facts)


@pytest.mark.parametrize("width, size", [(1, 9), (1, 31), (7, 7)])
def test_a_tall_pool_of_short_lines_does_not_take_a_task_for_each(tools, width, size):
    network = Network(tools)
    network.input("x", (1, 20, 400, width), 1 / 32, 11)
    network.conv("a", "x", (20, 20, 1, 1), 0.04)
    window = [size, min(size, width)]
    pad = [side // 2 for side in window]
    network.value("b", f"cast(max_pool(a, {window}, stride=1, pad={pad}), f32)",
                  lambda real: max_pool(real["a"], tuple(window), 1, tuple(pad)), 0.04)
    assert 2 <= task_count(network.check(), "pool.max.i8") <= 8


@pytest.mark.parametrize("shape, factor, on_npu", [((2, 70, 5, 7), 2, True), ((1, 16, 3, 4), 3, True),
                                                   ((1, 8, 100, 2), 2, False)])
def test_upsampling_is_a_convolution_unless_its_lines_are_many_and_short(tools, shape, factor, on_npu):
    network = Network(tools)
    network.input("x", shape, 1 / 32, 11)
    network.value("y", f"resize(cast(x, f16), scale={factor})", lambda real: upsample(real["x"], factor), 1 / 32, 11)
    assert ("upsample" in forms(network.check(*tools.target(EAGER), "--cores", 2))) == on_npu


def test_a_value_for_each_channel_is_added_on_the_npu(tools):
    network = Network(tools)
    network.input("x", (2, 24, 14, 14), 1 / 32)
    network.input("z", (2, 24, 1, 1), 1 / 32)
    network.conv("a", "x", (24, 24, 1, 1), 0.04)
    network.conv("b", "z", (24, 24, 1, 1), 0.05)
    network.value("c", "cast(a, f32) + cast(b, f32)", lambda real: real["a"] + real["b"], 0.06)
    assert {"upsample", "conv.i8+requant+add"} <= forms(network.check())


def test_a_convolution_does_not_read_what_it_writes(tools):
    """Its 16 channels are read as 32, and its result follows them in the concatenation."""
    network = Network(tools)
    network.input("x", (1, 16, 6, 6), 1 / 32)
    network.conv("a", "x", (16, 1, 3, 3), 0.05, groups=16)
    network.conv("b", "a", (16, 16, 3, 3), 0.05)
    weight, values = network.weight(8, 32, 1, 1)
    network.value("c", f"conv(concat(a, b, axis=1), {weight})",
                  lambda real: conv(np.hstack([real["a"], real["b"]]), values), 0.05)
    assert task_count(network.check(), "depthwise.i8+requant") == 2


@pytest.mark.parametrize("driver, activation, function, form", [
    ("rocket", "relu", relu, "matmul.i8.stream+requant+relu"),
    ("rocket", "silu", silu, "matmul.i8.stream+requant+table"), ("rknpu", "silu", silu, "matmul.i8.stream")])
def test_a_product_is_requantised_as_the_driver_allows(tools, driver, activation, function, form):
    network = Network(tools)
    network.input("x", (10, 96), 1 / 32)
    weight, values = network.weight(200, 96)
    network.value("y", f"{activation}(linear(x, {weight}))", lambda real: function(real["x"] @ values.T), 0.04)
    assert form in forms(network.check("--driver", driver, *tools.target(EAGER), "--cores", 2))
    check_on_every_driver(tools, network)
