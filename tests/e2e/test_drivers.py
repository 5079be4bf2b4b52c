"""Blobs through the real rknpu and rocket code, under the virtual kernel."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from vnpu import DRIVERS, vnpu_env, vnpu_stats

EXAMPLES = sorted((Path(__file__).resolve().parents[2] / "examples").glob("*.ork"))

# Outside CI the large programs shrink, to sizes that still take three cores and several tiles.
SMALL = {"matmul": ["M=96", "K=1024", "N=384"], "swiglu": ["M=48", "D=256", "F=768"]}
VARIANTS = {
    "matmul": [["A=i8", "W=i8"], ["A=i4", "W=i4"], ["A=bf16", "W=bf16"], ["W=i4g32"]],
    "llama": [["W=i8"]],
}

TWO_LAYERS = """\
input x : f16[24, 256]
weight a : f16[384, 256] = random(1)
weight b : f16[96, 384] = random(2)
h = softmax(linear(x, a))
output y = linear(h, b)
"""


def run(tools, blob, outputs, device, *flags, status=0, **extra):
    """Returns what ork-run said, and the bytes of each output."""
    env = None if device == "sim" else vnpu_env(tools, device, **extra)
    files = [tools.folder / f"{name}.npy" for name in outputs]
    for file in files:
        file.unlink(missing_ok=True)
    named = [f"--output={name}={file}" for name, file in zip(outputs, files)]
    done = tools.run("ork-run", blob, "--device", device, *named, *flags, status=status, env=env)
    return done.stderr, [file.read_bytes() for file in files if file.exists()]


def runs_at_full_size(tools):
    """CI runs the large programs once. Under the sanitizers they would take minutes more."""
    return os.environ.get("CI") and "ORK_SANITIZE:BOOL=ON" not in (tools.build / "CMakeCache.txt").read_text()


def assert_devices_agree(tools, source, defines=()):
    blob = tools.compile(source, *[f"-D{define}" for define in defines])
    text = source.read_text()
    outputs = re.findall(r"^\s*output (\w+)", text, re.MULTILINE)
    assert outputs
    flags = []
    if re.search(r"^input pos\b", text, re.MULTILINE):
        np.save(tools.folder / "pos.npy", np.array([3], np.int32))
        flags = ["--input", "pos=pos.npy"]
    _, expected = run(tools, blob, outputs, "sim", *flags)
    for driver in DRIVERS:
        said, got = run(tools, blob, outputs, driver, *flags, ORK_VNPU_STATS=1)
        assert got == expected, f"{source.name} {defines} differs on {driver}"
        assert vnpu_stats(said)["warnings"] == 0


@pytest.mark.parametrize("source", EXAMPLES, ids=lambda source: source.name)
def test_each_example_gives_the_same_bytes_everywhere(tools, source):
    assert_devices_agree(tools, source)


def test_each_shared_program_gives_the_same_bytes_everywhere(tools, shared):
    sources = sorted((shared / "programs").glob("*.ork"))
    assert sources
    for source in sources:
        small = SMALL.get(source.stem, [])
        assert_devices_agree(tools, source, [] if runs_at_full_size(tools) else small)
        for variant in VARIANTS.get(source.stem, []):
            assert_devices_agree(tools, source, small + variant)


def test_a_long_product_fits_rockets_time_limit(tools):
    """Its MACs alone take a second there; the strict kernel aborts on a job near 500 ms."""
    if not runs_at_full_size(tools):
        pytest.skip("103 GMAC; runs when CI is set, in a build without sanitizers")
    source = tools.write("input x : f16[3072, 4096]\nweight w : f16[8192, 4096] = random(1)\n"
                         "output y = silu(linear(bound(x, 1), w))\n")
    run(tools, tools.compile(source, "--cores=1"), [], "rocket")


def test_rocket_refuses_pooling(tools, shared):
    trace = shared / "traces" / "rocket-maxpool-3x3-s2"
    done = tools.run("ork-trace", "replay", "--device", "rocket", trace, env=vnpu_env(tools, "rocket"), status=1)
    assert "such as pooling; use rknpu" in done.stdout + done.stderr


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("kind", ["ioctl", "full", "mmap"])
def test_each_request_of_a_load_and_a_run_may_fail(tools, chip, driver, kind):
    """A leak, or a buffer freed under a job, would abort."""
    blob = tools.compile(tools.write(TWO_LAYERS))
    said, expected = run(tools, blob, ["y"], driver, ORK_VNPU_STATS=1)
    ioctls = int(vnpu_stats(said)["ioctls"])
    outcomes = []
    for n in range(1, ioctls + 2):
        env = vnpu_env(tools, driver, ORK_VNPU_FAULT=f"{kind}={n}")
        output = tools.folder / "y.npy"
        output.unlink(missing_ok=True)
        done = tools.run("ork-run", blob, "--device", driver, "--output", "y=y.npy", status=None, env=env)
        outcomes.append(done.returncode)
        if done.returncode == 0:
            assert [output.read_bytes()] == expected
        else:
            assert done.returncode == 1 and not output.exists(), done.stderr
            assert ("dmesg" if kind == "ioctl" else "NPU memory") in done.stderr
        if kind != "ioctl" and done.returncode == 0:
            break
    assert outcomes[-1] == 0 and len(outcomes) > 4
    # Only rknpu has ways round: its other node, and DRM's own request to free a buffer.
    assert "01" not in "".join(map(str, outcomes[1:])) and (driver == "rknpu" or all(outcomes[:-1])), outcomes


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_timeout_names_the_step_task_and_line(tools, chip, driver):
    blob = tools.compile(tools.write(TWO_LAYERS))
    said, expected = run(tools, blob, ["y"], driver, "--step")
    steps = re.findall(r"^ork: (step \d+, task \d+ \(\S*model\.ork:(\d+), \S+\))", said, re.MULTILINE)
    assert [steps[0][1], steps[-1][1]] == ["4", "5"] and expected == run(tools, blob, ["y"], "sim")[1]
    for n in (1, len(steps)):
        said, outputs = run(tools, blob, ["y"], driver, "--step", status=1, ORK_VNPU_FAULT=f"timeout={n}")
        assert f"error: {steps[n - 1][0]}: {driver}: " in said and not outputs
    said, _ = run(tools, blob, ["y"], driver, "--record", "hang", status=1, ORK_VNPU_FAULT="timeout=1")
    assert f"error: {steps[0][0]}" in said and "ORK_STEP=1" in said
    assert "expect:" not in (tools.folder / "hang/0000/trace.yaml").read_text()
    tools.run("ork-trace", "replay", "--device", driver, "hang/0000", env=vnpu_env(tools, driver))


@pytest.mark.parametrize("task", [2, 3])
def test_a_hang_in_a_later_lane_is_not_put_down_to_the_first(tools, task):
    said, _ = run(tools, tools.compile(tools.write(TWO_LAYERS)), [], "rknpu", status=1, ORK_VNPU_FAULT=f"hang={task}")
    assert "or any task of lane 1 or lane 2" in said


@pytest.mark.parametrize("command", ["ork-run", "ork-trace", "ork-selftest", "generate"])
def test_control_c_waits_for_rockets_job(tools, command):
    """The strict kernel runs a job only when the program waits for it, and then completes its trace."""
    blob = tools.compile(tools.root / "tests/fixtures/models/qwen3.gguf")
    tools.run("generate", blob, "--ids=1", "-n1", "--device=sim", env={"ORK_RECORD": "recorded"})
    np.save(tools.folder / "pos.npy", np.array([0], np.int32))
    arguments = {"ork-run": [blob, "--input=pos=pos.npy", "--repeat=9"], "ork-selftest": [],
                 "ork-trace": ["replay", "--device=rocket", "recorded"], "generate": [blob, "--ids=1"]}[command]
    env = vnpu_env(tools, "rocket", ORK_VNPU_FAULT="interrupt=2", ORK_VNPU_RECORD="seen")
    tools.run(command, *arguments, env=env, status=-signal.SIGINT)
    assert "expect:" in (tools.folder / "seen/0001/trace.yaml").read_text()


def test_swap_is_no_room_for_the_npu(tools):
    blob = tools.compile(tools.write("input x : f16[1, 2048]\nweight w : f16[2048, 2048] = random(1)\n"
                                     "output y = linear(x, w)\n"))
    for driver in DRIVERS:
        said, _ = run(tools, blob, [], driver, status=1, ORK_VNPU_FAULT="ram=7,swap=4096")
        assert "8 MiB of RAM" in said and "cannot use swap" in said
        run(tools, blob, [], driver, ORK_VNPU_FAULT="ram=9,swap=0")


def test_a_weight_larger_than_any_free_range_loads(tools):
    source = tools.write("input x : f16[1, 2048]\nweight w : f16[41984, 2048] = random(1)\noutput y = linear(x, w)\n")
    blob = tools.compile(source)
    assert blob.stat().st_size > 160 << 20
    assert run(tools, blob, ["y"], "rknpu", strict=0, ORK_VNPU_FAULT="0.9.6,largest=160")[1] == run(
        tools, blob, ["y"], "sim")[1]


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("number", [3568, 3576])
def test_a_blob_is_refused_on_another_chip(tools, driver, number):
    said, _ = run(tools, tools.compile(tools.write(TWO_LAYERS)), [], driver, status=1,
                  ORK_VNPU_FAULT=f"chip={number}")
    assert f"rk{number}" in said and "rk3588" in said


@pytest.mark.parametrize("fault", ["old,signal", "no-iommu", "two-cores", "node=4,seed=7"])
def test_a_blob_runs_on_each_kind_of_rknpu(tools, chip, fault):
    blob = tools.compile(tools.write(TWO_LAYERS))
    assert run(tools, blob, ["y"], "rknpu", "--repeat=3", ORK_VNPU_FAULT=fault)[1] == run(tools, blob, ["y"], "sim")[1]


def application(tools, device, habit, **extra):
    """The lines that e2e/application.c prints. The layers are large enough for several threads."""
    source = tools.write("input x : f32[96, 256]\nweight a : f16[1024, 256] = random(1)\n"
                         "weight b : f16[96, 1024] = random(2)\noutput y = linear(softmax(linear(x, a)), b) / 3\n")
    env = None if device == "sim" else vnpu_env(tools, device, **extra)
    kind = "sim" if device == "sim" else "npu"
    return tools.run("../tests/application", tools.compile(source), kind, habit, env=env).stdout.splitlines()


@pytest.mark.parametrize("submit", [1, 2])
def test_a_run_waits_for_the_jobs_that_a_failed_one_left(tools, chip, submit):
    """The strict kernel aborts if the host writes a buffer under such a job."""
    lines = application(tools, "rocket", "plain", ORK_VNPU_FAULT=f"stuck={submit}")
    assert "overdue" in lines[0] and lines[1:] == application(tools, "sim", "plain")[1:]


@pytest.mark.parametrize("device", ["sim", *DRIVERS])
def test_results_ignore_the_callers_rounding_mode(tools, device):
    assert application(tools, device, "rounds-up") == application(tools, "sim", "plain")


@pytest.mark.parametrize("device", ["sim", *DRIVERS])
def test_a_forked_child_neither_crashes_nor_harms_its_parent(tools, chip, device):
    lines, expected = application(tools, device, "forks"), application(tools, "sim", "plain")
    assert [lines[0], *lines[4:]] == expected
    assert all(line == expected[0] if device == "sim" else "before a fork" in line for line in lines[1:4])
