"""What orkc does with an ONNX file: its options, its external data, its messages, and damage."""

import json

import numpy as np
import pytest

from compiled import normal, relative_error
from onnx_jobs import Job, run_jobs
from onnx_writer import external_tensor, field, function, graph, model, node, tensor_header

X = normal(1, 2, 4, dtype=np.float32)
W = normal(2, 4, 3, dtype=np.float32)


def product(weights=W):
    return model([node("MatMul", "x w", "y", "the product")], {"x": X}, constants={"w": weights})


def save(tools, data, name="model.onnx"):
    path = tools.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def assert_refused(tools, cases):
    """Each case is a model or a job, and what its message must say."""
    jobs = {text: job if isinstance(job, Job) else Job(job) for job, text in cases}
    for text, outcome in run_jobs(tools, jobs).items():
        assert outcome.status == "refused" and text in outcome.message, f"{text}: {outcome}"


def test_one_message_lists_every_operator_at_fault(tools):
    nodes = [node("LSTM", "x", "a", "memory"), node("Relu", "a", "b", "blameless"),
             node("acme.Magic", "b", "c", "trick"), node("Softmax", "c", "d", "lost", axis=5),
             node("NonZero", "x", "e"), node("GRU", "x", "f", "first"), node("GRU", "x", "g", "second"),
             node("Reshape", "x sizes", "h", "view"), node("Abs", "x", "i", "new", mode=1)]
    data = model(nodes, {"x": X, "sizes": np.array([8])}, "d e f g h i", stated={"c": X})
    assert tools.run("orkc", save(tools, data).name, status=1).stderr.splitlines() == [
        "model.onnx: error: this model cannot be compiled:",
        "  LSTM, node 'memory': recurrent layers are not supported",
        "  acme.Magic, node 'trick': this operator is not supported",
        "  Softmax, node 'lost': there is no axis 5 in a tensor of rank 2",
        "  NonZero, node 'e': its result's shape depends on the data",
        "  GRU, nodes 'first', 'second': recurrent layers are not supported",
        "  Reshape, node 'view': its shape must be known when compiling, but depends on the inputs",
        "  Abs, node 'new': its attribute 'mode' is not supported",
    ]


def test_a_network_stays_on_the_npu_and_the_report_names_its_nodes(tools):
    constants = {"w": normal(3, 16, 16, 3, 3, scale=0.1, dtype=np.float32), "ones": np.ones(16, np.float32), "low": 0.0,
                 "high": 6.0, "fc": normal(4, 10, 16, dtype=np.float32)}
    nodes = [node("Conv", "x w", "a", "/stem/Conv", pads=[1] * 4),
             node("BatchNormalization", "a ones ones ones ones", "b"),
             node("Clip", "b low high", "c"), node("Conv", "c w", "d", pads=[1] * 4), node("Sigmoid", "d", "e"),
             node("Mul", "d e", "f"), node("Add", "f c", "g"), node("GlobalAveragePool", "g", "h"),
             node("Flatten", "h", "i"), node("Gemm", "i fc", "y", transB=1)]
    path = save(tools, model(nodes, {"x": (np.float32, ["N", 16, "height", "width"])}, constants=constants))
    text = tools.run("orkc", path, "--shape", "x=1x16x12x12", "--cores", 1, "--verify", "--report=json").stdout
    assert json.loads(text)["summary"]["network"]["submits"] == 1 and "/stem/Conv" in text
    errors = tools.run("orkc", path, "--shape", "x=1x16x12x12", "-D", "W=i8", status=1).stderr
    assert "in the Conv node '/stem/Conv'" in errors and "--calibrate" in errors


@pytest.mark.parametrize("operator, shape, flags", [
    (node("Conv", "x w", "y"), ["N", 4, "height", "width"], "--shape x=1x4xSIZExSIZE"),
    (node("MaxPool", "x", "y", kernel_shape=[2]), ["N", 4, "samples"], "--shape x=1x4xSIZE"),
    (node("Relu", "x", "y"), ["N", "rows", "?"], "--shape x=1xSIZExSIZE"),
    (node("Relu", "x", "y"), ["N", 4, "height", "width"],
     "--shape x=1x4xSIZExSIZE, or let it vary up to a bound with -D height=BOUND -D width=BOUND"),
], ids=["convolution", "pool", "unnamed axis", "element-wise"])
def test_the_hint_for_free_axes_offers_only_what_works(tools, operator, shape, flags):
    constants = {"w": normal(1, 4, 4, 3, 3, dtype=np.float32)}
    path = save(tools, model([operator], {"x": (np.float32, shape)}, constants=constants))
    assert tools.run("orkc", path, status=1).stderr.endswith(f"hint: give it a fixed size with {flags}\n")
    for way in flags.split(", or let it vary up to a bound with "):
        tools.compile(path, *way.replace("SIZE", "8").replace("BOUND", "8").split())


def test_a_transformer_runs_on_seeded_inputs(tools):
    """As BERT is exported: a table of two token types, and a mask that becomes 0 or the least float."""
    nodes = [node("Gather", "words input_ids", "a"), node("Gather", "types token_type_ids", "b"),
             node("Add", "a b", "x"), node("Transpose", "x", "keys", perm=[0, 2, 1]),
             node("MatMul", "x keys", "scores"),
             node("Cast", "attention_mask", "kept", to=1), node("Sub", "one kept", "hidden"),
             node("Mul", "hidden least", "bias"), node("Add", "scores bias", "masked"),
             node("Softmax", "masked", "shares"), node("MatMul", "shares x", "y")]
    inputs = {name: (np.int64, [1, "T"]) for name in ("input_ids", "attention_mask", "token_type_ids")}
    constants = {"words": normal(1, 50, 32, scale=0.3, dtype=np.float32), "one": 1.0, "least": np.finfo(np.float32).min,
                 "types": normal(2, 2, 32, scale=0.3, dtype=np.float32)}
    blob = tools.compile(save(tools, model(nodes, inputs, constants=constants)), "-D", "T=16", "--verify")
    assert np.isfinite(tools.infer(blob, {}, ["y"])[0]).all()


def test_w_is_the_type_of_the_weights(tools):
    path = save(tools, product())
    assert "f16[4, 3]" in tools.run("orkc", path, "--dump-after", "simplify").stdout
    assert "i8[4, 3]" in tools.run("orkc", path, "-D", "W=i8", "--dump-after", "simplify").stdout


def test_an_ending_in_capitals_is_no_part_of_the_blobs_name(tools):
    tools.run("orkc", save(tools, product(), "My Net.ONNX").name)
    assert (tools.folder / "My Net.bin").exists()


def test_corners_that_runtimes_align_differently_get_a_warning(tools):
    for scale, warns in [(0.5, False), (0.7, True)]:
        resize = node("Resize", "x _ scales", "y", "shrink", coordinate_transformation_mode="align_corners")
        path = save(tools, model([resize], {"x": X}, constants={"scales": [1.0, scale]}))
        assert ("'shrink' aligns corners" in tools.run("orkc", path).stderr) == warns


def test_a_product_says_that_its_weights_lose_their_levels(tools):
    constants = {"w": np.array([[0, 255, 9]] * 4, np.uint8), "s": 0.1, "z": np.uint8(20)}
    nodes = [node("QuantizeLinear", "x s z", "q"), node("QLinearMatMul", "q s z w s z s z", "y")]
    path = save(tools, model(nodes, {"x": X}, constants=constants))
    assert "1 of the matrix products are rounded again" in tools.run("orkc", path, "--verify").stderr


def test_options_that_do_not_suit(tools):
    free = model([node("Relu", "x", "y")], {"x": (np.float32, ["?", "rows", 4])})
    assert_refused(tools, [
        (free, "the input 'x' is [?, rows, 4], and its axis 1 has no size"),
        (Job(free, shapes=["z=1x2x4"]), "no input 'z'"),
        (Job(free, shapes=["x=1x2x5"]), "but that input is [?, rows, 4]"),
        (Job(free, shapes=["x=1x0x4"]), "--shape takes an input and its sizes"),
        (Job(free, shapes=["x=1x2x4"], defines=["rows=8"]), "--shape gives it one size"),
        (Job(free, defines=["row=8"]), "no free axis named 'row'"),
        (Job(free, defines=["rows=many"]), "the bound of rows must be a size"),
        (Job(free, defines=["W=f32"]), "W must be f16, bf16, i8 or i4"),
        (Job(tools.root / "examples" / "ffn.ork", shapes=["x=1"]), "--shape is for ONNX models"),
    ])


def test_external_data_in_a_cache_of_links(tools):
    save(tools, product(external_tensor("w", W.shape, location="model.data", offset=4)), "blobs/1")
    save(tools, b"skip" + W.tobytes(), "blobs/2")
    (tools.folder / "snapshot").mkdir()
    (tools.folder / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tools.folder / "snapshot/model.data").symlink_to("../blobs/2")
    blob = tools.compile("snapshot/model.onnx", "--depfile", "model.d")
    assert relative_error(tools.infer(blob, {"x": X}, ["y"])[0], X @ W) < 0.003
    assert (tools.folder / "model.d").read_text().split()[2::2] == ["snapshot/model.onnx", "snapshot/model.data"]


def test_external_data_that_cannot_be_had(tools):
    outside = save(tools, W.tobytes(), "outside.data")
    save(tools, W.tobytes()[:-1], "in/short.data")
    save(tools, b"version https://git-lfs.github.com/spec/v1\n" * 2, "in/pointer.data")
    (tools.folder / "in/link.data").symlink_to(outside)
    places = [({"location": "../outside.data"}, "'../outside.data', which is outside its folder"),
              ({"location": outside}, f"{outside}', which is outside its folder"),
              ({"location": "link.data"}, "'link.data', which is outside its folder"),
              ({"location": "absent.data"}, "absent.data', which cannot be opened"),
              ({"location": "short.data"}, "short.data' is truncated"),
              ({"location": "short.data", "length": 8}, "has 8 bytes, but its shape needs 48"),
              ({"location": "short.data", "offset": -1}, "without a valid place"),
              ({"location": "pointer.data"}, "Git LFS pointer")]
    assert_refused(tools, [(save(tools, product(external_tensor("w", W.shape, **place)), f"in/{index}.onnx"), text)
                           for index, (place, text) in enumerate(places)])


def test_a_source_takes_its_weights_from_a_model(tools):
    save(tools, product())
    source = tools.write('weights "model.onnx"\nweight w : f32[4, 3] = "w"\noutput w\n')
    assert np.array_equal(tools.infer(tools.compile(source), {}, ["w"])[0], W)


def test_damaged_files(tools):
    assert_refused(tools, [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>", "HTML page"),
        (b'{"ir_version": "9"}', "no binary ONNX model"),
        (product()[:60], "is truncated: a part of the model takes"),
        (bytes(100), "no field starts at byte 0"),
        (field(7, field(1, b"\x0a\x7f")), "does not follow the ONNX format"),
        (product(tensor_header("w", 1, [4, 3]) + field(4, [1.0])), "has 4 bytes, but its shape needs 48"),
        (product(tensor_header("w", 1, [-4, 3])), "negative size"),
        (product(tensor_header("w", 8, [4, 3])), "unsupported type string"),
        (model([node("Abs", "y", "a"), node("Abs", "a", "y")]), "which is no input"),
        (model([node("Abs", "x", "y"), node("Neg", "x", "y")], {"x": X}), "that name is taken"),
        (model([node("Abs", "x", "y")], {"x": X.astype(np.float64)}), "cannot have the type double"),
    ])


def test_every_truncation_is_refused(tools):
    data = product()
    outcomes = run_jobs(tools, {size: Job(data[:size]) for size in range(len(data))})
    assert {outcome.status for outcome in outcomes.values()} == {"refused"}


def test_limits(tools):
    nested = graph([], outputs="x")
    for _ in range(500):
        nested = graph([node("If", "yes", "y", then_branch=nested)])
    endless = function("Again", "a", "b", [node("local.Again", "a", "b")])
    wide = function("Wide", "a", "b", [node("Identity", "a", "b"), node("Sum", ["a"] * 20000, "unused")])
    calls = [node("local.Wide", [str(index)], [str(index + 1)]) for index in range(300)]
    assert_refused(tools, [
        (model(calls, {"0": X}, "300", functions=[wide]), "pass the limit of 5000000"),
        (model([node("If", "yes", "y", then_branch=nested)], {"x": X}, constants={"yes": True}), "limit of 32 deep"),
        (model([node("local.Again", "x", "y")], {"x": X}, functions=[endless]), "pass the limit of 32"),
        (model([node("Expand", "x sizes", "y")], {"x": X}, constants={"sizes": [2**30, 2, 4]}), "limit of 2147483647"),
        (model([node("Pad", "x pads", "y", mode="wrap")], {"x": X}, constants={"pads": [0, 0, 0, 2**29]}),
         "limit of 16777216 elements"),
    ])
