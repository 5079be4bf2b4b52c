"""A seeded sweep of convolutions and pools: at each limit of either chip and on both sides of it, and then at random.

A case is small but along the axis that it tests, and one program holds many.
"""

import dataclasses
import itertools
import random

import numpy as np

import spatial_model as model
from compiled import silu

ACTIVATIONS = {
    "": ("{}", lambda x: x),
    "relu": ("relu({})", lambda x: np.maximum(x, 0)),
    "relu6": ("clamp({}, 0, 6)", lambda x: np.clip(x, 0, 6)),
    "silu": ("silu({})", silu),
    "sigmoid": ("sigmoid({})", lambda x: 0.5 + 0.5 * np.tanh(x / 2)),
    "leaky_relu": ("leaky_relu({}, 0.1)", lambda x: np.maximum(x, 0.1 * x)),
    "hardswish": ("hardswish({})", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
}
# A power of two, so that f16 holds every level of an input exactly.
INPUT_SCALE = 1 / 32


@dataclasses.dataclass(frozen=True)
class Case:
    """`size` and `window` have one axis or two. `pad` is all the befores, and then all the afters."""

    op: str = "conv"
    type: str = "f16"
    size: tuple = (6, 7)
    channels: int = 8
    filters: int = 8
    window: tuple = (3, 3)
    stride: tuple = (1, 1)
    pad: tuple = (1, 1, 1, 1)
    dilation: int = 1
    groups: int = 1
    output_pad: int = 0
    batches: int = 1
    bias: bool = True
    activation: str = ""
    residual: str = ""  # "add", or "add, relu"
    quantised: bool = True  # Of an int8 case: whether its result is.


def square(side, stride=1, pad=None):
    pad = side // 2 if pad is None else pad
    return {"window": (side, side), "stride": (stride, stride), "pad": (pad,) * 4}


def depthwise(channels):
    return {"channels": channels, "filters": channels, "groups": channels}


def window_cases():
    for side in (1, 2, 4, 5, 7, 10, 11, 12, 13):
        yield {**square(side), "size": (13, 14)}
    for window in [(13, 1), (14, 1), (1, 11), (1, 12), (2, 5), (17, 1)]:
        yield {"window": window, "pad": (0,) * 4, "size": (18, 14)}
    for stride in (2, 3, 4, 5, 8):
        yield {**square(3, stride), "size": (17, 19)}
    for stride in (2, 4, 7, 8):
        yield {**square(7, stride, 0), **depthwise(24), "size": (16, 23)}
    for side in (2, 4, 16):
        yield {**square(side, side, 0), "size": (32, 33)}
    for dilation in (2, 3, 6):
        yield {**square(3, 1, dilation), "dilation": dilation, "size": (11, 13)}
    yield {**square(3, 2, 2), **depthwise(20), "dilation": 2, "size": (11, 13)}
    for pad in [(2, 2, 2, 2), (3, 3, 3, 3), (0, 0, 1, 1), (2, 0, 0, 2), (15, 16, 16, 15)]:
        yield {"pad": pad}
    yield {**square(11, 1, 10), "size": (2, 3)}
    yield {"size": (1, 1)}


def channel_cases(atom):
    # Three spare atoms cost four, and the DPU rounds its channels up.
    for channels in (1, atom + 1, 2 * atom, 3 * atom - 1, 3 * atom, 3 * atom + 1, 7 * atom, 65):
        yield {"channels": channels}
    for filters in (1, 15, 17, 31, 33, 273):
        yield {"filters": filters}
    for channels in (1, 3 * atom, 31, 33, 63, 65, 7 * atom, 1536, 1537):
        yield {**depthwise(channels), "size": (4, 5)}
    for side, most in [(1, 2048), (1, 4096), (3, 256), (3, 1152), (7, 208), (9, 128), (11, 64)]:
        for channels in (most, most + 1):
            yield {**square(side), "channels": channels, "filters": 4, "size": (3, 3)}
    for filters in (4096, 4097, 8193):
        yield {**square(1), "filters": filters, "size": (1, 2)}
    for groups, channels, filters in [(2, 64, 64), (4, 16, 24), (32, 128, 128), (3, 15, 9), (8, 8, 16), (2, 130, 66)]:
        yield {"groups": groups, "channels": channels, "filters": filters}


def size_cases(atom):
    # A line's limit, and lines that leave no room for a window's rows.
    for width in (2047, 2048):
        yield {**square(1), "size": (1, width), "channels": 5 * atom, "filters": 2}
    yield {"size": (3, 2049), "channels": 5, "filters": 2}
    yield {**square(3, 2), "size": (3, 2100), "channels": 5, "filters": 2}
    yield {"size": (4, 300), "channels": 28 * atom, "filters": 1}
    yield {**depthwise(4 * atom), "size": (3, 1900)}
    # More rows than the CBUF or a field holds.
    for height in (1022, 1023, 2049):
        yield {"size": (height, 2), "filters": 2}
    yield {**square(3, 2), "size": (75, 80), "channels": 4 * atom, "filters": 2}
    yield {**square(3, 2), **depthwise(3 * atom), "size": (77, 81)}
    yield {"batches": 3, "channels": 20, "filters": 20}
    yield {**square(1), "batches": 37, "size": (2, 3)}
    for length, side, stride in [(50, 3, 1), (3000, 3, 2), (200, 10, 5), (90, 31, 1)]:
        yield {"size": (length,), "window": (side,), "stride": (stride,), "pad": (side // 2,) * 2, "filters": 4}
    yield {"size": (64,), "window": (4,), "stride": (1,), "pad": (3, 0), **depthwise(40)}


def image_cases():
    for channels, width in [(1, 32), (2, 24), (3, 94), (4, 17), (5, 16)]:
        yield {"channels": channels, "size": (9, width)}
    yield {**square(7, 2), "channels": 3, "size": (30, 32)}
    # In bands, whose starts may or may not be aligned.
    for width in (160, 161):
        yield {**square(3, 2), "channels": 3, "filters": 2, "size": (210, width)}
    yield {"channels": 3, "size": (5, 7), "batches": 2}


def transposed_cases():
    shapes = [(2, 2, 0, 0), (3, 2, 1, 1), (4, 2, 1, 0), (3, 1, 1, 0), (3, 3, 0, 2), (8, 4, 2, 0), (8, 8, 0, 0),
              (1, 2, 0, 1), (12, 2, 0, 0), (13, 2, 0, 0)]
    for side, stride, pad, output_pad in shapes:
        yield {"op": "conv_transpose", **square(side, stride, pad), "output_pad": output_pad, "size": (4, 5)}
    yield {"op": "conv_transpose", **square(4, 2, 1), **depthwise(12)}
    yield {"op": "conv_transpose", **square(3, 2, 1), "size": (1100, 2), "output_pad": 1, "filters": 2}
    yield {"op": "conv_transpose", "size": (20,), "window": (4,), "stride": (2,), "pad": (1, 1)}


def pool_cases():
    for op in ("max_pool", "avg_pool"):
        for side, stride, pad in [(2, 2, 0), (3, 2, 1), (8, 8, 0), (9, 1, 4), (2, 3, 0), (13, 13, 0)]:
            yield {"op": op, **square(side, stride, pad), "size": (13, 17), "channels": 20}
    # The widest results of a task, for windows that overlap more and more.
    for side, most in [(1, 128), (2, 64), (4, 32), (8, 16)]:
        for width in (most, most + 1):
            yield {"op": "max_pool", "window": (side, 2), "pad": (0,) * 4, "size": (side + 1, width + 1)}
    yield {"op": "avg_pool", **square(7, 7, 0), "size": (7, 7), "channels": 200}
    for scale in [(2, 2), (3, 3), (4, 4), (8, 8), (16, 16), (1, 2)]:
        yield {"op": "resize", "stride": scale, "size": (3, 5), "channels": 24}


def fusion_cases():
    for activation in list(ACTIVATIONS)[1:]:
        yield {"activation": activation, "filters": 20}
    for side, residual in itertools.product((1, 3), ("add", "add, relu")):
        yield {**square(side), "residual": residual, "filters": 24}
    yield {"activation": "silu", "residual": "add"}
    yield {**square(1), "residual": "add", "size": (90, 70), "channels": 64, "filters": 2}
    # The last band, or core, would have too few pixels for an operand.
    for height in (25, 1021):
        yield {**square(1), "residual": "add", "size": (height, 1), "channels": 1024, "filters": 2}


def rk3576_int8_cases():
    for side in (32, 33):
        yield {"window": (side, 1), "pad": (0,) * 4, "size": (34, 3)}
        yield {"window": (2, side), "pad": (1, 31, 0, 16), "size": (3, 20), **depthwise(20)}
    yield {**square(3, 7), "size": (17, 23)}
    yield {"window": (9, 2), "stride": (8, 7), "size": (20, 16)}
    # Whether a group of filters streams through depends on its size, and on how many come before it.
    depths = [(3, 448, 130), (3, 512, 130), (3, 672, 32), (3, 672, 33), (3, 673, 4), (1, 6145, 4)]
    for side, channels, filters in depths:
        yield {**square(side), "channels": channels, "filters": filters, "size": (2, 2), "activation": "relu"}
    for filters in (2944, 2945):
        yield {**square(1), "filters": filters, "size": (1, 2)}
    # The lines under a window fill the CBUF.
    for width in (170, 171):
        yield {"size": (3, width), "channels": 512, "filters": 1}
    yield {**square(1), "size": (2, 8193), "filters": 2}
    yield {**square(3, 2), **depthwise(16), "size": (3, 5470)}
    for op in ("max_pool", "avg_pool"):
        for side in (16, 17):
            yield {"op": op, **square(side, side, 0), "size": (34, 35)}
        yield {"op": op, "window": (1, 3), "pad": (0, 1, 0, 1)}
        yield {"op": op, "size": (40,), "window": (3,), "stride": (2,), "pad": (1, 1)}
        yield {"op": op, **square(5), "size": (6, 20)}
    # Only a product leaves raw sums.
    for fields in [square(1), square(3, 2), depthwise(24), {"groups": 2, "batches": 2}, {"op": "avg_pool"},
                   {"op": "conv_transpose", **square(4, 2, 1)}]:
        yield {**fields, "quantised": False, "activation": "silu"}


def rk3576_f16_cases():
    # The host adds up to 49 taps of a large result one by one, for up to 4 filters on each channel.
    for window in [(7, 7), (5, 10)]:
        yield {**depthwise(44), "window": window, "stride": (2, 1), "pad": (3, 4, 2, 5), "size": (9, 11), "batches": 2}
    for filters in (24, 30):
        yield {"groups": 6, "channels": 6, "filters": filters, "size": (13, 14)}
    # Far more padding than the windows read.
    yield {**square(3, 200, 200), "size": (5, 4)}


def random_case(choose):
    op = choose.choice(["conv"] * 6 + ["conv_transpose", "max_pool", "avg_pool"])
    window = (choose.randint(1, 5), choose.randint(1, 5))
    fields = {"op": op, "type": choose.choice(["f16", "i8"]), "window": window, "batches": choose.choice([1, 1, 2]),
              "size": (choose.randint(5, 20), choose.randint(5, 20)), "channels": choose.randint(1, 70),
              "stride": (choose.randint(1, 3), choose.randint(1, 3)),
              "pad": tuple(choose.randint(0, side // 2) for side in window * 2)}
    if op.startswith("conv"):
        fields |= {"filters": choose.randint(1, 40), "bias": choose.random() < 0.8,
                   "activation": choose.choice(list(ACTIVATIONS)), "residual": choose.choice(["", "", "add"])}
    if op == "conv" and choose.random() < 0.3:
        fields |= depthwise(fields["channels"])
    return Case(**fields)


def cases(seed, count=500):
    found = []
    for kind, atom in [("f16", 8), ("i8", 16)]:
        lists = [window_cases(), channel_cases(atom), size_cases(atom), image_cases(), transposed_cases(), pool_cases(),
                 fusion_cases()]
        found += [Case(type=kind, **fields) for fields in itertools.chain(*lists)]
    choose = random.Random(seed)
    found += [random_case(choose) for _ in range(count - len(found))]
    return found + [Case(type="i8", **fields) for fields in rk3576_int8_cases()] + [
        Case(**fields) for fields in rk3576_f16_cases()]


def shape_text(array):
    return str(list(array.shape))


class Program:
    """The source of some cases, with its weights, its inputs and what each output should be."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.lines, self.weights, self.inputs, self.wanted, self.cases = [], {}, {}, {}, {}

    def text(self):
        return "\n".join(self.lines) + "\n"

    def add_input(self, name, case, shape):
        """Returns the expression for it, its values and its zero point."""
        zero = int(self.random.choice([0, -128, self.random.integers(-100, 100)]))
        if case.type == "i8":
            values = model.dequantize(self.random.integers(-128, 128, shape), INPUT_SCALE, zero)
        else:
            values = self.random.standard_normal(shape)
        self.inputs[name] = values = values.astype(np.float16)
        self.lines.append(f"input {name} : f16{shape_text(values)}")
        return f"quantize({name}, {INPUT_SCALE}, zero={zero})" if case.type == "i8" else name, values, zero

    def add_weight(self, name, kind, values):
        self.weights[name] = values.astype(np.float32)
        self.lines.append(f'weight {name} : {kind}{shape_text(values)} = "{name}"')
        return values

    def filters(self, case):
        """Those for int8 are whole levels of a scale each, so that quantising them changes nothing."""
        shape = (case.filters, case.channels // case.groups, *case.window)
        size = 2 / np.sqrt(np.prod(shape[1:]))
        if case.type == "i8":
            values = self.random.integers(-127, 128, shape)
            values.reshape(case.filters, -1)[:, 0] = self.random.choice([-127, 127], case.filters)
            values = (values.T * self.random.uniform(0.3, 1, case.filters) * size / 127).T
        else:
            values = (self.random.standard_normal(shape) * size).astype(np.float16)
        if case.op == "conv":
            return values
        by_group = values.reshape(case.groups, -1, *shape[1:]).swapaxes(1, 2)
        return by_group.reshape(case.channels, -1, *case.window)

    def add_operation(self, number, case, x_text, x):
        options = {"stride": list(case.stride), "pad": list(case.pad)}
        if case.op == "resize":
            return f"resize({x_text}, scale={list(case.stride)})", model.upsample(x, case.stride)
        if case.op.endswith("pool"):
            operands, values = [x_text, str(list(case.window))], [x, case.window]
        else:
            operands = [x_text, f"w{number}"]
            values = [x, self.add_weight(f"w{number}", case.type, self.filters(case))]
            if case.bias:
                operands.append(f"bias=b{number}")
                values.append(self.add_weight(f"b{number}", "f32", self.random.standard_normal(case.filters)))
            options["groups"] = case.groups
            options |= {"dilation": case.dilation} if case.op == "conv" else {"output_pad": case.output_pad}
        arguments = ", ".join(operands + [f"{name}={value}" for name, value in options.items()])
        return f"{case.op}({arguments})", getattr(model, case.op)(*values, **options)

    def add(self, number, case):
        x_text, x, zero = self.add_input(f"x{number}", case, (case.batches, case.channels, *case.size))
        text, y = self.add_operation(number, case, x_text, x)
        pattern, activate = ACTIVATIONS[case.activation]
        text, y = pattern.format(text), activate(y.astype(np.float64))
        if case.residual:
            other_text, other, _ = self.add_input(f"r{number}", case, y.shape)
            # The pool makes it a feature map, so that the NPU adds it.
            text, y = f"{text} + max_pool({other_text}, 3, stride=1, pad=1)", y + model.max_pool(other, 3, 1, 1)
        if case.residual.endswith("relu"):
            text, y = f"relu({text})", np.maximum(y, 0)

        if case.type == "i8" and case.op in ("max_pool", "resize"):
            y = model.quantize(y, INPUT_SCALE, zero)
        elif case.type == "i8" and case.quantised:
            # A range that clips the largest few, as a calibration's does.
            low, high = min(0.9 * y.min(), 0), max(0.9 * y.max(), 0.1)
            scale = float(np.float32((high - low) / 255))
            zero = round(-128 - low / scale)
            text, y = f"quantize({text}, {scale!r}, zero={zero})", model.quantize(y, scale, zero)
        self.lines.append(f"output y{number} = {text}")
        self.wanted[f"y{number}"], self.cases[f"y{number}"] = y, case

    def faults(self, results):
        """A line for each result that is out: int8 by more than a count, or f16 by 0.003 of its largest value."""
        for (name, wanted), got in zip(self.wanted.items(), results, strict=True):
            allowed = 1 if wanted.dtype == np.int8 else 0.003 * np.abs(wanted).max()
            error = np.abs(got.astype(np.float64) - wanted).max() if got.shape == wanted.shape else np.inf
            if not error <= allowed:
                yield f"{name} is out by {error:.3g}, not {allowed:.3g}: {self.cases[name]}"
