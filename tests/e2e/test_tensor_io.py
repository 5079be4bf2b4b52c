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


def seeded(tools, declaration, *lines):
    """The values that ork-run gives the declared input, in a program whose other lines use it."""
    name = declaration.split()[0]
    source = tools.write("\n".join([f"input {declaration}", f"output seen = cast({name}, i32)", *lines, ""]))
    return tools.infer(tools.compile(source), {}, ["seen"])[0]


@pytest.mark.parametrize("kind, ids, rows, largest", [
    ("i64", "where(n < 0, n + 2, n)", 2, 1),
    ("i64", "reshape(where(n < 0, n + 3, n), [8, 8])", 3, 2),
    ("i64", "where(n < 0, n + 900, n)", 900, 3),
    ("i32", "n + 2", 4, 1),
    ("i32", "n + n", 5, 2),
    ("i32", "3 * n + 1", 5, 1),
    ("i32", "n * n", 5, 2),
    ("i32", "max(n - 1, 0)", 2, 2),
    ("i32", "min(n, 1)", 2, 3),
    ("i32", "gather(n, [5, 1, 3], axis = 0)", 2, 1),
    ("i32", "slice(n, 0, start = 32)", 2, 1),
    ("i32", "cumsum(n, axis = 0)", 65, 1),
    ("i32", "max(n, axis = 0)", 2, 1),
    ("u8", "n", 5, 4),
    ("i8", "n", 5, 4),
])
def test_seeded_integers_stay_within_the_table_that_they_reach(tools, kind, ids, rows, largest):
    values = seeded(tools, f"x : {kind}[64]", "n = cast(x, i32)", f"weight t : f16[{rows}, 32] = random(1)",
                    f"output y = embed(t, {ids})")
    assert set(values) == set(range(largest + 1))


def test_a_table_does_not_limit_ids_that_only_share_memory_with_its_own(tools):
    values = seeded(tools, "x : i32[64]", "input kinds : i32[32]", "weight large : f16[900, 32] = random(1)",
                    "weight small : f16[2, 32] = random(2)", "output y = embed(large, x + 1)",
                    "output z = embed(small, concat(kinds, kinds, axis = 0) + 1)")
    assert set(values) == {0, 1, 2, 3}


@pytest.mark.parametrize("name, kind, use, is_ones", [
    ("attention_mask", "i64", "1 - m", True),
    ("attention_mask", "i64", "embed(t, cumsum(cast(m, i32), axis = 0) - 1)", True),
    ("attention_mask", "i64", "m != 0", False),
    ("attention_mask", "bool", "1 - m", False),
    ("attention_mask", "f32", "1 - m", True),
    ("attention_mask", "f32", "m * 2", False),
    ("mask", "i32", "1 - m", True),
    ("mask", "f32", "1 - m", False),
    ("counts", "i32", "1 - m", False),
])
def test_a_seeded_mask_is_all_ones_where_other_values_do_harm(tools, name, kind, use, is_ones):
    values = seeded(tools, f"{name} : {kind}[64]", f"m = cast({name}, f32)",
                    "weight t : f16[64, 32] = random(1)", f"output y = {use}")
    assert (values == 1).all() == is_ones
