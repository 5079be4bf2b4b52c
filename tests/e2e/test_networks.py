"""Small convolutional networks against NumPy: what fuses, what is only an address, and the host's two passes.

The RK3576 has tasks only for int8 maps. Where a test is about placement, it states that chip's too.
"""

import numpy as np
import pytest

import spatial_model as model
from compiled import forms, normal, relative_error, report, softmax, with_weights
from network_writer import Network
from vnpu import RK3576_KERNELS, vnpu_env

STYLES = ["fp16", "int8", "qdq"]


def resnet(net, x):
    x = net.max_pool(net.conv(x, 32, 7, 2, act="relu"), 3, 2)
    x = net.residual(net.sums(net.conv(net.conv(x, 16, act="relu"), 16, 3, act="relu"), 32), x, "relu")
    x = net.residual(net.sums(net.conv(x, 48, 3, 2, act="relu"), 48, 3), net.conv(x, 48, 1, 2), "relu")
    return net.conv(net.layer_end(net.avg_pool(x, 4)), 10)


def inverted_residual(net, x):
    x = net.conv(net.conv(x, 32, 3, 2, act="relu6"), 24)
    wide = net.conv(net.conv(x, 144, act="relu6"), 144, 3, groups=144, act="relu6")
    return net.conv(net.residual(net.sums(wide, 24), x), 20, act="hardswish")


def c2f(net, x, filters):
    both = net.conv(x, filters, act="silu")
    left, right = net.slice(both, 0, filters // 2), net.slice(both, filters // 2, filters)
    inner = net.conv(net.conv(right, filters // 2, 3, act="silu"), filters // 2, 3, act="silu")
    return net.conv(net.concat(left, right, net.layer_end(net.combine(right, "+", inner))), filters, act="silu")


def yolo(net, x):
    fine = c2f(net, net.conv(x, 16, 3, 2, act="silu"), 32)
    pools = [net.conv(net.conv(fine, 32, 3, 2, act="silu"), 16, act="silu")]
    for _ in range(3):
        pools.append(net.max_pool(pools[-1], 5, 1))
    coarse = net.conv(net.concat(*pools), 32, act="silu")
    return net.conv(net.concat(net.upsample(coarse), fine), 24)


def excited(net, x):
    x = net.conv(x, 40, 3, act="relu")
    for stride in (2, 2, 1):
        pooled = x
        while pooled.real.shape[2] > 1:
            pooled = net.layer_end(net.avg_pool(pooled, min(pooled.real.shape[2], 4)))
        gate = net.conv(net.conv(pooled, 8, act="relu"), 40, act="sigmoid")
        x = net.conv(net.layer_end(net.combine(x, "*", gate)), 40, 3, stride, groups=40)
    return x


def network(body, style, side=32):
    net = Network(style)
    net.output(body(net, net.input(1, 3, side, side)))
    return net


def check(tools, net, counts=None, error=None, **how):
    """Runs model.bin. A quantised output may be off by `counts`, and any other by `error`."""
    results = tools.infer("model.bin", net.inputs, net.outputs, **how)
    for (name, wanted), got in zip(net.outputs.items(), results):
        assert got.shape == wanted.real.shape, name
        if counts is not None and wanted.scale:
            assert np.abs(got - wanted.real).max() < (counts + 0.01) * wanted.scale, name
        else:
            assert relative_error(got, wanted.real) < (error or (0.03 if wanted.scale else 0.004)), name


def layers(facts, place):
    return [layer for layer in facts["schedules"][-1]["layers"] if layer["place"] == place]


def operations(facts, place):
    return [layer["operations"] for layer in layers(facts, place)]


# The RK3576 has a submit for each fp16 layer that waits for another, and leaves gates to the host.
# One addend of resnet in int8 is too wide to round before its sum, so that convolution is a product.
RK3576_SUBMITS = {resnet: (7, 2, 1), inverted_residual: (5, 1, 1), yolo: (9, 1, 1), excited: (7, 4, 4)}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("body", [resnet, inverted_residual, yolo, excited])
def test_a_network_is_one_submit_between_two_passes(tools, chip, body, style):
    net = network(body, style)
    facts = report(tools, net.source(tools), "--cores", "1")
    totals = facts["schedules"][0]["totals"]
    submits = 1 if chip == "rk3588" else RK3576_SUBMITS[body][STYLES.index(style)]
    assert totals["submits"] == submits
    assert submits > 1 or totals["host_steps"] == 2
    # The RK3576 adds only maps that lie side by side, and copies one that is in a concatenation too.
    assert ("copy" in operations(facts, "npu")) == (chip == "rk3576" and body == yolo and style != "fp16")
    check(tools, net)


@pytest.mark.parametrize("style", ["fp16", "qdq"])
@pytest.mark.parametrize("body", [resnet, yolo])
def test_stock_rocket_takes_the_way_without_the_ppu(tools, body, style):
    net = network(body, style)
    assert report(tools, net.source(tools))["summary"]["network"]["without_ppu"]["submits"] > 1
    check(tools, net, device="rocket", env=vnpu_env(tools, "rocket"))
    alone = report(tools, net.source(tools), "--driver", "rocket")
    assert "without_ppu" not in alone["summary"]["network"]
    assert not [form for form in forms(alone) if form.startswith("pool")]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("body", [resnet, yolo])
def test_an_rk3576_network_is_right_on_every_driver(tools, body, style):
    tools.chip = "rk3576"
    net = network(body, style)
    tools.compile(net.source(tools))
    for driver, fault in RK3576_KERNELS.values():
        check(tools, net, device=driver, env=vnpu_env(tools, driver, ORK_VNPU_FAULT=fault))


@pytest.mark.parametrize("style", ["fp16", "int8"])
def test_o0_fuses_nothing_and_verify_agrees(tools, chip, style):
    net = network(resnet, style)
    facts = report(tools, net.source(tools), "-O0", "--verify")
    assert set(operations(facts, "npu")) <= {"conv" if chip == "rk3588" else "linear", "max_pool", "avg_pool"}
    check(tools, net)


@pytest.mark.parametrize("style", ["fp16", "int8"])
def test_recorded_forms_leave_only_convolutions_derived(tools, chip, style):
    net = network(resnet, style)
    facts = report(tools, net.source(tools), "--forms", "recorded")
    derived = [entry["form"] for entry in facts["forms"] if entry["evidence"] == "derived"]
    assert all(form.startswith(("conv.", "depthwise.")) for form in derived)
    check(tools, net)


def test_dilated_signals_stay_on_the_npu(tools, chip):
    net = Network("fp16")
    x = net.input(2, 16, 96)
    for dilation in (1, 4, 8):
        w = net.constant(normal(dilation, 16, 16, 3, scale=0.2))
        sums = net.bind(f"conv({x.name}, {w.name}, pad={dilation}, dilation={dilation})",
                        model.conv(x.real, w.real, pad=dilation, dilation=dilation))
        x = net.residual(net.activate(sums, "relu"), x)
    net.output(x)
    submits = report(tools, net.source(tools), "--cores", "1")["summary"]["network"]["submits"]
    assert submits == (1 if chip == "rk3588" else 3)
    check(tools, net)


def test_feature_maps_keep_to_the_first_of_several_domains(tools, chip):
    net = Network("fp16")
    x = net.conv(net.input(1, 64, 2, 2), 512, act="relu")
    rows = net.bind(f"softmax(reshape({x.name}, [4, 512]))", softmax(x.real.reshape(4, 512)))
    for seed in range(4):
        w = net.constant(normal(seed, 512, 512, scale=0.05))
        rows = net.bind(f"linear({rows.name}, {w.name})", rows.real @ w.real.T)
    back = net.bind(f"reshape({rows.name}, [1, 512, 2, 2])", rows.real.reshape(1, 512, 2, 2))
    net.output(net.residual(net.sums(back, 512, groups=512), x))
    target = tools.write("format: 1\nmemory.address_space_bytes: 1500000\n", "small.yaml")
    facts = report(tools, net.source(tools), "--target", target)
    assert facts["memory"]["domains"] > 1
    assert {layer["domain"] for layer in layers(facts, "npu") if "spatial" in layer} == {0}
    check(tools, net)


def test_each_int8_group_is_right_to_a_count(tools, chip):
    net = Network("int8")
    x, other = net.input(1, 32, 12, 12), net.input(1, 32, 12, 12)
    # A maximum is exact, and leaves its result on the NPU.
    held = [net.max_pool(value, 3, 1) for value in (x, other)]
    for act in ("relu", "relu6", "silu", "hardswish", "leaky"):
        net.output(net.conv(x, 40, 3, act=act))
        net.output(net.quantize(net.activate(held[0], act)))
    net.output(net.quantize(held[0], share=0.6))
    net.output(net.quantize(net.prelu(net.max_pool(x, 2, 1))))
    for sign in "+-*":
        net.output(net.quantize(net.combine(held[0], sign, held[1])))
    net.output(net.residual(net.sums(x, 32, 3), other, "relu"))
    net.output(net.residual(net.activate(net.sums(x, 32), "silu"), other))
    net.output(net.residual(net.sums(x, 32, 3, groups=32), other))
    # Much of this addend saturates before it is added.
    net.output(net.residual(net.quantize(net.sums(x, 32), share=0.3), other, "relu"), "saturated")
    net.output(net.quantize(net.activate(net.quantize(net.sums(x, 32), share=0.5), "sigmoid")))
    net.output(net.quantize(net.avg_pool(x, 3)))
    net.output(net.quantize(net.avg_pool(x, 2), like=x))
    facts = report(tools, net.source(tools), "--cores", "1")
    assert facts["schedules"][0]["totals"]["submits"] == 1
    if chip == "rk3588":
        assert all(text.startswith(("copy in", "output")) for text in operations(facts, "host"))
        assert "conv, quantize, add, relu, quantize" in operations(facts, "npu")
    else:
        assert {"conv, silu, quantize", "add, relu, quantize", "subtract, quantize"} <= set(operations(facts, "npu"))
        assert sum("multiply" in text for text in operations(facts, "host")) == 1
    check(tools, net, counts=1)


def test_each_fp16_group_stays_on_the_npu(tools, chip):
    net = Network("fp16")
    x = net.input(1, 20, 9, 7)
    first, second = net.conv(x, 20), net.conv(x, 20, 3)
    for act in ("relu", "relu6", "silu", "sigmoid", "hardswish", "leaky"):
        net.output(net.conv(x, 12, 3, act=act))
        net.output(net.activate(first, act))
    for sign in "+-*":
        net.output(net.activate(net.combine(first, sign, second), "relu6"))
    gains, shifts = (net.constant(normal(seed, 20, 1, 1, scale=0.3)) for seed in range(2))
    net.output(net.prelu(first))
    net.output(net.combine(net.combine(net.activate(second, "relu"), "*", gains), "+", shifts))
    net.output(net.combine(first, "+", x))
    facts = report(tools, net.source(tools), "--cores", "1")
    assert facts["schedules"][0]["totals"]["submits"] == 1
    if chip == "rk3588":
        assert all(text.startswith(("copy in", "output")) for text in operations(facts, "host"))
    else:
        assert set(operations(facts, "npu")) == {"linear"}
    check(tools, net)


@pytest.mark.parametrize("style", ["fp16", "int8"])
def test_what_the_npu_cannot_do_is_right_on_the_host(tools, chip, style):
    net = Network(style)
    x = net.conv(net.input(2, 8, 13, 13), 40)
    gate = net.conv(net.layer_end(net.avg_pool(x, 13)), 40, act="sigmoid")
    net.output(net.conv(net.layer_end(net.combine(x, "*", gate)), 8), "excited")
    net.output(net.conv(net.concat(net.slice(x, 3, 20), net.slice(x, 16, 32)), 8), "shuffled")
    net.output(net.conv(net.layer_end(net.bind(f"exp({gate.floats})", np.exp(gate.real))), 8), "exp")
    net.output(net.activate(net.sums(x, 24, 3), "silu"), "floats")
    net.output(net.sums(x, 40, 3, groups=40), "depthwise_floats")
    net.output(net.avg_pool(x, 2), "averages")
    net.output(net.bind(f"resize({x.floats}, scale=3)", model.upsample(x.real, 3)), "thrice")
    net.output(net.bind(f"softmax({net.slice(x, 16, 32).floats})", softmax(x.real[:, 16:32])), "shares")
    facts = report(tools, net.source(tools))
    reasons = {entry["reason"] for entry in facts["schedules"][0]["left_on_host"]}
    atoms = "its channels do not part at a whole atom of 16 bytes"
    unfolded = "no task computes this convolution from its feature map"
    on_rk3576 = {"fp16": {"this NPU convolves only int8 feature maps", "this NPU's feature maps are int8"},
                 "int8": {unfolded, atoms, "the NPU only adds and subtracts two maps"}}
    assert reasons >= (on_rk3576[style] if chip == "rk3576" else {atoms})
    check(tools, net, error=0.004 if style == "fp16" else 0.03)


@pytest.mark.parametrize("style, filters", [("fp16", 8), ("int8", 16)])
def test_a_part_is_copied_only_where_it_cannot_be_written_in_place(tools, chip, style, filters):
    """The chip writes twice so many filters, which would spoil a neighbour that came first."""
    def layer(size):
        return net.conv(x, filters, size) if style == "fp16" else net.quantize(net.sums(x, filters, size), like=x)

    def join(*parts):
        text = f"concat({', '.join(part.name for part in parts)}, axis=1)"
        return net.bind(text, np.hstack([part.real for part in parts]), x.scale, x.zero)

    net = Network(style)
    x = net.input(2, 16, 5, 5)
    a, b, c, d, e = (layer(size) for size in (1, 3, 1, 3, 1))
    net.output(join(join(a, b), c), "in_order")
    net.output(join(e, d), "reversed")
    net.output(join(a, a), "twice_more")
    net.output(b, "part")
    facts = report(tools, net.source(tools))
    assert operations(facts, "npu").count("copy") == (0 if (chip, style) == ("rk3576", "fp16") else 3)
    check(tools, net, counts=1)


def test_an_infinite_neighbour_does_not_reach_a_split(tools, chip):
    net = Network("fp16")
    gains = np.diag([1.0] * 12 + [60000.0] * 12)[:, :, None, None]
    x = net.bind(f"conv({net.raw_input(np.full((1, 24, 4, 4), 2, np.float16)).name}, {net.constant(gains).name})",
                 np.full((1, 24, 4, 4), 2.0))
    for end in (8, 12):
        net.output(net.conv(net.slice(x, 0, end), 8, 3))
    tools.compile(net.source(tools))
    check(tools, net)


@pytest.mark.parametrize("style", ["fp16", "int8"])
def test_any_input_and_output_takes_one_pass(tools, chip, style):
    net = Network(style)
    net.lines.append("dim N <= 3")
    random = np.random.default_rng(1)
    for dtype in (np.float32, np.float16, np.uint8, np.int8):
        for channels, channels_last in ((3, True), (3, False), (20, False)):
            shape = (2, 8, 12, channels) if channels_last else (2, channels, 8, 12)
            values = random.integers(0, 120, shape).astype(dtype)
            x = net.raw_input(values, ", ".join(["N", *map(str, values.shape[1:])]))
            if channels_last:
                x = net.bind(f"transpose({x.name}, [0, 3, 1, 2])", x.real.transpose(0, 3, 1, 2))
            means = net.constant(random.uniform(50, 70, (channels, 1, 1)), "f32")
            x = net.bind(f"(cast({x.name}, f32) - {means.name}) / 64", (x.real - means.real) / 64)
            y = net.conv(net.layer_end(x), 10, 3)
            net.output(net.move("transpose({}, [0, 2, 3, 1])", y, y.real.transpose(0, 2, 3, 1)) if channels_last else y)
    facts = report(tools, net.source(tools))
    passes = [text.count("copy in") + text.count("output") for text in operations(facts, "host")]
    if (chip, style) != ("rk3576", "fp16"):
        assert all(passes) and sum(passes) == len(net.inputs) + len(net.outputs)
    # The RK3576's image mode needs lines of 16 pixels, and a zero point of 0.
    assert any(form.startswith("conv.image") for form in forms(facts)) == (chip == "rk3588")
    check(tools, net, error=0.004 if style == "fp16" else 0.02)


def test_heads_are_joined_and_split_on_their_way_out(tools, chip):
    net = Network("int8")
    x = net.input(1, 16, 6, 6)
    heads = [net.conv(x, 20, 3, stride) for stride in (1, 2)]
    rows = [net.bind(f"reshape({head.floats}, [1, 20, {head.real[0, 0].size}])", head.real.reshape(1, 20, -1))
            for head in heads]
    joined = net.bind(f"concat({rows[0].name}, {rows[1].name}, axis=2)", np.concatenate([row.real for row in rows], 2))
    doubled = 2 * joined.real[:, 4:].transpose(0, 2, 1)
    net.output(net.bind(f"transpose(slice({joined.name}, 1, 4, 20), [0, 2, 1]) * 2", doubled))
    assert len(layers(report(tools, net.source(tools)), "host")) == 3
    check(tools, net, error=0.01)


@pytest.mark.parametrize("pipeline", ["off", "on"])
def test_products_read_and_feed_feature_maps(tools, chip, pipeline):
    net = Network("fp16")
    x = net.conv(net.input(1, 8, 16, 8), 32, 3, act="relu")
    rows = net.bind(f"reshape(transpose({x.name}, [0, 2, 3, 1]), [128, 32])", x.real[0].reshape(32, 128).T)
    for seed in range(2):
        w = net.constant(normal(seed, 32, 32, scale=0.2))
        rows = net.bind(f"softmax(linear({rows.name}, {w.name}))", softmax(rows.real @ w.real.T))
    back = net.bind(f"transpose(reshape({rows.name}, [1, 16, 8, 32]), [0, 3, 1, 2])", rows.real.T.reshape(1, 32, 16, 8))
    net.output(net.residual(net.sums(back, 32), x))
    facts = report(tools, net.source(tools), "--pipeline", pipeline)
    if pipeline == "off":
        assert len(layers(facts, "host")) == (5 if chip == "rk3588" else 14)
    else:
        assert facts["schedules"][0]["pieces"] > 1
    check(tools, net)


def test_weights_are_stored_once_for_all_users_and_buckets(tools, chip):
    def weight_bytes(first_lines, result):
        source = tools.write(f"{first_lines}\nweight w : f16[64, 64, 3, 3] = random(1)\noutput y = {result}\n")
        return sum(arena["bytes"] for arena in report(tools, source)["memory"]["arenas"] if "weights" in arena["name"])

    once = weight_bytes("input x : f16[1, 64, 8, 8]", "conv(x, w)")
    assert weight_bytes("dim N <= 40\ninput x : f16[N, 64, 8, 8]", "conv(relu(conv(x, w)), w)") == once


@pytest.mark.parametrize("value, message", [(np.nan, "is NaN in filter 5"),
                                            (1e6, "1e+06 in filter 5, which is too large")])
def test_an_unfit_weight_is_refused(tools, chip, value, message):
    net = Network("fp16")
    net.output(net.sums(net.input(1, 8, 4, 4), 8, 3))
    net.weights["w0"] = net.weights["w0"].astype(np.float32)
    net.weights["w0"][5, 2, 1, 1] = value
    assert message in tools.run("orkc", net.source(tools), "-o", "model.bin", status=1).stderr


def test_the_report_gives_frames_layers_and_weights(tools):
    net = network(resnet, "int8")
    facts = report(tools, net.source(tools))
    run, = facts["summary"]["runs"]
    assert run["frames_per_second"] == pytest.approx(1e6 / run["modelled_us"], 1e-3)
    assert run["weight_bytes"] >= sum(values.size for values in net.weights.values() if values.ndim == 4)
    # The average changes the scale, and so is a convolution too.
    assert [facts["summary"]["network"][f"{kind}_convolutions"] for kind in ("int8", "fp16")] == [9, 0]
    fused = [layer for layer in layers(facts, "npu") if layer["operations"] == "conv, add, relu, quantize"]
    assert [(layer["window"], layer["type"], layer["output_size"]) for layer in fused] == [
        ("1x1", "i8", "8x8x32"), ("3x3", "i8", "4x4x48")]
    text = tools.run("orkc", "model.ork", "--report", "--plot", "plot.svg").stdout
    assert "frames a second" in text and "On rocket it takes another way" in text
    assert "i8 maximum 3x3/2, 16x16x32" in (tools.folder / "plot.svg").read_text()


def test_the_report_counts_unfolded_convolutions(tools):
    tools.chip = "rk3576"
    net = Network("fp16")
    net.output(net.conv(net.conv(net.input(2, 32, 40, 40), 32, 3, act="relu"), 8))
    summary = report(tools, net.source(tools))["summary"]
    assert summary["runs"][0]["frames"] == 2
    assert [summary["network"][f"{kind}_convolutions"] for kind in ("int8", "fp16")] == [0, 2]
    assert "Convolutions in fp16 take" in tools.run("orkc", "model.ork", "--report").stdout


@pytest.mark.parametrize("side", [4, 20])
def test_the_report_counts_and_names_a_depthwise_layer_on_the_host(tools, side):
    """The smaller one multiplies all its taps at once."""
    tools.chip = "rk3576"
    facts = report(tools, tools.write(f"""input x : f16[2, 16, {side}, {side}]
weight each : f16[16, 1, 5, 5] = random(1)
output y = conv(conv(x, each, pad = 2, groups = 16), each, pad = 2, groups = 16)
"""))
    summary = facts["summary"]
    assert summary["runs"][0]["frames"] == 2 and summary["network"]["fp16_convolutions"] == 2
    assert summary["costliest"][0]["label"] == "each"


def test_a_layer_that_calibration_keeps_in_fp16_is_listed(tools, chip):
    """Half of the depthwise layer's channels are far too small for the input's one scale."""
    sizes = np.tile(np.float32([1, 1e-3]), 8).reshape(16, 1, 1)
    np.savez(tools.folder / "samples.npz", x=normal(0, 4, 1, 16, 20, 20, dtype=np.float32) * sizes)
    source = with_weights(tools, """input x : f32[1, 16, 20, 20]
weight each : i8[16, 1, 3, 3] = "each"
weight mix : i8[16, 16, 1, 1] = random(1)
output y = conv(silu(conv(x, each, pad = 1, groups = 16)), mix)
""", each=normal(1, 16, 1, 3, 3, dtype=np.float32) / sizes[..., None])
    network = report(tools, source, "--calibrate", "samples.npz")["summary"]["network"]
    assert [layer["label"] for layer in network["kept_in_fp16"]] == ["each"]
    assert (network["int8_convolutions"], network["fp16_convolutions"]) == (1, 1)


def test_the_host_may_compute_a_part_that_a_slice_leaves_out(tools, chip):
    """Nothing reads that part's row program, which must still be one that the loader takes."""
    source = tools.write("""input x : f16[1, 1, 2, 130]
weight w : i8[1, 1, 3, 1] = random(1)
a = quantize(x, 0.03, zero = -128)
b = quantize(conv(a, w, pad = [1, 0]), 0.04)
output part = slice(quantize(concat(cast(a, f16), cast(b, f16), axis = 1), 0.03), 1, 1, 2)
output y = quantize(conv(part, w, pad = [1, 0]), 0.05)
""")
    tools.compile(source, "--verify")


def test_depthwise_taps_that_nearly_cancel_keep_their_sum_in_fp16(tools, chip):
    w = normal(0, 16, 1, 3, 3, scale=4, dtype=np.float32)
    w[..., 0, 0] = 0.01
    w[..., 1, 1] += 0.1 - w.sum((2, 3))
    x = np.ones((1, 16, 5, 5), np.float16)
    source = 'input x : f16[1, 16, 5, 5]\nweight w : f32[16, 1, 3, 3] = "w"\noutput y = conv(x, w, groups = 16)\n'
    y, = tools.infer(tools.compile(with_weights(tools, source, w=w)), {"x": x}, ["y"])
    assert relative_error(model.conv(x, w.astype(np.float16), groups=16), model.conv(x, w, groups=16)) > 0.01
    assert relative_error(y, model.conv(x, w, groups=16)) < 0.001


@pytest.mark.parametrize("style", ["int8", "qdq"])
def test_verify_passes_a_deep_int8_network_and_sees_no_loss_in_a_folded_relu(tools, chip, style):
    """Reading a layer out undoes its fusion, which changes a few counts, and so all the roundings after them."""
    net = Network(style)
    x = net.conv(net.input(1, 3, 16, 16), 16, 3, 2, act="relu")
    for _ in range(16):
        x = net.residual(net.sums(net.conv(net.conv(x, 32, act="relu"), 32, 3, groups=32, act="relu"), 16), x)
    net.output(net.conv(x, 16, act="relu"))
    np.save(tools.folder / "x.npy", net.inputs["x0"])
    output, = report(tools, net.source(tools), "--verify", "--input", "x0=x.npy")["verify"]["outputs"]
    assert output["passed"] and output["quantisation_loss"] < 0.2


def test_verify_allows_for_a_rounded_addend_only_where_sums_read_pairs(tools, chip):
    """Both chips round these addends. The few integers that this moves count as the RK3588's error."""
    net = Network("int8")
    x = net.input(1, 16, 8, 8)
    for _ in range(12):
        x = net.conv(x, 16, act="relu")
        x = net.residual(net.activate(net.sums(x, 16), "silu"), x)
    net.output(x)
    np.save(tools.folder / "x.npy", net.inputs["x0"])
    output, = report(tools, net.source(tools), "--verify", "--input", "x0=x.npy")["verify"]["outputs"]
    assert output["passed"] and (output["arithmetic_error"] == 0) == (chip == "rk3576")


def test_verify_passes_a_deep_network_whose_activations_have_no_table(tools):
    tools.chip = "rk3576"
    net = Network("int8")
    x = net.input(1, 16, 8, 8)
    for _ in range(24):
        x = net.conv(x, 16, act="leaky")
    net.output(x)
    np.save(tools.folder / "x.npy", net.inputs["x0"])
    facts = report(tools, net.source(tools), "--driver", "rknpu", "--verify", "--input", "x0=x.npy")
    assert forms(facts) == {"conv.i8+requant"} and facts["verify"]["outputs"][0]["arithmetic_error"] == 0
