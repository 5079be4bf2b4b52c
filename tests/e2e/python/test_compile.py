"""ork.compile: the blob that orkc makes, its messages as exceptions, and samples from any iterable."""

import itertools
import threading

import numpy as np
import ork
import pytest
from onnx_writer import model, node

LAYER = "type W = i4\ndim M <= 16\ninput x : f32[M, 64]\nweight w : W[32, 64] = random(1)\noutput y = linear(x, w)\n"
IMAGES = np.random.default_rng(0).random((6, 1, 3, 8, 8), np.float32)
ROWS = np.random.default_rng(1).normal(size=(96, 64)).astype(np.float32) @ np.tri(64, dtype=np.float32)


def compiled(tools, source, *arguments, **options):
    ork.compile(source, tools.folder / "python.bin", *arguments, **options)
    return (tools.folder / "python.bin").read_bytes()


def write_network(tools, shape=(1, 3, 8, 8)):
    path = tools.folder / "network.onnx"
    path.write_bytes(model([node("Conv", ["file", "w"], "y")], {"file": (np.float32, list(shape))},
                           constants={"w": IMAGES[:, 0, :, :3, :3].copy()}))
    return path


def test_the_options_give_the_blob_that_orkc_gives(tools, chat_folder):
    source = tools.write(LAYER)
    blob = compiled(tools, source, {"W": "i8", "M": np.int64(4)}, None, "rk3588", cores=1, driver="rocket", verify=True)
    assert blob == tools.compile(source, "-DW=i8", "-DM=4", "--cores=1", "--driver=rocket").read_bytes()
    assert compiled(tools, chat_folder, {"HIDDEN": [0, 1], "CONTEXT": 32}, bits=5) == tools.compile(
        chat_folder, "-DHIDDEN=0,1", "-DCONTEXT=32", "--bits=5").read_bytes()
    network = write_network(tools, (1, 3, "height", "width"))
    blob = compiled(tools, network, shapes={"file": (1, 3, 8, 8)}, pixels={"file": ([1, 2, 3.5], 255)})
    assert blob == tools.compile(network, "--shape=file=1x3x8x8", "--pixels=file=1,2,3.5/255").read_bytes()


def test_an_error_carries_all_that_orkc_prints_and_loses_nothing(tools):
    source = tools.write("input x : f16[4]\noutput y = rleu(x)\n")
    old = tools.write("the old blob", "old.bin")
    with pytest.raises(ork.CompileError) as caught:
        ork.compile(source, old)
    assert str(caught.value) == tools.run("orkc", source, status=1).stderr.rstrip() and "rleu" in str(caught.value)
    np.savez(tools.folder / "w.npz", w=np.full((4, 4), np.nan))
    source = tools.write('weights "w.npz"\ninput x : f16[1, 4]\nweight w : f16[4, 4] = "w"\noutput y = x + w')
    before = {path: path.read_bytes() for path in tools.folder.iterdir()}
    for output, message in [(old, "NaN"), (source, "would replace"), (tools.folder / "w.npz", "would replace"),
                            (tools.folder, "not a regular file"), (tools.folder / "no" / "x.bin", "No such file"),
                            (tools.folder / ("x" * 300), "too long")]:
        with pytest.raises(ork.CompileError, match=message):
            ork.compile(source, output)
    assert {path: path.read_bytes() for path in tools.folder.iterdir()} == before


@pytest.mark.parametrize("options, message", [({"target": "rk9999"}, "rk9999"), ({"defines": {"Q": 1}}, "Q"),
                                              ({"bits": 2}, "from 4 to 8"), ({"cores": -1}, "cores"),
                                              ({"calibrate": "none.npz"}, "none.npz")])
def test_a_wrong_option_is_named(tools, options, message):
    with pytest.raises(ork.CompileError, match=message):
        compiled(tools, tools.write(LAYER), **options)


def test_a_warning_is_a_python_warning(tools):
    with pytest.warns(ork.CompileWarning, match="does nothing.*\nhint: add --bits") as caught:
        compiled(tools, tools.write(LAYER), {"W": "f16"}, [ROWS[:2]])
    assert len(caught) == 1


def refilled():
    frame = np.empty_like(IMAGES[0])
    for image in IMAGES:
        frame[:] = image
        yield frame


def test_any_iterable_of_images_calibrates_as_their_file_does(tools):
    network = write_network(tools)
    np.save(tools.folder / "samples.npy", IMAGES)
    wanted = tools.compile(network, "-DW=i8", "--calibrate=samples.npy").read_bytes()
    for samples in [tools.folder / "samples.npy", IMAGES, IMAGES[:, 0], refilled(), {"file": IMAGES},
                    ({"file": image, "label": 1} for image in IMAGES), [(image,) for image in IMAGES],
                    [IMAGES[:4, 0], IMAGES[4:, 0]], IMAGES.tolist(), IMAGES.astype(np.float64)]:
        assert compiled(tools, network, {"W": "i8"}, samples) == wanted
    assert compiled(tools, network, {"W": "i8"}, IMAGES * 2) != wanted


def test_samples_of_several_lengths_are_joined(tools):
    source = tools.write(LAYER)
    np.save(tools.folder / "samples.npy", ROWS.reshape(6, 16, 64))
    wanted = tools.compile(source, "--calibrate=samples.npy").read_bytes()
    assert compiled(tools, source, calibrate=np.split(ROWS, [16, 19, 32, 48, 60, 70, 80])) == wanted
    assert compiled(tools, source, calibrate={"x": ROWS}) == wanted
    assert compiled(tools, source, calibrate=itertools.cycle(ROWS)) != compiled(tools, source)


def test_texts_calibrate_a_language_model(tools, chat_folder):
    texts = (tools.root / "LICENSE").read_text().split("\n\n")
    defines = {"W": "i4", "CONTEXT": 64}
    text = tools.write("".join(text + "\n\n" for text in texts), "samples.txt")
    stages = []
    blob = compiled(tools, chat_folder, defines, iter(texts), progress=lambda *report: stages.append(report))
    assert blob == compiled(tools, chat_folder, defines, text) != compiled(tools, chat_folder, defines)
    assert ("calibrating", 1) in stages and stages[-1] == ("packing weights", 1)


@pytest.mark.parametrize("samples, message", [
    ([], "no samples"), ([IMAGES[0], IMAGES[0, :, :2]], r"sample 1 of input 'file' has the shape \(1, 2, 8, 8\)"),
    ([{"image": IMAGES[0]}], r"inputs \['file'\]"), (["a", 1], "sample 1"), ([IMAGES[0] * np.nan], "nan"),
    (["cat.jpg"], "text"), ({"image": IMAGES}, r"keys \['image'\]"), ([[IMAGES[0], [7]]], "leave out any labels"),
    ([(IMAGES[0, 0], IMAGES[1, 0])], "leave out any labels")])
def test_wrong_samples_are_named(tools, samples, message):
    with pytest.raises(ork.Error, match=message):
        compiled(tools, write_network(tools), {"W": "i8"}, samples)


def test_an_interrupt_cancels_the_compile_and_leaves_no_file(tools, chat_folder):
    def interrupt(stage, done):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        compiled(tools, chat_folder, {"W": "i4"}, ["Some text. " * 500], progress=interrupt)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert list(tools.folder.iterdir()) == []
