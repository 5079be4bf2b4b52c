"""ork-run, recording and stepping, and the example application."""

import os
import re
import resource
import subprocess

import numpy as np
import pytest
import yaml
from vnpu import DRIVERS, vnpu_env

# Reuse bits, a table that several tasks look up, and int8 beside fp16.
MIXED = """
dim M <= 600
input x : f16[M, 256]
weight gain : f32[256] = random(1)
weight gate : f16[512, 256] = random(2)
weight down : i8[96, 512] = random(3)
output y = linear(silu(linear(rmsnorm(x, gain, eps = 1e-5), gate)), down)
"""
TASK_NAME = re.compile(r"^ork: step (\d+), task (\d+) \((\S+):(\d+), (\S+)\)$", re.MULTILINE)


@pytest.fixture
def ffn(tools):
    return tools.compile(tools.root / "examples" / "ffn.ork")


@pytest.fixture
def mixed(tools):
    return tools.compile(tools.write(MIXED), "--mode", "batch")


def rows(count, width):
    return np.random.default_rng(count).standard_normal((count, width)).astype(np.float16)


def stats(stdout):
    return {name: int(value) for name, value in re.findall(r"^([\w ]+): (\d+)$", stdout, re.MULTILINE)}


def traces(folder):
    return sorted(folder.iterdir())


def test_help_and_version(tools):
    assert tools.run("ork-run", "--help").stdout.startswith("usage: ork-run BLOB")
    assert re.fullmatch(r"ork-run \d+\.\d+\.\d+\n", tools.run("ork-run", "--version").stdout)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "no blob was given"),
        ("a.bin b.bin", "give one blob"),
        ("a.bin --fast", "unknown option '--fast'"),
        ("a.bin -xy", "unknown option '-xy'"),
        ("a.bin --device", "--device needs a value"),
        ("a.bin --device gpu", "not 'gpu'"),
        ("a.bin --input x.npy", "--input takes NAME=FILE.npy"),
        ("a.bin --output y=", "--output takes NAME=FILE.npy"),
        ("a.bin --output y=o.npy --output z=o.npy", "two outputs would go to 'o.npy'"),
        ("a.bin --output y=o.npy --output z=./o.npy", "two outputs would go to './o.npy'"),
        ("a.bin --repeat 0", "--repeat takes a number"),
        ("a.bin --repeat 3x", "--repeat takes a number"),
        ("a.bin --record=", "--record takes a directory"),
    ],
)
def test_bad_usage_is_status_2(tools, arguments, message):
    done = tools.run("ork-run", *arguments.split(), status=2)
    assert message in done.stderr and not done.stdout


def test_bad_input_is_status_1_and_harms_no_old_output(tools, ffn):
    (tools.folder / "y.npy").write_text("old")
    (tools.folder / "cut.bin").write_bytes(ffn.read_bytes()[:-1])
    np.save(tools.folder / "long.npy", rows(129, 64))
    before = sorted(os.listdir(tools.folder))
    for arguments, message in [
        (["absent.bin"], "absent.bin: cannot open the blob"),
        (["cut.bin"], "cut.bin: the blob is truncated"),
        ([tools.root / "examples" / "ffn.ork"], "compile a source with orkc"),
        ([ffn, "--input", "x=long.npy"], "M must be from 1 to 128"),
        ([ffn, "--output", "yy=z.npy"], "did you mean 'y'?"),
        ([ffn, "--output", "y=absent/y.npy"], "absent/y.npy"),
        ([ffn, "--record", "y.npy"], "cannot record in 'y.npy'"),
    ]:
        assert message in tools.run("ork-run", "--device", "sim", "--output", "y=y.npy", *arguments, status=1).stderr
        assert (tools.folder / "y.npy").read_text() == "old" and sorted(os.listdir(tools.folder)) == before


def test_only_auto_falls_back_and_it_says_so(tools, ffn):
    env = vnpu_env(tools, "rknpu")
    done = tools.run("ork-run", ffn, "--stats", env=env)
    assert "device: rknpu" in done.stdout and "simulator" not in done.stderr + done.stdout
    assert "rocket" in tools.run("ork-run", ffn, "--device", "rocket", env=env, status=1).stderr
    done = tools.run("ork-run", ffn, "--stats")
    assert ("device: sim" in done.stdout) == ("runs on the simulator" in done.stderr)


def test_without_an_output_each_is_summarised(tools):
    blob = tools.compile(tools.write("input x : f32[2, 3]\noutput y = 1 / x\noutput n = cast(x, i32)\n"))
    np.save(tools.folder / "x.npy", np.array([[1, 2, 4], [0, -1, 8]]))
    assert tools.run("ork-run", blob, "--device", "sim", "--input", "x=x.npy").stdout.splitlines() == [
        "y: f32[2, 3] = 1, 0.5, 0.25, inf, ... (min -1, max 1, mean 0.175); 1 of 6 values are infinite or NaN",
        "n: i32[2, 3] = 1, 2, 4, 0, ... (min -1, max 8, mean 2.3333)",
    ]
    assert "input 'x' was not given" in tools.run("ork-run", blob, "--device", "sim").stderr


def test_repeat_carries_the_state_over(tools):
    source = "input pos : i32[1]\nstate count : f32[1, 4]\noutput y = store(count, count + 1, pos)\n"
    (y,) = tools.infer(tools.compile(tools.write(source)), {}, ["y"], flags=["--repeat", 5])
    assert y.tolist() == [[5, 5, 5, 5]]


def test_stats_count_a_products_work(tools):
    source = "input x : f16[16, 64]\nweight w : f16[32, 64] = random(1)\noutput y = linear(x, w)\n"
    blob = tools.compile(tools.write(source), "--cores", 1)
    done = tools.run("ork-run", blob, "--device", "sim", "--stats", "--repeat", 3)
    wanted = {"runs": 3, "submits": 1, "MACs": 16 * 64 * 32, "NPU bytes read": 6144, "NPU bytes written": 1024}
    assert wanted.items() <= stats(done.stdout).items()
    assert "not a board's" in done.stdout


@pytest.mark.parametrize("device", ["sim", *DRIVERS])
def test_stepping_gives_the_same_bytes(tools, mixed, device):
    env = None if device == "sim" else vnpu_env(tools, device)
    inputs = {"x": rows(600, 256)}
    (whole,) = tools.infer(mixed, inputs, ["y"])
    (stepped,) = tools.infer(mixed, inputs, ["y"], device=device, flags=["--step"], env=env)
    assert whole.tobytes() == stepped.tobytes() and np.abs(whole).max() > 0.1


def test_stepping_names_each_task_and_makes_it_stand_alone(tools, mixed):
    def words(folder):
        """The register writes of each task in a recording, as (offset, value)."""
        for trace in traces(tools.folder / folder):
            text = yaml.safe_load((trace / "trace.yaml").read_text())
            commands = text["buffers"][0]
            stored = (trace / commands["file"]).read_bytes().ljust(commands["size"], b"\0")
            for task in (task for job in text["jobs"] for task in job["tasks"]):
                task_words = np.frombuffer(stored, "<u8", task["words"], task["regcmd"] - commands["iova"]).tolist()
                yield [(word & 0xFFFF, word >> 16 & 0xFFFFFFFF) for word in task_words]

    def kinds(folder):
        """How many tasks reuse CBUF, and how many look up a table that they did not load."""
        tasks = [(dict(task), len(task)) for task in words(folder)]
        reusing = sum(bool(values.get(0x1040, 0) & 0x3000) for values, _ in tasks)
        return reusing, sum(not values[0x4070] & 0x81 and length < 1026 for values, length in tasks)

    whole = tools.run("ork-run", mixed, "--device", "sim", "--stats", "--record", "whole")
    done = tools.run("ork-run", mixed, "--device", "sim", "--stats", "--record", "stepped", "--step")
    names = TASK_NAME.findall(done.stderr)
    assert len(set(names)) == len(names) == stats(whole.stdout)["tasks"] == stats(done.stdout)["submits"]
    assert {(name[2], name[3]) for name in names} == {("model.ork", "7")}
    assert min(kinds("whole")) > 0 and kinds("stepped") == (0, 0)
    tools.run("ork-trace", "check", *traces(tools.folder / "stepped"))


@pytest.mark.parametrize("device", ["sim", *DRIVERS])
def test_a_recording_replays(tools, mixed, device):
    env = None if device == "sim" else vnpu_env(tools, device)
    np.save(tools.folder / "x.npy", rows(37, 256))
    arguments = [mixed, "--device", device, "--input", "x=x.npy", "--record", "a/b", "--repeat", 2, "--stats"]
    done = tools.run("ork-run", *arguments, env=env)
    recorded = traces(tools.folder / "a" / "b")
    assert [trace.name for trace in recorded] == [f"{i:04}" for i in range(2 * stats(done.stdout)["submits"])]
    tools.run("ork-trace", "replay", *recorded)
    tools.run("ork-trace", "check", *recorded)
    for driver in DRIVERS:
        tools.run("ork-trace", "replay", "--device", driver, *recorded, env=vnpu_env(tools, driver))

    last = yaml.safe_load((recorded[-1] / "trace.yaml").read_text())
    assert any(buffer.get("file", "").startswith("../0000/") for buffer in last["buffers"])
    assert (last["expect"][0]["type"], last["expect"][0]["atol"]) == ("i32", 0)
    expected = recorded[-1] / last["expect"][0]["file"]
    expected.write_bytes((np.fromfile(expected, np.int32) + 1).tobytes())
    tools.run("ork-trace", "replay", recorded[-1], status=1)


def test_a_timeout_names_the_task_and_leaves_its_trace(tools, ffn):
    env = vnpu_env(tools, "rknpu", ORK_VNPU_FAULT="hang=1")
    done = tools.run("ork-run", ffn, "--step", "--record", "hang", "--output", "y=y.npy", env=env, status=1)
    named = TASK_NAME.search(done.stderr).group().removeprefix("ork: ")
    assert f"error: {named}: " in done.stderr and "ffn.ork:14, matmul.f16" in named
    (trace,) = traces(tools.folder / "hang")
    assert "expect" not in yaml.safe_load((trace / "trace.yaml").read_text())
    assert not (tools.folder / "y.npy").exists()


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_timeout_numbers_the_task_as_the_listing_does(tools, ffn, driver):
    done = tools.run("ork-run", ffn, env=vnpu_env(tools, driver, ORK_VNPU_FAULT="hang=2"), status=1)
    step, task, place, form = re.search(r"error: step (\d+), task (\d+) \((\S+), (\S+)\)", done.stderr).groups()
    listing = tools.run("orkc", f"--dump={step}", ffn).stdout
    assert re.search(rf"task {task}, lane \d: {place} {re.escape(form)}$", listing, re.MULTILINE)


def test_the_example_application_agrees_with_ork_run(tools):
    ffn = tools.build / "examples" / "ffn.bin"
    x = np.where(np.arange(64) % (np.arange(4)[:, None] + 2), 1, -1)
    (y,) = tools.infer(ffn, {"x": x}, ["y"])
    for env, device in [(None, ""), (vnpu_env(tools, "rocket"), "rocket")]:
        done = tools.run("ffn_app", ffn, env=env)
        assert done.stdout.startswith(f"running on {device}") and not done.stderr
        printed = [line.split()[2:6] for line in done.stdout.splitlines()[1:]]
        np.testing.assert_allclose(np.array(printed, float), y[:, :4], atol=1e-4)
    assert "cannot open the blob" in tools.run("ffn_app", "absent.bin", status=1).stderr


def test_any_application_can_record_and_step(tools, ffn):
    plain = tools.run("ffn_app", ffn, env={"ORK_STEP": "0", "ORK_RECORD": ""})
    done = tools.run("ffn_app", ffn, env={"ORK_STEP": "1", "ORK_RECORD": "seen"})
    assert done.stdout == plain.stdout and not plain.stderr
    assert len(TASK_NAME.findall(done.stderr)) == len(traces(tools.folder / "seen")) >= 3
    tools.run("ork-trace", "replay", *traces(tools.folder / "seen"))


def test_even_a_first_run_allocates_nothing_in_the_whole_process(tools):
    if "ORK_SANITIZED" in (tools.build / "compile_commands.json").read_text():
        pytest.skip("the sanitizers bring a malloc of their own")
    for blob in [tools.compile(tools.write(MIXED)), tools.root / "tests" / "compat" / "v1" / "model.bin"]:
        loading, running = map(int, tools.run("../tests/allocation_counter", blob).stdout.split())
        assert loading > 0 and running == 0


def test_an_output_never_replaces_the_blob(tools, ffn):
    before = ffn.read_bytes()
    (tools.folder / "link").symlink_to(ffn)
    for path in [ffn.name, "link"]:
        assert "would replace the blob" in tools.run("ork-run", ffn, "--output", f"y={path}", status=1).stderr
    assert ffn.read_bytes() == before


def test_a_dash_is_standard_output(tools, ffn):
    assert tools.run("ork-run", ffn, "--output", "y=-").stdout[1:].startswith("NUMPY")
    assert "</svg>" in tools.run("orkc", tools.root / "examples" / "ffn.ork", "--plot", "-").stdout
    assert not (tools.folder / "-").exists()


def test_a_recording_past_the_file_size_limit_fails_cleanly(tools, ffn):
    done = subprocess.run([tools.build / "bin/ork-run", ffn, "--device=sim", "--record=traces"], cwd=tools.folder,
                          capture_output=True, text=True,
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert done.returncode == 1 and "File too large" in done.stderr
    assert not list(tools.folder.glob("traces/*"))


def test_values_that_are_not_finite_get_a_warning_and_are_still_written(tools):
    blob = tools.compile(tools.write("input x : f32[4]\noutput y = x / x + 1 / (x - 1)\noutput fine = x\n"))
    np.save(tools.folder / "x.npy", np.array([0, 0, 1, 2]))
    done = tools.run("ork-run", blob, "--device=sim", "--input=x=x.npy", "--output=y=y.npy", "--output=fine=f.npy")
    assert "warning: of the 4 values of output 'y', 2 are NaN and 1 are infinite" in done.stderr
    assert "'fine'" not in done.stderr
    np.testing.assert_array_equal(np.load(tools.folder / "y.npy"), [np.nan, np.nan, np.inf, 2])


def test_a_flood_of_warnings_is_cut_short(tools):
    blob = tools.compile(tools.write('input x : f32[1]\nfor i in 0..50 {\n  output "y{i}" = (x - x) / (x - x)\n}\n'))
    messages = tools.run("ork-run", blob, "--device=sim").stderr
    assert messages.count("warning:") == messages.count("hint:") == 20
    assert messages.count("there are more warnings") == 1


def test_each_of_many_names_finds_its_own_tensor(tools):
    """The numbers are not in the order of their text, and some names start with others."""
    blob = tools.compile(tools.write("".join(f'input x{i} : f32[1]\noutput "y{i}" = x{i} * 2\n' for i in range(120))))
    outputs = tools.infer(blob, {f"x{i}": np.float32([i]) for i in range(120)}, [f"y{i}" for i in range(120)])
    assert [y.item() for y in outputs] == list(range(0, 240, 2))
    assert "has no output 'y120'" in tools.run("ork-run", blob, "--device=sim", "--output=y120=y.npy", status=1).stderr
