"""Convolutions, pools and upsampling against NumPy, for both chips, on the simulator and through both drivers."""

import re

import numpy as np
import pytest

import spatial_sweep
from compiled import normal, relative_error, report, with_weights
from spatial_model import avg_pool, conv, max_pool, upsample
from spatial_sweep import depthwise, square
from vnpu import DRIVERS, RK3576_KERNELS, vnpu_env

PROGRAMS = 12
CASES = spatial_sweep.cases(seed=1)
# On such a target even a small layer is worth dealing to all cores.
EAGER_COSTS = "costs: {task_us: 0.001, extra_submit_us: 0, rknpu: {submit_us: 0}}"
EAGER = ["--target", "eager.yaml", "--driver", "rknpu"]
# The RK3576 has one core and rocket by default.
FLAGS = {"rk3588": [[], EAGER, ["--cores", "1"], ["--driver", "rocket"], EAGER],
         "rk3576": [[], [*EAGER, "--cores", "2"], ["--driver", "rknpu"], ["--cores", "2"], []]}


def on_every_device(tools, blob, inputs, outputs):
    yield "sim", tools.infer(blob, inputs, outputs)
    for driver in DRIVERS:
        yield driver, tools.infer(blob, inputs, outputs, device=driver, env=vnpu_env(tools, driver))
    if tools.chip == "rk3576":
        driver, fault = RK3576_KERNELS["userspace"]
        env = vnpu_env(tools, driver, ORK_VNPU_FAULT=fault)
        yield fault, tools.infer(blob, inputs, outputs, device=driver, env=env)


def test_the_sweep_has_500_cases():
    assert len(set(CASES)) >= 500


@pytest.mark.parametrize("index", range(PROGRAMS))
def test_the_sweep_matches_numpy(tools, chip, index):
    program = spatial_sweep.Program(seed=index)
    for number in range(index, len(CASES), PROGRAMS):
        program.add(number, CASES[number])
    tools.target(EAGER_COSTS, "eager.yaml")
    flags = FLAGS[chip][index % len(FLAGS[chip])]
    blob = tools.compile(with_weights(tools, program.text(), **program.weights), *flags)
    for device, results in on_every_device(tools, blob, program.inputs, program.wanted):
        faults = list(program.faults(results))
        assert not faults, f"on {device}:\n" + "\n".join(faults)


def test_stacked_bands_give_the_same_bits(tools):
    thin = {"type": "i8", "size": (64, 40), "channels": 12, "filters": 16}
    program = spatial_sweep.Program(seed=0)
    cases = [{"activation": "silu"}, {**square(1), "residual": "add", "batches": 2}, depthwise(32), depthwise(74),
             {**square(3, 2), **depthwise(16), "pad": (0, 1, 1, 1), "size": (128, 80)},
             {**square(5), **depthwise(20), "size": (128, 20)},
             {"activation": "sigmoid", "dilation": 2, "pad": (2, 2, 2, 2), "size": (128, 20)}]
    for number, fields in enumerate(cases):
        program.add(number, spatial_sweep.Case(**thin | fields))
    source = with_weights(tools, program.text(), **program.weights)
    # Where a task costs this much, stacking gains too little.
    slow_tasks = ["--target", tools.write("format: 1\ncosts: {task_us: 1000}\n", "slow.yaml")]
    for flags, count in [([], len(cases)), (slow_tasks, 0)]:
        plans = tools.run("orkc", source, "--cores", "1", *flags, "--dump-after", "tile").stdout.split("# after tile")
        assert plans[1].count("stacked bands") == count
    plain = tools.infer(tools.compile(source, "--cores", "1", *slow_tasks), program.inputs, program.wanted)
    assert not list(program.faults(plain))
    stacked = tools.compile(source, "--cores", "1")
    for device, results in on_every_device(tools, stacked, program.inputs, program.wanted):
        assert all(map(np.array_equal, results, plain)), device


def test_no_band_is_a_line_too_long_for_rows_across(tools):
    """Eight rows fit a task, which would leave one for the last."""
    source = tools.write("input x : f16[1, 256, 57, 160]\nweight w : i8[32, 256, 1, 1] = random(1)\n"
                         "output y = quantize(conv(quantize(x, 0.05), w), 0.05)\n")
    listing = tools.run("orkc", source, "--cores", "1", "--dump").stdout
    heights = re.findall(r"DATAIN_HEIGHT=(\d+)", listing)
    assert len(heights) > 1 and "1" not in heights


# Two branches of a split, a residual, a depthwise layer, a pool, and an upsampling, which all meet in concatenations.
NETWORK = """
dim N <= 3
input x : f16[N, 16, 24, 20]
a = relu(conv(x, w0, pad=1))
left = slice(a, 1, 0, 16)
right = slice(a, 1, 16, 32)
b = right + conv(relu(conv(right, w1, pad=1)), w2)
c = relu(conv(conv(concat(left, right, b, axis=1), w3), w4, stride=2, pad=1, groups=96))
d = conv(concat(c, max_pool(c, 3, stride=1, pad=1), axis=1), w5)
output y = conv(concat(resize(d, scale=2), b, axis=1), w6, pad=1)
output z = avg_pool(d, 2)
"""
NETWORK_WEIGHTS = [(32, 16, 3, 3), (20, 16, 3, 3), (16, 20, 1, 1), (96, 48, 1, 1), (96, 1, 3, 3), (8, 192, 1, 1),
                   (5, 24, 3, 3)]


def network_in_numpy(x, w):
    a = np.maximum(conv(x, w[0], pad=1), 0)
    b = a[:, 16:] + conv(np.maximum(conv(a[:, 16:], w[1], pad=1), 0), w[2])
    c = np.maximum(conv(conv(np.hstack([a, b]), w[3]), w[4], stride=2, pad=1, groups=96), 0)
    d = conv(np.hstack([c, max_pool(c, 3, 1, 1)]), w[5])
    return conv(np.hstack([upsample(d, 2), b]), w[6], pad=1), avg_pool(d, 2)


def write_network(tools):
    weights = {f"w{i}": normal(i, *shape, scale=np.prod(shape[1:]) ** -0.5) for i, shape in enumerate(NETWORK_WEIGHTS)}
    lines = "".join(f'weight {name} : f16{list(value.shape)} = "{name}"\n' for name, value in weights.items())
    tools.target(EAGER_COSTS, "eager.yaml")
    return with_weights(tools, lines + NETWORK, **weights), list(weights.values())


@pytest.mark.parametrize("name, cores", [("rk3588", 1), ("rk3588", 2), ("rk3588", 3), ("rk3576", 1), ("rk3576", 2)])
def test_a_network_is_right_on_any_cores(tools, name, cores):
    tools.chip = name
    source, weights = write_network(tools)
    blob = tools.compile(source, "--target", "eager.yaml", "--cores", cores)
    for batches in (1, 2):
        x = normal(9, batches, 16, 24, 20)
        wanted = network_in_numpy(x, weights)
        for device, results in on_every_device(tools, blob, {"x": x}, "yz"):
            assert max(map(relative_error, results, wanted)) < 0.003, device


def test_cores_take_rows_of_one_map_and_whole_maps_of_a_batch(tools):
    source, _ = write_network(tools)
    reports = [report(tools, source, "--target", "eager.yaml", "--cores", cores) for cores in (1, 3)]
    alone, dealt = ([schedule["totals"] for schedule in facts["schedules"]] for facts in reports)
    assert [totals["submits"] for totals in alone] == [1, 1]
    assert dealt[0]["submits"] > 1 and dealt[1]["submits"] == 1
    by_rows, by_maps = (three["modelled_npu_us"] / one["modelled_npu_us"] for one, three in zip(alone, dealt))
    assert by_maps < 1 / 2 and by_rows < 2 / 3


@pytest.mark.parametrize("shape, message", [
    ("1, 8, 15000, 15000", "one buffer holds at most"),
    ("2100000, 8, 2, 2", "more than 2000000 tasks"),
])
def test_too_large_a_map_is_refused(tools, shape, message):
    source = tools.write(f"input x : f16[{shape}]\nweight w : f16[8, 8, 3, 3] = random(1)\n"
                         "output y = conv(x, w, pad=1)\n")
    assert message in tools.run("orkc", source, "-o", "model.bin", status=1).stderr


def test_too_many_weights_are_refused_before_any_is_read(tools, chip):
    source = tools.write("input x : f16[1, 8192, 3, 3]\nfor i in 0..4 {\n"
                         "weight w : f16[8192, 8192, 3, 3] = random(i)\nx = conv(x, w, pad=1)\n}\noutput y = x\n")
    done = tools.run("orkc", source, "--dump-after", "legalise", "-o", "model.bin", status=1)
    assert "must all lie in one address domain" in done.stderr and done.stdout == ""
