"""Exact values at the edges of the language's types and sizes."""

import numpy as np
import pytest
from compiled import places, report, with_weights


def test_a_number_is_cast_to_an_integer_exactly(tools):
    source = tools.write("output a = cast(16777217, i32)\noutput b = cast(2.500000001, i8)\n"
                         "output c = cast(-1e300, i4)\n")
    assert [int(value) for value in tools.infer(tools.compile(source, "--verify"), {}, "abc")] == [16777217, 3, -8]


def test_a_quantised_operand_keeps_the_results_range(tools):
    source = tools.write("input x : f32[2]\noutput y = x + quantize(x, 1001)\n")
    y, = tools.infer(tools.compile(source), {"x": np.array([100100, -3003], np.float32)}, ["y"])
    assert y.tolist() == [200200, -6006]


@pytest.mark.parametrize("rows", [1, 3, 5])
def test_a_slice_may_start_at_a_multiple_of_the_dim(tools, rows):
    source = tools.write("dim M <= 5\ninput x : f32[2, 3 * M, 4]\noutput rest = slice(x, 1, start = M)\n"
                         "output middle = slice(x, 1, start = M, end = 2 * M)\n")
    x = np.arange(24 * rows, dtype=np.float32).reshape(2, -1, 4)
    rest, middle = tools.infer(tools.compile(source, "--verify"), {"x": x}, ["rest", "middle"])
    assert rest.tolist() == x[:, rows:].tolist() and middle.tolist() == x[:, rows:2 * rows].tolist()


@pytest.mark.parametrize("kind", ["f32", "f16", "i8"])
def test_a_finite_double_beyond_f32_is_called_too_large(tools, kind):
    w = np.ones((2, 3))
    w[1, 2] = 1e300
    use = "x + w" if kind == "f32" else "x @ transpose(w)"
    source = with_weights(tools, f'input x : f32[3]\nweight w : {kind}[2, 3] = "w"\noutput y = {use}\n', w=w)
    assert "has 1e+300 at [1, 2], which is too large" in tools.run("orkc", source, status=1).stderr


@pytest.mark.parametrize("length", [1024, 4096, 16384])
def test_a_sum_on_the_npu_has_no_partials_that_could_overflow(tools, length):
    w, x = np.zeros((length, 64), np.float16), np.zeros((64, 64), np.float16)
    w[:length // 2, 0], w[length // 2 + 1:, 0], x[:, 0] = 1, -1, np.arange(200, 264)
    source = with_weights(tools, f'input x : f16[64, 64]\nweight w : f16[{length}, 64] = "w"\n'
                                 "output y = sum(linear(x, w), axis = -1)\n", w=w)
    assert places(report(tools, source)["schedules"][0]) == ["host", "npu", "npu", "host"]
    assert tools.infer("model.bin", {"x": x}, ["y"])[0].tolist() == x[:, 0].tolist()
