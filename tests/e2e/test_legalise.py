"""Layers of real models that lie far past what one task takes. test_convolutions.py has those next to a limit."""

import numpy as np
import pytest

from compiled import normal, report, with_weights
from spatial_sweep import Case, Program, depthwise, square


def signal(length, side, stride=1, pad=(0, 0), **fields):
    return {"size": (length,), "window": (side,), "stride": (stride,), "pad": pad, **fields}


LAYERS = [
    # Speech: wav2vec2's first layer and its positions, a short-time transform, and a line that lies across.
    signal(100000, 10, 5, channels=1, filters=2),
    signal(40, 128, pad=(64, 64), channels=96, filters=6, groups=2),
    signal(2000, 400, 160, (200, 200), channels=1),
    {"size": (1, 9000), "window": (1, 5), "stride": (1, 3), "pad": (0, 2, 0, 2), "channels": 2, "filters": 2},
    # Dilations of a TCN, a vocoder and DeepLab.
    signal(1024, 2, pad=(512, 0), dilation=512),
    signal(700, 3, pad=(243, 243), dilation=243, activation="leaky_relu"),
    signal(90, 11, pad=(25, 25), dilation=5, batches=2),
    signal(200, 3, 6, (9, 2), dilation=4),
    *({**square(3, 1, dilation), "dilation": dilation, "size": (33, 33)} for dilation in (12, 24, 36)),
    {**square(3, 2, 7), **depthwise(16), "dilation": 7, "size": (20, 21), "activation": "relu"},
    # Large windows and strides.
    {**square(31), **depthwise(8), "size": (14, 14)},
    {**square(32, 32, 0), "channels": 3, "size": (64, 64)},
    {**square(9, 9, 3), **depthwise(8), "size": (20, 30)},
    {**square(1, 20, 0), "size": (41, 50)},
    {**square(3, 2), "size": (4, 700), "channels": 128, "filters": 2},
    {"size": (9, 9), "channels": 1000, "filters": 2, "activation": "relu"},
    # Transposed.
    signal(12, 16, 8, (4, 4), op="conv_transpose", activation="silu"),
    signal(12, 11, 5, (3, 3), op="conv_transpose", groups=2),
    {"op": "conv_transpose", **square(16, 8, 4), **depthwise(3), "size": (3, 4)},
    {"op": "conv_transpose", **square(2, 7, 0), "size": (3, 4), "output_pad": 5},
    {"op": "conv_transpose", **square(4, 2, 1), "size": (2, 2), "channels": 1024, "filters": 2},
    {"op": "conv_transpose", **square(4, 2, 1), "size": (20, 20), "channels": 512, "filters": 32, "activation": "relu"},
    *({"op": "avg_pool", **square(side, side, 0), "size": (33, 32), "channels": 40} for side in (8, 16)),
    # Global pools of sides with factors and without, and sliding ones.
    *({"op": op, **square(side, side, 0), "size": (side, side)}
      for op in ("max_pool", "avg_pool") for side in (56, 67)),
    *({"op": op, **square(side, stride, side // 2), "size": (40, 37)}
      for op in ("max_pool", "avg_pool") for side, stride in [(25, 1), (24, 12), (11, 11), (1, 2)]),
    *(signal(3000, 3000, op=op) for op in ("max_pool", "avg_pool")),
]


@pytest.mark.parametrize("kind", ["f16", "i8"])
def test_layers_far_past_the_limits_match_numpy(tools, chip, kind):
    program = Program(seed=0)
    for number, fields in enumerate(LAYERS):
        program.add(number, Case(type=kind, **fields))
    blob = tools.compile(with_weights(tools, program.text(), **program.weights))
    faults = list(program.faults(tools.infer(blob, program.inputs, program.wanted)))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("pipeline", ["off", "on"])
def test_bands_of_an_unfolded_convolution_meet(tools, pipeline):
    """A thin layer's padded rows and sums, or a depthwise layer's taps, fill a band soon."""
    tools.chip = "rk3576"
    thin = {"channels": 1, "filters": 1}
    cases = [{**thin, **square(3, 2), "size": (411, 430), "batches": 2},
             {**thin, "window": (1, 3), "pad": (0, 1, 0, 1), "size": (1, 105001), "type": "i8", "quantised": False},
             {**square(7), **depthwise(64), "size": (75, 76)}]
    program = Program(seed=0)
    for number, fields in enumerate(cases[:1] if pipeline == "on" else cases):
        program.add(number, Case(**fields))
    source = with_weights(tools, program.text(), **program.weights)
    dump = tools.run("orkc", source, "-o", "model.bin", "--pipeline", pipeline, "--dump-after", "legalise").stdout
    assert dump.count("= concat") == len(program.wanted)
    assert not list(program.faults(tools.infer("model.bin", program.inputs, program.wanted)))


@pytest.mark.parametrize("groups", [1, 32])
def test_unfolding_takes_memory_in_proportion_to_the_maps(tools, groups):
    """All the windows would take 49 times the input's bytes."""
    tools.chip = "rk3576"
    source = tools.write(f"input x : f16[1, 32, 512, 512]\nweight w : f16[32, {32 // groups}, 7, 7] = random(1)\n"
                         f"output y = conv(x, w, pad=3, groups={groups})\n")
    arenas = report(tools, source)["memory"]["arenas"]
    assert sum(arena["bytes"] for arena in arenas) < 12 * (32 * 512 * 512 * 2)


@pytest.mark.parametrize("stride, width", [(2, 24), (2, 23), (1, 10)])
def test_a_first_layer_in_pairs_of_pixels_gives_the_same_integers(tools, chip, stride, width):
    """As an output too, the first layer's result has to stay in single pixels."""
    text = f"""input x : f16[1, 3, 14, {width}]
weight first : i8[16, 3, 3, 3] = random(1)
weight bias : f32[16] = random(2)
weight second : i8[8, 16, 3, 3] = random(3)
h = quantize(silu(conv(quantize(x, 0.02, zero=3), first, bias, stride={stride}, pad=1)), 0.02, zero=-100)
output y = quantize(conv(h, second, stride=2, pad=1), 0.1)
"""
    results = []
    for more in ("", "output h\n"):
        source = tools.write(text + more)
        dump = tools.run("orkc", source, "-o", "model.bin", "--dump-after", "legalise").stdout
        assert ("{3x2, stride = 2x1" in dump) == (not more)
        results += tools.infer(tools.folder / "model.bin", {"x": normal(0, 1, 3, 14, width)}, "y")
    assert np.array_equal(*results) and results[0].std() > 10


@pytest.mark.parametrize("kind, expression, message", [
    ("i8", "conv(x, w)", "the weights 'w' of this convolution are i8, but its input is floats"),
    ("i8", "conv(quantize(x, 1), w)", "tensor 'w' is not finite in filter 1"),
    ("f16", "conv(x, w, stride=300000000)", "a stride or a padding of 300000000, and the limit is 268435456"),
])
def test_what_cannot_run_is_refused(tools, chip, kind, expression, message):
    weights = np.array([1, np.inf if "quantize" in expression else 2], np.float32).reshape(2, 1, 1, 1)
    text = f'input x : f16[1, 1, 4, 4]\nweight w : {kind}[2, 1, 1, 1] = "w"\noutput y = {expression}\n'
    assert message in tools.run("orkc", with_weights(tools, text, w=weights), "-o", "model.bin", status=1).stderr
