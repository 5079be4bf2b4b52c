"""What `simplify` does to work on feature maps, against NumPy. Each case is a source's expression and its value."""

import numpy as np
import pytest

from compiled import normal, relative_error, relu, report, sigmoid, silu, softmax, with_weights
from spatial_model import avg_pool, conv, conv_transpose, dequantize, max_pool, quantize, upsample

WEIGHTS = {
    "w": normal(1, 8, 8, 3, 3, scale=0.12), "point": normal(2, 8, 8, 1, 1, scale=0.35),
    "line": normal(3, 8, 8, 3, scale=0.2), "halves": normal(4, 8, 4, 3, 3, scale=0.2),
    "g": normal(5, 8, 1, 1) / 4 + np.float16(1), "b": normal(6, 8, 1, 1), "places": normal(7, 6, 5),
    "fc": normal(8, 8, 8, scale=0.35), "flat": normal(9, 240, 10, scale=0.06), "bias": normal(10, 8),
}
w, point, line, halves, g, b, places, fc, flat, bias = (value.astype(np.float64) for value in WEIGHTS.values())


def padded(x, *widths, value=0):
    return np.pad(x, [(0, 0), (0, 0), *widths], constant_values=value)


def resized(x, scale, is_linear):
    for axis in (2, 3):
        size, steps = x.shape[axis], np.arange(int(x.shape[axis] * scale))
        at = (steps + 0.5) / scale - 0.5 if is_linear else np.floor(steps / scale)
        x = np.apply_along_axis(lambda row: np.interp(at, np.arange(size), row), axis, x)
    return x


# x is [N, 8, 6, 5], and h is relu(conv(x, w, pad=1)).
CASES = {
    # Layouts.
    "h + x": lambda x, h: h + x,
    "conv(h * places - b, w)": lambda x, h: conv(h * places - b, w),
    "where(h > x, h, b)": lambda x, h: np.where(h > x, h, b),
    "conv(concat(slice(h, 2, 1), x, axis=2), w)": lambda x, h: conv(np.concatenate([h[:, :, 1:], x], 2), w),
    "slice(h, 3, step=2)": lambda x, h: h[..., ::2],
    "cumsum(h, 1)": lambda x, h: h.cumsum(1),
    "sum(h, 1, keepdims=1) * x": lambda x, h: h.sum(1, keepdims=True) * x,
    "softmax(h)": lambda x, h: softmax(h),
    "conv(transpose(softmax(transpose(h, [0, 2, 3, 1])), [0, 3, 1, 2]), w)":
        lambda x, h: conv(softmax(h.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2), w),
    "conv(transpose(h, [0, 1, 3, 2]), w)": lambda x, h: conv(h.swapaxes(2, 3), w),
    "transpose(reshape(h, [N, 8, 30]), [0, 2, 1]) + bias": lambda x, h: h.reshape(-1, 8, 30).swapaxes(1, 2) + bias,
    "conv(relu(conv(reshape(h, [N, 8, 30]), line)), line, pad=1)":
        lambda x, h: conv(relu(conv(h.reshape(-1, 8, 30), line)), line, pad=1),
    "reshape(h, [8 * N, 30])": lambda x, h: h.reshape(-1, 30),
    "reshape(h, [N, 3, 80])": lambda x, h: h.reshape(-1, 3, 80),
    "conv(reshape(transpose(reshape(h, [N, 2, 4, 6, 5]), [0, 2, 1, 3, 4]), shape(h)), w)":
        lambda x, h: conv(h.reshape(-1, 2, 4, 6, 5).swapaxes(1, 2).reshape(h.shape), w),
    "max_pool(reshape(transpose(reshape(h, [N, 2, 2, 2, 6, 5]), [0, 1, 4, 2, 5, 3]), [N, 2, 12, 10]), 3)":
        lambda x, h: max_pool(h.reshape(-1, 2, 2, 2, 6, 5).transpose(0, 1, 4, 2, 5, 3).reshape(-1, 2, 12, 10), 3),
    # Means and products.
    "mean(h, 2)": lambda x, h: h.mean(2),
    "max(max(h, axis=2), axis=2)": lambda x, h: h.max((2, 3)),
    "linear(mean(reshape(h, [N, 8, 30]), 2), fc, bias)": lambda x, h: h.mean((2, 3)) @ fc.T + bias,
    "h * reshape(sigmoid(mean(mean(h, 3), 2) @ fc), [N, 8, 1, 1])":
        lambda x, h: h * sigmoid(h.mean((2, 3)) @ fc)[..., None, None],
    "reshape(h, [N, 240]) @ flat": lambda x, h: h.reshape(-1, 240) @ flat,
    "reshape(transpose(h, [0, 2, 3, 1]), [N, 240]) @ flat":
        lambda x, h: h.transpose(0, 2, 3, 1).reshape(-1, 240) @ flat,
    "reshape(transpose(h, [0, 3, 2, 1]), [N, 240]) @ flat": lambda x, h: h.swapaxes(1, 3).reshape(-1, 240) @ flat,
    "linear(transpose(h, [0, 3, 2, 1]), fc)": lambda x, h: h.swapaxes(1, 3) @ fc.T,
    # Arithmetic for each channel.
    "(1 - conv(h, point, bias)) / g * 3 + b": lambda x, h: (1 - conv(h, point, bias)) / g * 3 + b,
    "conv_transpose(h, halves, stride=2, groups=2) * g - b":
        lambda x, h: conv_transpose(h, halves, stride=2, groups=2) * g - b,
    "conv((h - b) * g, halves, groups=2)": lambda x, h: conv((h - b) * g, halves, groups=2),
    "conv(h / g + b, w, pad=1)": lambda x, h: conv(h / g + b, w, pad=1),
    "conv_transpose(h + b, w)": lambda x, h: conv_transpose(h + b, w),
    "conv(leaky_relu(h - 1, b), w)": lambda x, h: conv(np.where(h < 1, (h - 1) * b, h - 1), w),
    "conv(clamp(x * sigmoid(x), 0, inf), w)": lambda x, h: conv(relu(silu(x)), w),
    # Pads.
    "conv(pad(x, [0, 0, 1, 2, 0, 0, 0, 1]), w, stride=2)": lambda x, h: conv(padded(x, (1, 0), (2, 1)), w, stride=2),
    "conv(pad(h, [0, 0, 1, 1, 0, 0, 1, 1], value=2), w)": lambda x, h: conv(padded(h, (1, 1), (1, 1), value=2), w),
    "max_pool(pad(h - 9, [0, 0, 1, 1, 0, 0, 1, 1]), 3)": lambda x, h: max_pool(padded(h - 9, (1, 1), (1, 1)), 3),
    "max_pool(pad(h, [0, 0, 0, 1, 0, 0, 2, 0]), 3)": lambda x, h: max_pool(padded(h, (0, 2), (1, 0)), 3),
    "avg_pool(pad(h, [0, 0, 1, 1, 0, 0, 1, 3]), 3)": lambda x, h: avg_pool(padded(h, (1, 1), (1, 3)), 3),
    # What the builder makes of gathers.
    "resize(h, 1.5)": lambda x, h: resized(h, 1.5, False),
    'conv(resize(h, 2, mode="linear"), w)': lambda x, h: conv(resized(h, 2, True), w),
    'resize(x, 0.7, mode="linear")': lambda x, h: resized(x, 0.7, True),
    "resize(h, [3, 2])": lambda x, h: upsample(h, (3, 2)),
    "conv(h, given, bias, stride=[2, 1], pad=[2, 0, 1, 1], dilation=2, groups=2)":
        lambda x, h: conv(h, halves, bias, (2, 1), (2, 0, 1, 1), 2, 2),
    "conv_transpose(h, given, stride=2, pad=1, output_pad=1, groups=2)":
        lambda x, h: conv_transpose(h, halves, None, 2, 1, 1, 2),
    "conv(h, w * 2 + point, bias * 2)": lambda x, h: conv(h, w * 2 + point, bias * 2),
    "conv_transpose(h, -halves, groups=2)": lambda x, h: conv_transpose(h, -halves, groups=2),
}


def declared(weights, kind="f16"):
    return "".join(f'weight {name} : {kind}{list(value.shape)} = "{name}"\n' for name, value in weights.items())


@pytest.mark.parametrize("kind, head, flags", [
    ("f16", "const N = 1", ["--verify"]), ("f32", "dim N <= 2", []), ("f16", "const N = 2", ["-O0"])])
def test_rewrites_keep_values(tools, chip, kind, head, flags):
    text = f"{head}\ninput x : {kind}[N, 8, 6, 5]\ninput given : f16[8, 4, 3, 3]\n{declared(WEIGHTS)}"
    text += "h = relu(conv(x, w, pad=1))\n" + "".join(f"output y{i} = {case}\n" for i, case in enumerate(CASES))
    blob = tools.compile(with_weights(tools, text, **WEIGHTS), *flags)
    x = normal(0, int(head[-1]), 8, 6, 5).astype(np.float16 if kind == "f16" else np.float32)
    results = tools.infer(blob, {"x": x, "given": WEIGHTS["halves"]}, [f"y{i}" for i in range(len(CASES))])
    h = relu(conv(x, w, pad=1))
    for (case, value), got in zip(CASES.items(), results):
        wanted = value(x.astype(np.float64), h)
        assert got.shape == wanted.shape and got.dtype == x.dtype, case
        assert relative_error(got, wanted) < 0.003, case


MEANS, SPREADS = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])
NORMALISATIONS = {
    "(image - means) / spreads": lambda image: (image - MEANS[:, None, None]) / SPREADS[:, None, None],
    "image / 127.5 - 1": lambda image: image / 127.5 - 1,
    "image / 255": lambda image: image / 255,
}


@pytest.mark.parametrize("kind, limit", [("f16", 0.002), ("i8", 0.012)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_an_image_is_right_at_its_borders(tools, chip, kind, limit, channels_last):
    """The image is so small that most results meet the padding. int8 needs no calibration for it."""
    image = np.random.default_rng(0).integers(0, 256, (1, 3, 6, 4), np.uint8)
    given = image.transpose(0, 2, 3, 1) if channels_last else image
    stem = normal(1, 16, 3, 3, 3, scale=0.2)
    text = f"input x : u8{list(given.shape)}\n{declared({'stem': stem}, kind)}"
    text += f"image = cast({'transpose(x, [0, 3, 1, 2])' if channels_last else 'x'}, f32)\n"
    for name, values in [("means", MEANS), ("spreads", SPREADS)]:
        text += f"{name} = tensor({values.tolist()}, f32, shape=[3, 1, 1])\n"
    cases = [(case, stride, pad) for case in NORMALISATIONS for stride, pad in [(1, 0), (1, 2), (2, 1)]]
    for i, (case, stride, pad) in enumerate(cases):
        text += f"output y{i} = conv({case}, stem, stride={stride}, pad={pad})\n"
    blob = tools.compile(with_weights(tools, text, stem=stem), "--verify")
    for (case, stride, pad), got in zip(cases, tools.infer(blob, {"x": given}, [f"y{i}" for i in range(len(cases))])):
        wanted = conv(NORMALISATIONS[case](image), stem, None, stride, pad)
        assert relative_error(got, wanted) < limit, (case, stride, pad)


def test_a_batch_norm_keeps_the_levels_of_quantised_weights(tools, chip):
    """Small levels would be rounded anew if they were lost. A negative gain makes -128 into 128."""
    levels = np.random.default_rng(0).integers(-9, 10, (8, 8, 3, 3), np.int8)
    levels[:, 0, 0, 0] = -128
    x = dequantize(np.random.default_rng(1).integers(-128, 128, (1, 8, 6, 5)), 1 / 32, 7).astype(np.float16)
    text = f"input x : f16[1, 8, 6, 5]\n{declared({'levels': levels}, 'i8')}{declared({'b': b})}"
    text += "output y = quantize(conv(quantize(x, 1 / 32, zero=7), levels, pad=1) * (b / 256) + b, 1 / 32)\n"
    source = with_weights(tools, text, levels=levels, b=WEIGHTS["b"])
    assert report(tools, source, "--cores", "1")["schedules"][0]["totals"]["tasks"] == 1
    got, = tools.infer(tools.folder / "model.bin", {"x": x}, "y")
    assert np.abs(got.astype(int) - quantize(conv(x, levels, pad=1) * (b / 256) + b, 1 / 32)).max() <= 1


def test_a_maximum_of_bytes_is_exact(tools, chip):
    x = np.random.default_rng(0).integers(0, 256, (1, 3, 7, 7), np.uint8)
    blob = tools.compile(tools.write("input x : u8[1, 3, 7, 7]\noutput y = max_pool(x, 3, stride=2, pad=1)\n"))
    got, = tools.infer(blob, {"x": x}, "y")
    assert got.dtype == np.uint8 and np.array_equal(got, max_pool(x, 3, 2, 1))


def test_what_f16_cannot_hold_stays_out_of_pools_and_maps(tools, chip):
    x = normal(0, 1, 8, 6, 5, scale=300, dtype=np.float32)
    h = conv(x, w, pad=1)
    cases = {
        "mean(h * h, [2, 3])": (h * h).mean((2, 3)),
        "h * rsqrt(mean(pow(h, 2), [-1, -2], keepdims=1))": h / np.sqrt((h * h).mean((2, 3), keepdims=True)),
        "max(exp(h / 50), axis=[2, 3])": np.exp(h / 50).max((2, 3)),
        "mean(reshape(h * 1e-12, [1, 8, 30]), 2)": (h * 1e-12).mean((2, 3)),
        "cast(h * 1000, i64)": h * 1000,
        "cast(cast(h * 1000, i64), f32)": h * 1000,
    }
    text = f"input x : f32[1, 8, 6, 5]\n{declared(WEIGHTS)}h = conv(x, w, pad=1)\n"
    text += "".join(f"output y{i} = {case}\n" for i, case in enumerate(cases))
    blob = tools.compile(with_weights(tools, text, **WEIGHTS))
    for (case, wanted), got in zip(cases.items(), tools.infer(blob, {"x": x}, [f"y{i}" for i in range(len(cases))])):
        assert relative_error(got, wanted) < 0.01, case


def test_a_state_is_read_before_its_store(tools, chip):
    """Both transposes cancel, but the convolution still has to see the rows of the run before."""
    text = f"""input x : f16[1, 6, 5, 8]\nstate last : f16[1, 6, 5, 8]\n{declared({'w': w})}
before = transpose(last, [0, 3, 1, 2])
store(last, x, 0)
output y = conv(before, w) + conv(transpose(x, [0, 3, 1, 2]), w)
"""
    x = normal(0, 1, 6, 5, 8)
    got, = tools.infer(tools.compile(with_weights(tools, text, w=WEIGHTS["w"])), {"x": x}, "y")
    assert relative_error(got, conv(x.transpose(0, 3, 1, 2), w)) < 0.003


def rounding_of(kind):
    """How a source stores a map of that kind, and what that does to its values."""
    if kind == "f16":
        return "{}".format, lambda x: x
    return "quantize({}, 1 / 32, zero=3)".format, lambda x: dequantize(quantize(x, 1 / 32, 3), 1 / 32, 3)


@pytest.mark.parametrize("kind, limit", [("f16", 0.002), ("i8", 0.025)])
def test_a_thin_transposed_result_is_computed_by_phases(tools, chip, kind, limit):
    stored, rounded = rounding_of(kind)
    x = normal(0, 2, 24, 17, 19)
    cases = [(1, 2, 2, 0), (3, 4, 2, 1), (2, 3, 2, 1), (1, 4, 4, 0)]
    weights = {f"w{i}": normal(i, 24, filters, size, size, scale=0.15) for i, (filters, size, _, _) in enumerate(cases)}
    text = f"input x : f16{list(x.shape)}\n{declared(weights, kind)}q = {stored('x')}\n"
    for i, (_, _, stride, pad) in enumerate(cases):
        text += f"output y{i} = cast({stored(f'conv_transpose(q, w{i}, stride={stride}, pad={pad})')}, f32)\n"
    facts = report(tools, with_weights(tools, text, **weights))
    assert not [entry for entry in facts["forms"] if "deconv" in entry["form"]]
    results = tools.infer("model.bin", {"x": x}, [f"y{i}" for i in range(len(cases))])
    for (_, _, stride, pad), filters, got in zip(cases, weights.values(), results):
        assert relative_error(got, rounded(conv_transpose(rounded(x), filters, None, stride, pad))) < limit


@pytest.mark.parametrize("kind, limit", [("f16", 0.002), ("i8", 0.025)])
def test_parts_that_are_not_whole_atoms_are_joined_on_the_npu(tools, chip, kind, limit):
    """The spare channels of a sigmoid are not 0. One part is there twice, and so is copied."""
    stored, rounded = rounding_of(kind)
    x = normal(0, 2, 8, 6, 10)
    weights = {"wa": normal(1, 21, 8, 1, 1, scale=0.3), "wb": normal(2, 12, 8, 1, 1, scale=0.3),
               "wc": normal(3, 5, 8, 2, 2, scale=0.15), "wy": normal(4, 7, 59, 3, 3, scale=0.05)}
    text = f"""input x : f16{list(x.shape)}\n{declared(weights, kind)}q = {stored("x")}
a = {stored("sigmoid(conv(q, wa))")}
b = {stored("conv(q, wb)")}
c = resize({stored("conv(q, wc, stride=2)")}, scale=2)
output y = conv(concat(a, c, b, a, axis=1), wy, pad=1)
"""
    totals = report(tools, with_weights(tools, text, **weights), "--cores", 1)["schedules"][0]["totals"]
    # The RK3576's host gathers the windows of the last layer, whose result is floats.
    assert totals["submits"] == (1 if chip == "rk3588" else 2)
    q = rounded(x)
    a, b = rounded(sigmoid(conv(q, weights["wa"]))), rounded(conv(q, weights["wb"]))
    c = upsample(rounded(conv(q, weights["wc"], stride=2)), 2)
    got, = tools.infer("model.bin", {"x": x}, "y")
    assert relative_error(got, conv(np.hstack([a, c, b, a]), weights["wy"], pad=1)) < limit
