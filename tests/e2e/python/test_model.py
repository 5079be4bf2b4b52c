"""ork.Model: arrays in and out, dims from their shapes, devices and threads."""

import linecache
import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ork
import pytest
from onnx_writer import model as onnx_model
from onnx_writer import node
from vnpu import DRIVERS, vnpu_env

LAYER = 'weights "w.npz"\ndim M <= 16\ninput x : f16[M, 64]\nweight w : f16[32, 64] = "w"\noutput y = linear(x, w)'
W = np.random.default_rng(0).normal(size=(32, 64)).astype(np.float16)


def load(tools, source):
    ork.compile(tools.write(source), tools.folder / "model.bin")
    return ork.Model(tools.folder / "model.bin", "sim")


@pytest.fixture
def layer(tools):
    np.savez(tools.folder / "w.npz", w=W)
    return load(tools, LAYER)


def rows(count, seed=1):
    return np.random.default_rng(seed).normal(size=(count, 64)).astype(np.float16)


def assert_is_product(y, x):
    np.testing.assert_allclose(y, np.float32(x) @ np.float32(W).T, atol=0.03)


def test_each_run_takes_its_dims_from_the_shapes(layer):
    results = {count: layer.run({"x": rows(count)})["y"] for count in (16, 1, 5)}
    for count, y in results.items():
        assert y.dtype == np.float16 and y.flags.owndata
        assert_is_product(y, rows(count))
    assert layer.dims == {"M": 16} and layer.device == "sim"
    assert layer.inputs == {"x": ork.TensorInfo(np.dtype(np.float16), ("M", 64), 0, 0)}


@pytest.mark.parametrize("change", [np.float64, np.asfortranarray, np.ndarray.tolist, lambda x: x.astype(">f2"),
                                    lambda x: np.repeat(x, 2, axis=1)[:, ::2], lambda x: x[::-1].copy()[::-1]])
def test_any_layout_and_float_type_gives_the_same_result(layer, change):
    assert np.array_equal(layer.run({"x": change(rows(3))})["y"], layer.run({"x": rows(3)})["y"])


@pytest.mark.parametrize("inputs, message", [
    ({}, r"inputs \['x'\], but was given \[\]"),
    ({"x": rows(1), "z": 1}, r"given \['x', 'z'\]"),
    (rows(1), "given a ndarray"),
    ({"x": rows(17)}, r"\(17, 64\), but the model takes \[M, 64\], with M from 1 to 16"),
    ({"x": rows(0)}, "M from 1 to 16"),
    ({"x": rows(2).reshape(4, 32)}, r"shape \(4, 32\)"),
    ({"x": rows(1)[0]}, r"shape \(64,\)"),
    ({"x": np.full((1, 64), 1e6)}, "1000000.0, which does not fit its type, float16"),
    ({"x": np.full((1, 64), 1j)}, "real numbers"),
    ({"x": [[1], [1, 2]]}, "not an array"),
])
def test_a_wrong_input_is_named_and_does_no_harm(layer, inputs, message):
    with pytest.raises(ork.InputError, match=message):
        layer.run(inputs)
    assert_is_product(layer.run({"x": rows(2)})["y"], rows(2))


def test_inputs_that_share_a_dim_must_agree(tools):
    model = load(tools, "dim T <= 8\ninput a : f32[T]\ninput b : f32[2 * T]\noutput y = concat(a, b, axis = 0)\n")
    assert model.outputs["y"].shape == ("3 * T",)
    assert model.run({"a": [1], "b": [2, 3]})["y"].tolist() == [1, 2, 3]
    for b in ([1, 2, 3], [1, 2, 3, 4]):
        with pytest.raises(ork.InputError, match=r"'b' .* in this run is \(2,\)"):
            model.run({"a": [1], "b": b})


@pytest.mark.parametrize("kind, dtype, good, bad", [
    ("u8", np.uint8, [0, 255], [0, -1]), ("i8", np.int8, [-128, 127.0], [0, 1.5]),
    ("i32", np.int32, [7, -9], [0, 2**31]), ("i64", np.int64, [7, -9], [0, np.nan]),
    ("bool", np.bool_, [1, 0], [0, 2]), ("f32", np.float32, [1, 2], [0, 1e39]),
    ("bf16", np.float32, [2.0**100, -np.inf], [0, 3.4e38])])
def test_a_value_that_its_type_cannot_hold_is_refused(tools, kind, dtype, good, bad):
    model = load(tools, f"input x : {kind}[2]\noutput y = cast(cast(x, f32), {kind})\n")
    y = model.run({"x": good})["y"]
    assert y.dtype == dtype and y.tolist() == good
    with pytest.raises(ork.InputError, match="does not fit"):
        model.run({"x": bad})


def test_bf16_is_rounded_to_the_nearest_and_ties_to_even(tools):
    model = load(tools, "input x : bf16[4]\noutput y = cast(x, f32)\n")
    y = model.run({"x": [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, np.nan]})["y"]
    np.testing.assert_array_equal(y, [1, 1 + 2**-6, 1 + 2**-7, np.nan])


def test_an_onnx_model_keeps_its_names_and_shapes(tools):
    graph = onnx_model([node("Mul", ["in/put:0", "gain"], "y")],
                       {"in/put:0": (np.float32, ["rows", 3]), "gain": (np.float32, [])})
    (tools.folder / "m.onnx").write_bytes(graph)
    ork.compile(tools.folder / "m.onnx", tools.folder / "m.bin", {"rows": 4})
    y = ork.Model(tools.folder / "m.bin", "sim").run({"in/put:0": np.ones((2, 3)), "gain": 2})["y"]
    assert y.tolist() == [[2, 2, 2]] * 2


def test_state_persists_until_it_is_reset_and_a_clone_has_its_own(tools):
    def add(model):
        return model.run({"x": [[1]]})["y"].item()

    model = load(tools, 'meta "unit" = "m"\ninput x : f32[1, 1]\nstate s : f32[1, 1]\nstore(s, s + x, 0)\noutput y = s')
    assert [add(model), add(model)] == [1, 2]
    twin = model.clone(cores=[1])
    model.reset_state()
    assert add(model) == 1 and (model.meta("unit"), model.meta("none")) == ("m", None)
    model.close()
    assert add(twin) == 3
    with pytest.raises(ork.Error, match="closed"):
        add(model)


def test_threads_may_share_a_model(layer):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: layer.run({"x": rows(1 + seed % 16, seed)})["y"], range(64)))
    for seed, y in enumerate(results):
        assert_is_product(y, rows(1 + seed % 16, seed))


def test_python_goes_on_during_a_run(tools):
    model = load(tools, "input x : f16[256, 512]\nweight w : f16[512, 512] = random(1)\noutput y = linear(x, w)\n")
    seen = threading.Event()

    def work():
        for _ in range(200):
            if not seen.is_set():
                model.run({"x": np.ones((256, 512))})

    worker = threading.Thread(target=work)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that this thread runs only when the worker lets go of the GIL itself.
    try:
        worker.start()
        while frame := sys._current_frames().get(worker.ident):
            if "ork_run(" in linecache.getline(frame.f_code.co_filename, frame.f_lineno):
                seen.set()
            time.sleep(0.001)
    finally:
        sys.setswitchinterval(interval)
    assert seen.is_set()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_an_error_and_does_not_hang(layer):
    def child():
        with pytest.raises(ork.Error, match="forked"):
            layer.run({"x": rows(1)})

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_a_missing_or_damaged_blob_and_a_wrong_device_are_named(tools, layer):
    blob = tools.folder / "model.bin"
    with pytest.raises(ork.InputError, match="auto, rknpu, rocket, sim, not 'npu'"):
        ork.Model(blob, "npu")
    with pytest.raises(ork.InputError, match="core"):
        ork.Model(blob, "sim", cores=[5])
    with pytest.raises(ork.BlobError, match="none.bin"):
        ork.Model(tools.folder / "none.bin", "sim")
    blob.write_bytes(blob.read_bytes()[:-1])
    with pytest.raises(ork.BlobError, match="truncated"):
        ork.Model(blob, "sim")


RUN = "import ork; model = ork.Model('model.bin'); print(model.device, model.run({'x': [[1] * 64]})['y'].sum())"


@pytest.mark.parametrize("driver", DRIVERS)
def test_an_npu_is_used_if_there_is_one_and_is_closed_at_exit(tools, layer, driver):
    done = tools.run(sys.executable, "-c", RUN, env=vnpu_env(tools, driver))
    assert done.stdout.split() == [driver, str(layer.run({"x": [[1] * 64]})["y"].sum())] and done.stderr == ""


def test_with_no_npu_it_says_that_it_uses_the_simulator(tools, layer):
    done = tools.run(sys.executable, "-c", RUN)
    if done.stdout.split()[0] in DRIVERS:
        pytest.skip("this machine has an NPU")
    assert done.stdout.startswith("sim") and "no NPU was found, so this runs on the simulator" in done.stderr
    done = tools.run(sys.executable, "-c", "import ork; ork.Model('model.bin', 'rknpu')", status=1)
    assert "DeviceError" in done.stderr
