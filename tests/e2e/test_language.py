"""The language's operations on rows and shapes, against NumPy."""

import numpy as np
import pytest
from compiled import normal, relative_error, with_weights

NORMS = """input x : f32[5, 24]
weight g : f32[24] = "g"
weight b : f32[24] = "b"
output rms = rmsnorm(x)
output heads = reshape(rmsnorm(reshape(x, [5, 3, 8])), [5, 24])
output plain = layernorm(x)
output gained = layernorm(x, g)
output shifted = layernorm(x, b = b)
"""


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_norms_need_no_gain_or_shift(tools, flags):
    x, g, b = (normal(seed, *shape, dtype=np.float32) + 1 for seed, shape in enumerate([(5, 24), (24,), (24,)]))
    blob = tools.compile(with_weights(tools, NORMS, g=g, b=b), "--verify", *flags)

    def rms(rows):
        return rows / np.sqrt((rows ** 2).mean(-1, keepdims=True) + 1e-5)
    plain = rms(x - x.mean(-1, keepdims=True))
    wanted = {"rms": rms(x), "heads": rms(x.reshape(5, 3, 8)).reshape(5, 24), "plain": plain, "gained": plain * g,
              "shifted": plain + b}
    for name, got in zip(wanted, tools.infer(blob, {"x": x}, list(wanted))):
        assert relative_error(got, wanted[name]) < 1e-6, name
