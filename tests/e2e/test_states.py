"""States from run to run, where each use must see the contents that its place in the source gives it."""

import numpy as np
import pytest
from compiled import normal, relative_error, with_weights

SOURCE = """input x : f16[2, 32]
weight w : f16[32, 32] = "w"
state s : f16[2, 32]
state count : i32[1]
state log : f32[4, 32]
output old = s
early = linear(linear(s, w), w)
flat = reshape(s, [64])
store(s, s * 0.5 + x, 0)
output middle = s
store(s, linear(s, w) + early, 0)
store(log, slice(s, axis = 0, start = 1), count)
store(count, cast(cast(count, f32) + 1, i32), 0)
output copy = flat
output log
"""


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_uses_before_and_after_stores(tools, flags):
    w, x = normal(1, 32, 32, scale=0.15), normal(2, 2, 32)
    blob = tools.compile(with_weights(tools, SOURCE, w=w), *flags)
    s, log = np.zeros((2, 32)), np.zeros((4, 32))
    for run in range(3):
        old, middle = s, s * 0.5 + x
        s = middle @ w.T + old @ w.T @ w.T
        log[run] = s[1]
    got = tools.infer(blob, {"x": x}, ["old", "middle", "copy", "log"], flags=["--repeat=3"])
    for value, wanted in zip(got, (old, middle, old.ravel(), log)):
        assert relative_error(value, wanted) < 0.002
    assert "position" in tools.run("ork-run", blob, "--device=sim", "--repeat=5", status=1).stderr


SNAPSHOTS = """input x : f32[2, 4]
fn new_state() {
  state made : f32[2, 4]
  return made
}
s = new_state()
fn add_to(cache, rows) {
  store(cache, cache + rows, 0)
  return cache
}
old = s
first = add_to(s, x)
add_to(s, x)
output steps = concat(first - old, s - first, 0)
output within = s - store(s, s * 3, 0)
output old
"""


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_a_value_keeps_the_contents_that_it_had(tools, flags):
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    blob = tools.compile(tools.write(SNAPSHOTS), "--verify", *flags)
    steps, within, old = tools.infer(blob, {"x": x}, ["steps", "within", "old"], flags=["--repeat=2"])
    assert (steps == np.vstack([x, x])).all() and (within == -16 * x).all() and (old == 6 * x).all()
