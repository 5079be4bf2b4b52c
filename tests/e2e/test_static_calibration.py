"""--calibrate on convolutional networks: static int8, and the layers that stay in fp16."""

import re

import numpy as np
import pytest
import spatial_model as model
from compiled import forms, normal, relative_error, report, silu, with_weights


def filters(seed, count, channels, size):
    return normal(seed, count, channels, size, size, scale=(channels * size * size) ** -0.5, dtype=np.float32)


def program(tools, x, body, **weights):
    declared = "".join(f'weight {name} : {"i8" if values.ndim > 1 else "f32"}{list(values.shape)} = "{name}"\n'
                       for name, values in weights.items())
    kind = "u8" if x.dtype == np.uint8 else "f16"
    return with_weights(tools, f"input x : {kind}{list(x.shape[1:])}\n{declared}{body}", **weights)


def calibrated(tools, source, samples, *flags):
    np.savez(tools.folder / "samples.npz", x=samples)
    return tools.run("orkc", source, "-o", "model.bin", "--calibrate", "samples.npz", *flags)


def result(tools, x):
    return tools.infer("model.bin", {"x": x}, ["y"])[0]


def quantisations(dump):
    """The scale and zero point of each `quantize` in a printed graph."""
    found = re.findall(r"= quantize .*\] \* (\S+)(?: from (-?\d+))?", dump)
    return [(float(scale), int(zero or 0)) for scale, zero in found]


NETWORK = """
stem = relu(conv(x, w0, bias = b0, stride = 2, pad = 1))
block = relu(stem + conv(clamp(conv(stem, w1, pad = 1, groups = 32), 0, 6), w2))
kept, taken = split(silu(conv(block, w3)), 1, 2)
pooled = resize(max_pool(taken, 2), scale = 2)
mixed = silu(conv(concat(kept, taken, taken + silu(conv(pooled, w4, pad = 1)), 1), w5))
output y = linear(mean(mean(mixed, 3), 2), w6)
"""


def test_a_network_is_int8_from_end_to_end_in_one_submit(tools):
    w = [filters(0, 32, 3, 3), filters(1, 32, 1, 3), filters(2, 32, 32, 1), filters(3, 64, 32, 1),
         filters(4, 32, 32, 3), filters(5, 64, 96, 1), filters(6, 10, 64, 1)[:, :, 0, 0]]
    b0 = normal(7, 32, dtype=np.float32)
    samples = normal(8, 9, 1, 3, 20, 20)
    source = program(tools, samples, NETWORK, b0=b0, **{f"w{i}": values for i, values in enumerate(w)})
    calibrated(tools, source, samples[1:], "--verify")
    facts = report(tools, source, "--calibrate", "samples.npz", "--cores", 1)
    assert not [entry["form"] for entry in facts["forms"] if "f16" in entry["form"]]
    assert facts["schedules"][0]["totals"]["submits"] == 1

    stem = np.maximum(model.conv(samples[0], w[0], b0, stride=2, pad=1), 0)
    block = np.maximum(stem + model.conv(np.clip(model.conv(stem, w[1], pad=1, groups=32), 0, 6), w[2]), 0)
    kept, taken = np.split(silu(model.conv(block, w[3])), 2, 1)
    pooled = model.upsample(model.max_pool(taken, 2), 2)
    mixed = silu(model.conv(np.concatenate([kept, taken, taken + silu(model.conv(pooled, w[4], pad=1))], 1), w[5]))
    assert relative_error(result(tools, samples[0]), mixed.mean((2, 3)) @ w[6].T) < 0.02


def check_one_submit(tools, source, samples, wanted):
    """On the RK3576 the last layer, whose sums stay exact, is a product in a submit of its own."""
    np.savez(tools.folder / "samples.npz", x=samples)
    facts = report(tools, source, "--calibrate", "samples.npz", "--cores", 1)
    assert not [form for form in forms(facts) if "f16" in form]
    assert facts["schedules"][0]["totals"]["submits"] == (1 if tools.chip == "rk3588" else 2)
    assert relative_error(result(tools, samples[0]), wanted) < 0.03


def test_a_prelu_a_gate_and_a_difference_stay_on_the_npu(tools):
    w = [filters(seed, 16, 16, 1) for seed in range(4)]
    slopes = normal(4, 16, scale=0.2, dtype=np.float32)
    samples = normal(5, 4, 1, 16, 14, 14)
    body = """
        x = leaky_relu(conv(x, w0), reshape(slopes, [16, 1, 1]))
        x = x * sigmoid(conv(avg_pool(x, 14), w1))
        output y = conv(x - x * sigmoid(conv(x, w2)), w3)"""
    source = program(tools, samples, body, slopes=slopes, **{f"w{i}": values for i, values in enumerate(w)})
    x = model.conv(samples[0], w[0])
    x = np.where(x < 0, slopes[:, None, None] * x, x)
    x = x / (1 + np.exp(-model.conv(model.avg_pool(x, 14), w[1])))
    check_one_submit(tools, source, samples, model.conv(x - x / (1 + np.exp(-model.conv(x, w[2]))), w[3]))


@pytest.mark.parametrize("sides, size", [((112, 14), [112, 14]), ((13, 38), [13, 38]), ((24, 50), [12, 16])])
def test_a_large_average_stays_on_the_npu(tools, chip, sides, size):
    w = [filters(seed, 16, 16, 1) for seed in range(2)]
    samples = normal(2, 2, 1, 16, *sides)
    source = program(tools, samples, f"output y = conv(avg_pool(relu(conv(x, w0)), {size}), w1)", w0=w[0], w1=w[1])
    pooled = model.avg_pool(np.maximum(model.conv(samples[0], w[0]), 0), size)
    check_one_submit(tools, source, samples, model.conv(pooled, w[1]))


def test_a_range_has_a_zero_point_and_clips_rare_outliers(tools):
    samples = np.abs(normal(0, 16, 1, 16, 32, 32)) - np.float16(0.5)
    samples[3, 0, 5, 7, 7] = 12
    w = filters(1, 16, 16, 1)
    source = program(tools, samples, "output y = conv(x, w)", w=w)
    scale, zero = quantisations(calibrated(tools, source, samples, "--dump-after", "precondition").stdout)[0]
    assert (-128 - zero) * scale == pytest.approx(-0.5, abs=0.06)
    assert 4 < (127 - zero) * scale < 11


def test_a_map_of_few_values_has_room_for_other_inputs(tools):
    w = filters(0, 16, 16, 1)
    samples = np.linspace(-1, 1, 32).reshape(2, 1, 16, 1, 1).astype(np.float16)
    calibrated(tools, program(tools, samples, "output y = conv(x, w)", w=w), samples)
    x = np.linspace(-1.5, 1.5, 16).reshape(1, 16, 1, 1).astype(np.float16)
    assert relative_error(result(tools, x), model.conv(x, w)) < 0.02


def test_the_bias_makes_up_for_the_rounding_of_the_weights(tools):
    """Each small weight is rounded down by 0.4 of a step, and the inputs are all positive."""
    w = np.full((16, 64, 1, 1), 0.4 / 127, np.float32)
    w[:, 0] = 1
    samples = np.random.default_rng(0).uniform(0, 1, (8, 1, 64, 8, 8)).astype(np.float16)
    calibrated(tools, program(tools, samples, "output y = conv(x, w)", w=w), samples)
    wanted = model.conv(samples[0], w)
    plainly_rounded = model.conv(samples[0], np.rint(w * 127) / 127)
    assert relative_error(plainly_rounded, wanted) > 0.1
    assert relative_error(result(tools, samples[0]), wanted) < 0.02


def test_a_layer_that_int8_would_spoil_stays_in_fp16(tools, chip):
    """One channel between two layers is a thousand times the others, and counts for no more."""
    w = [filters(seed, 32, 32, 3) for seed in range(4)]
    w[1][0] *= 1000
    w[2][:, 0] /= 1000
    samples = normal(4, 8, 1, 32, 12, 12)
    body = "".join(f"x = relu(conv(x, w{i}, pad = 1))\n" for i in range(4)) + "output y = x"
    source = program(tools, samples, body, **{f"w{i}": values for i, values in enumerate(w)})
    done = calibrated(tools, source, samples, "--report")
    warnings = re.findall(r"model\.ork:(\d+):\d+: warning: this convolution stays in fp16: int8 would put", done.stderr)
    assert warnings == ["9"] and "in all" not in done.stderr
    assert "int8 would put its input off by" in done.stdout
    wanted = samples[0]
    for values in w:
        wanted = np.maximum(model.conv(wanted, values, pad=1), 0)
    assert relative_error(result(tools, samples[0]), wanted) < 0.04


def test_samples_that_show_nothing_leave_the_layer_in_fp16(tools, chip):
    w = filters(0, 16, 16, 3)
    samples = np.zeros((2, 1, 16, 8, 8), np.float16)
    done = calibrated(tools, program(tools, samples, "output y = conv(x, w)", w=w), samples)
    assert "stays in fp16: its input is 0 in every sample" in done.stderr
    x = normal(1, 1, 16, 8, 8)
    assert relative_error(result(tools, x), model.conv(x, w)) < 0.003


def test_a_camera_image_keeps_all_its_levels_though_the_samples_are_dark(tools, chip):
    w = filters(0, 16, 3, 3)
    samples = np.random.default_rng(1).integers(0, 100, (4, 1, 24, 24, 3), np.uint8)
    body = "output y = conv(transpose((cast(x, f16) - 114) / 58, [0, 3, 1, 2]), w, stride = 2, pad = 1)"
    done = calibrated(tools, program(tools, samples, body, w=w), samples, "--dump-after", "precondition")
    assert quantisations(done.stdout)[0][0] == 1
    x = np.random.default_rng(2).integers(0, 256, (1, 24, 24, 3), np.uint8)
    wanted = model.conv(np.moveaxis((x - 114.0) / 58, 3, 1), w, stride=2, pad=1)
    assert relative_error(result(tools, x), wanted) < 0.01


def test_int8_weights_without_samples_are_refused(tools):
    source = program(tools, normal(0, 1, 1, 16, 8, 8), "output y = conv(x, w)", w=filters(1, 16, 16, 3))
    assert "--calibrate" in tools.run("orkc", source, "-o", "model.bin", status=1).stderr
