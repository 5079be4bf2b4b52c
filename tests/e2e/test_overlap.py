"""Host steps beside queued submits, and rocket's three cores, against the same blobs run a step at a time."""

import re

import numpy as np
import pytest
from compiled import normal
from vnpu import DRIVERS, vnpu_env, vnpu_stats

LAYERS = """\
dim T <= 64
input x : f16[T, 256]
weight a : f16[1536, 256] = random(1)
weight b : f16[1536, 256] = random(2)
weight c : f16[768, 1536] = random(3)
"""

PROGRAMS = {
    "through the host": LAYERS + "output y = softmax(linear(softmax(linear(x, a)), c))\n",
    # Each core of the last product reads what all cores of the first two wrote.
    "between cores": LAYERS + "output y = linear(silu(linear(x, a)) * linear(x, b), c)\n",
    "a result that both sides read": LAYERS + "output h = linear(x, a)\noutput y = linear(h, c)\n",
}


def run(tools, blob, device, *flags, status=0, **extra):
    """Returns what ork-run said, and the bytes of y."""
    np.save(tools.folder / "x.npy", normal(1, 50, 256))
    output = tools.folder / "y.npy"
    output.unlink(missing_ok=True)
    env = None if device == "sim" else vnpu_env(tools, device, ORK_VNPU_STATS=1, **extra)
    done = tools.run("ork-run", blob, "--device", device, "--input=x=x.npy", "--output=y=y.npy", *flags,
                     status=status, env=env)
    return done.stderr, output.read_bytes() if output.exists() else None


@pytest.mark.parametrize("tuned_for", DRIVERS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_overlap_and_mirrors_change_no_byte(tools, name, tuned_for):
    blob = tools.compile(tools.write(PROGRAMS[name]), "--pipeline=on", "--driver", tuned_for)
    _, expected = run(tools, blob, "sim", "--step")
    for driver in DRIVERS:
        said, got = run(tools, blob, driver, "--repeat=2")
        assert got == expected
        assert vnpu_stats(said)["cores"] > 1 and vnpu_stats(said)["warnings"] == 0


@pytest.mark.parametrize("weights", ["f16", "i8"])
def test_a_pipelined_language_model_gives_the_same_bytes_however_it_runs(tools, weights):
    model = tools.root / "tests/fixtures/models/qwen3.gguf"
    blob = tools.compile(model, f"-DW={weights}", "-DCHUNK=32", "--pipeline=on")
    assert re.findall(r"thread (\d), mirrors (\d)", tools.run("../tests/overlap_client", blob).stdout) == [
        ("0", "0"), ("1", "0"), ("1", "1")]
    inputs = {"ids": np.arange(29, dtype=np.int32), "pos": np.array([3], np.int32)}
    (expected,) = tools.infer(blob, inputs, ["logits"], flags=["--step"])
    for driver in DRIVERS:
        (got,) = tools.infer(blob, inputs, ["logits"], device=driver, env=vnpu_env(tools, driver))
        assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("driver", DRIVERS)
def test_any_job_of_a_full_queue_may_time_out(tools, driver):
    """The strict kernel aborts if a buffer is freed, or the node closed, under a job that was left behind."""
    blob = tools.compile(tools.write(PROGRAMS["through the host"]), "--pipeline=on", "--driver", driver)
    submits = re.findall(r"^ork: step (\d+),", run(tools, blob, "sim", "--step")[0], re.M)
    blamed = []
    for job in range(1, int(vnpu_stats(run(tools, blob, driver)[0])["submits"]) + 1):
        said, output = run(tools, blob, driver, status=1, ORK_VNPU_FAULT=f"timeout={job}")
        assert output is None
        blamed += re.findall(r"error: step (\d+), task", said)
    assert list(dict.fromkeys(blamed)) == list(dict.fromkeys(submits)) and len(set(blamed)) >= 4


WIDE = """\
dim T <= 64
input x : f16[T, 256]
weight a : i8[6144, 256] = random(1)
weight b : i8[6144, 256] = random(2)
weight c : i8[96, 6144] = random(3)
output y = linear(softmax(linear(x, a)) + softmax(linear(x, b)), c)
"""


def test_large_results_are_read_in_place_on_rocket(tools):
    """Two pieces, two products and three cores make at least twelve spans."""
    blob = tools.compile(tools.write(WIDE), "--pipeline=on", "--driver=rocket")
    assert int(tools.run("../tests/overlap_client", blob).stdout.split()[-1]) >= 12
    said, got = run(tools, blob, "rocket", "--repeat=2")
    assert got == run(tools, blob, "sim", "--step")[1] and vnpu_stats(said)["cores"] == 3
    for fault in ["timeout=2", "timeout=5", "stuck=4", "full=20", "mmap=20"]:
        assert run(tools, blob, "rocket", status=1, ORK_VNPU_FAULT=fault)[1] is None


def test_rocket_syncs_little_more_than_a_run_exchanges(tools):
    """One row must not pay for the buffers of 512."""
    source = tools.write(LAYERS.replace("64", "512") + "output y = softmax(linear(x, a))\n")
    blob = tools.compile(source, "--driver=rocket")
    np.save(tools.folder / "row.npy", normal(1, 1, 256))
    done = tools.run("ork-run", blob, "--device=rocket", "--input=x=row.npy", "--stats", env=vnpu_env(tools, "rocket"))
    submits, synced = (int(re.search(rf"^{name}: (\d+)", done.stdout, re.M)[1]) for name in ["submits", "synced bytes"])
    assert 0 < synced <= submits * 3 * 2 * 4096  # A page each way for each core.


def test_rocket_keeps_to_one_core_where_mirrors_would_not_fit(tools):
    source = tools.write("dim T <= 64\ninput x : f16[T, 256]\nweight w : f16[12288, 256] = random(1)\n"
                         "output y = mean(linear(x, w), axis = 1)\n")
    blob = tools.compile(source, "--driver=rocket")
    roomy, expected = run(tools, blob, "rocket", ORK_VNPU_FAULT="ram=64,swap=0")
    tight, got = run(tools, blob, "rocket", ORK_VNPU_FAULT="ram=12,swap=0")
    assert [vnpu_stats(roomy)["cores"], vnpu_stats(tight)["cores"]] == [3, 1] and got == expected
