"""Weights with zero points keep their levels, so a quantised layer's result is right to one count."""

import numpy as np

from onnx_jobs import Job, run_jobs, source_faults
from onnx_writer import model, node

CHANNELS, SIDE = 24, 4
INPUT_SCALE, INPUT_ZERO = 0.02, 100
X = np.random.default_rng(1).integers(0, 256, (1, CHANNELS, SIDE, SIDE)).astype(np.uint8)


def layer(nodes, shape, formula, axis=0, dtype=np.uint8, per_filter=True):
    """`nodes` make "result" of "x" and "w". The bias cancels all but the last few bits of each filter's first
    result, where weights that are rounded again are off by many counts."""
    generator = np.random.default_rng(2)
    count = shape[axis] if per_filter else 1
    along = [count if index == axis else 1 for index in range(len(shape))]
    lowest = np.iinfo(dtype).min
    levels = (generator.integers(0, 256, shape) + lowest).astype(dtype)
    zeros = (np.resize([3, 255, 0, 128, 200], count) + lowest).astype(dtype)
    scales = np.linspace(0.002, 0.003, count, dtype=np.float32)
    weights = (levels.astype(float) - zeros.reshape(along)) * scales.reshape(along)
    sums = formula((X - float(INPUT_ZERO)) * INPUT_SCALE, weights)
    firsts = sums.reshape(sums.shape[1], -1)[:, 0]
    step = np.float32(np.abs(sums).max() / 4000)
    result = sums - firsts.reshape(-1, *[1] * (sums.ndim - 2))
    constants = {"levels": levels, "ws": scales, "wz": zeros, "xs": INPUT_SCALE, "xz": np.uint8(INPUT_ZERO),
                 "b": -firsts.astype(np.float32), "ys": step, "yz": np.int8(0)}
    around = [node("DequantizeLinear", "image xs xz", "x"), node("DequantizeLinear", "levels ws wz", "w", axis=axis),
              node("QuantizeLinear", "result ys yz", "y")]
    job = Job(model(around + nodes, {"image": X}, constants=constants), {"image": X})
    return job, np.clip(np.rint(result / step), -128, 127)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))


def direct(x, w):
    return np.einsum("nchwij,fcij->nfhw", windows(x, w.shape[-1]), w)


def depthwise(x, w):
    return np.einsum("nchwij,cij->nchw", windows(x, 3), w[:, 0])


def grouped(x, w):
    return np.concatenate([direct(*half) for half in zip(np.split(x, 2, 1), np.split(w, 2))], 1)


def transposed(x, w):
    return np.einsum("nchw,cfij->nfhiwj", x, w).reshape(1, -1, 2 * SIDE, 2 * SIDE)


def test_weights_with_zero_points_keep_their_levels(tools, chip):
    def conv(**attributes):
        return [node("Conv", "x w b", "result", **attributes)]

    spread = [node("ConvTranspose", "x w b", "result", strides=[2, 2])]
    classifier = [node("MaxPool", "x", "most", kernel_shape=[2, 2], strides=[2, 2]), node("Flatten", "most", "row"),
                  node("Gemm", "row w b", "result", transB=1)]
    # The split keeps the rounding out of the convolution's task, so the host gets its sums.
    halved = [node("Conv", "x w b", "sums"), node("Split", "sums", "result rest", axis=2, num_outputs=2)]
    filters = (10, CHANNELS, 3, 3)
    cases = {
        "uint8": layer(conv(), filters, direct),
        "int8": layer(conv(), filters, direct, dtype=np.int8),
        "one scale": layer(conv(), filters, direct, per_filter=False),
        "sums": layer(halved, filters, lambda x, w: direct(x, w)[:, :, :1]),
        "depthwise": layer(conv(group=CHANNELS), (CHANNELS, 1, 3, 3), depthwise),
        "groups": layer(conv(group=2), (10, CHANNELS // 2, 3, 3), grouped),
        "transposed": layer(spread, (CHANNELS, 5, 2, 2), transposed, axis=1),
        "transposed, with one scale": layer(spread, (CHANNELS, 5, 2, 2), transposed, per_filter=False),
        "classifier": layer(classifier, (10, CHANNELS * 4),
                            lambda x, w: windows(x, 2)[:, :, ::2, ::2].max((-2, -1)).reshape(1, -1) @ w.T),
    }
    jobs = {name: job for name, (job, _) in cases.items()}
    outcomes = run_jobs(tools, jobs)
    assert not [f"{name}: {outcome.message}" for name, outcome in outcomes.items() if outcome.status != "ran"]
    errors = {name: np.abs(outcomes[name].outputs["y"] - wanted).max() for name, (_, wanted) in cases.items()}
    assert max(errors.values()) <= 1, errors
    assert not source_faults(tools, jobs, outcomes)
