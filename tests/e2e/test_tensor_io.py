"""How ork-run turns .npy files into a model's inputs."""

import numpy as np
import pytest


def identity(tools, declared):
    return tools.compile(tools.write(f"input x : {declared}\noutput y = x\n"))


def refusal(tools, blob, **inputs):
    flags = []
    for name, value in inputs.items():
        np.save(tools.folder / f"{name}.npy", value)
        flags += ["--input", f"{name}={name}.npy"]
    return tools.run("ork-run", blob, "--device", "sim", *flags, status=1).stderr


@pytest.mark.parametrize("declared", ["f16", "i32"])
def test_every_numeric_array_converts(tools, declared):
    blob = identity(tools, f"{declared}[2, 3, 4]")
    for code in ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]:
        for endian, order in [("<", "C"), (">", "F")]:
            x = np.arange(24).reshape(2, 3, 4) * 5 - (0 if code[0] == "u" else 20)
            x = x.astype(endian + code, order=order)
            assert np.array_equal(tools.infer(blob, {"x": x}, ["y"])[0], x), code


def test_a_double_is_rounded_once(tools):
    x = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 3 * 2.0**-11 - 2.0**-40])
    assert tools.infer(identity(tools, "f16[2]"), {"x": x}, ["y"])[0].tolist() == [1 + 2.0**-10] * 2


@pytest.mark.parametrize("declared, written", [("bf16", "<f4"), ("i4", "|i1"), ("i8", "|i1"), ("f32", "<f4")])
def test_the_type_of_a_written_file(tools, declared, written):
    (y,) = tools.infer(identity(tools, f"{declared}[3]"), {"x": np.array([-8, 0, 7])}, ["y"])
    assert y.dtype.str == written and y.tolist() == [-8, 0, 7]


@pytest.mark.parametrize("declared, value", [("i4", 8), ("i8", -129), ("i32", 2**31), ("i32", 1.5), ("i8", np.nan)])
def test_a_value_that_does_not_fit(tools, declared, value):
    message = refusal(tools, identity(tools, f"{declared}[2]"), x=np.array([0, value]))
    assert f"element 1 of 'x.npy' is {value}, which does not fit input 'x'" in message


def test_a_bare_number_suits_one_element(tools):
    assert tools.infer(identity(tools, "i32[1]"), {"x": np.int64(2**31 - 1)}, ["y"])[0].tolist() == [2**31 - 1]


def test_shapes_dims_and_names(tools):
    source = "dim M <= 8\ninput left : f32[2 * M, 4]\ninput right : f32[2 * M, 4]\noutput y = left + right\n"
    blob = tools.compile(tools.write(source))
    for shape in [(2, 5), (3, 4), (8,), (1, 2, 4)]:
        expected = f"'left' is f32[2 * M, 4], but 'left.npy' has the shape {list(shape)}"
        assert expected in refusal(tools, blob, left=np.zeros(shape))
    for rows in [0, 18]:
        assert "M must be from 1 to 8" in refusal(tools, blob, left=np.zeros((rows, 4)))
    assert "it is 1 for 'left', but 2 for 'right'" in refusal(tools, blob, left=np.ones((2, 4)), right=np.ones((4, 4)))
    assert "did you mean 'right'" in refusal(tools, blob, rihgt=np.zeros((2, 4)))
    assert tools.infer(blob, {"left": np.zeros((6, 4))}, ["y"])[0].shape == (6, 4)


def test_a_missing_input_is_seeded_and_said_to_be(tools):
    blob = identity(tools, "f32[4000]")
    assert "'x' was not given" in tools.run("ork-run", blob, "--device", "sim").stderr
    first, second = (tools.infer(blob, {}, ["y"])[0] for _ in range(2))
    assert np.array_equal(first, second) and abs(first.var() - 1) < 0.1
