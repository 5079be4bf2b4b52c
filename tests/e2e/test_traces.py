"""ork-trace: the recorded programs, damaged copies of them, and hostile folders."""

import os
import shutil

import numpy as np
import pytest
import yaml
from vnpu import DRIVERS, vnpu_env

SMALL = "rocket-fp16-4x64x32"


def copy_trace(shared, tools, name=SMALL, group="traces"):
    folder = shutil.copytree(shared / group / name, tools.folder / name, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return folder


def patch_register(folder, offset, change):
    words = np.fromfile(folder / "regcmd.bin", "<u8")
    (index,) = np.flatnonzero(words & 0xFFFF == offset)
    word = int(words[index])
    words[index] = word & ~(0xFFFFFFFF << 16) | change(word >> 16 & 0xFFFFFFFF) << 16
    words.tofile(folder / "regcmd.bin")


def edit(folder, change):
    description = yaml.safe_load((folder / "trace.yaml").read_text())
    change(description)
    (folder / "trace.yaml").write_text(yaml.safe_dump(description))


def all_traces(shared):
    return sorted(path for path in (shared / "traces").iterdir() if path.is_dir())


def test_every_trace_replays(tools, shared):
    traces = all_traces(shared)
    assert len(traces) >= 144
    assert tools.run("ork-trace", "replay", *traces).stdout.endswith(f"\n{len(traces)} passed, 0 failed\n")


def test_the_bytes_from_boards_are_reproduced(tools, shared):
    traces = sorted(path for path in (shared / "traces-board").iterdir() if path.is_dir())
    assert len(traces) >= 55
    assert tools.run("ork-trace", "replay", *traces).stdout.endswith(f"\n{len(traces)} passed, 0 failed\n")


def convolution_traces(shared):
    traces = sorted(path for path in (shared / "traces-conv").iterdir() if path.is_dir())
    assert len(traces) >= 34
    return traces


def test_convolutional_networks_replay_and_keep_the_rules(tools, shared):
    """The vendor's short tasks inherit registers, and one of Mesa's truncates its sums. We emit neither."""
    traces = convolution_traces(shared)
    lines = tools.run("ork-trace", "replay", *traces).stdout.splitlines()
    verdicts = dict(os.path.basename(line).split(": ") for line in lines[:len(traces)])
    assert {name: verdict for name, verdict in verdicts.items() if verdict != "ok"} == {
        "mesa-dw3x3-u8-s2-truncate": "ok (breaks fixed-values)",
        "vendor-concat-i8-requant": "ok (breaks all-registers)",
        "vendor-image3-i8-3x3-s2-relu6-bands": "ok (breaks all-registers)",
        "vendor-upsample2-i8": "ok (breaks all-registers)",
    }


@pytest.mark.parametrize("driver", DRIVERS)
def test_convolutional_networks_replay_through_a_strict_kernel(tools, shared, driver):
    traces = [path for path in convolution_traces(shared) if driver == "rknpu" or "pool" not in path.name]
    done = tools.run("ork-trace", "replay", "--device", driver, *traces, env=vnpu_env(tools, driver, strict=1))
    assert done.stdout.endswith(f"\n{len(traces)} passed, 0 failed\n")


@pytest.mark.parametrize("place", range(3))
def test_pools_run_anywhere_in_a_chain(tools, shared, place):
    """A task for the DPU comes before two pools, between them or after them. The last sets the interrupt."""
    pools = copy_trace(shared, tools, "vendor-maxpool5x5-i8-columns", "traces-conv")
    add = copy_trace(shared, tools, "vendor-add-i8-two-scales", "traces-conv")
    moved = 0x1000_0000
    for register in 0x4020, 0x5018, 0x5038:
        patch_register(add, register, lambda address: address + moved)
    other = yaml.safe_load((add / "trace.yaml").read_text())
    for entry in other["buffers"] + other["expect"]:
        entry.update({key: f"../{add.name}/{entry[key]}" for key in ("file", "mask") if key in entry})
        entry.update({key: f"add-{entry[key]}" for key in ("name", "buffer") if key in entry})
    for buffer in other["buffers"]:
        buffer["iova"] += moved
    (task,) = other["jobs"][0]["tasks"]

    def join(trace):
        trace["buffers"] += other["buffers"]
        trace["expect"] += other["expect"]
        trace["jobs"][0]["chained"] = False
        trace["jobs"][0]["tasks"].insert(place, task | {"regcmd": task["regcmd"] + moved})

    edit(pools, join)
    env = vnpu_env(tools, "rknpu", strict=2, ORK_VNPU_STATS=1)
    assert "submits=1 tasks=3 " in tools.run("ork-trace", "replay", "--device", "rknpu", pools, env=env).stderr


@pytest.mark.parametrize("driver", DRIVERS)
def test_traces_replay_through_both_drivers(tools, shared, driver):
    pooling = [path for path in all_traces(shared) if "pool" in path.name or path.name.endswith("n512-3core")]
    traces = [path for path in all_traces(shared) if driver == "rknpu" or path not in pooling]
    done = tools.run("ork-trace", "replay", "--device", driver, *traces, env=vnpu_env(tools, driver, strict=False))
    assert done.stdout.endswith(f"\n{len(traces)} passed, 0 failed\n")


@pytest.mark.parametrize("driver", DRIVERS)
def test_short_tasks_replay_on_scrambled_cores(tools, shared, driver):
    names = ["vendor-matmul-f16-f32-m394-k394-n394-chain11", "allbilly-ew-mul-f16-12288-3core"]
    if driver == "rknpu":
        names = names[1:]  # The strict kernel wants DPU_RDMA, which a replay adds only for rocket.
    traces = [shared / "traces" / name for name in names]
    tools.run("ork-trace", "replay", "--device", driver, *traces, env=vnpu_env(tools, driver, strict=1))


def test_a_wrong_value_fails_the_replay(tools, shared):
    folder = copy_trace(shared, tools)
    patch_register(folder, 0x1070, lambda address: address + 16)
    output = tools.run("ork-trace", "replay", folder, shared / "traces" / SMALL, status=1).stdout
    assert "values in" in output and "are wrong" in output and output.endswith("1 passed, 1 failed\n")


@pytest.mark.parametrize("offset, value, message", [
    (0x4020, 0x7000_0000, "faults at task 0: DPU.DST_BASE_ADDR"),
    (0x4084, 1, "hangs at task 0: DPU.FP32TOFP16_EN"),
    (0x1100, 1, "is not modelled at task 0: CNA.DECOMP_CONTROL"),
])
def test_a_dangerous_trace_never_reaches_the_device(tools, shared, offset, value, message):
    folder = copy_trace(shared, tools)
    patch_register(folder, offset, lambda _: value)
    env = vnpu_env(tools, "rknpu", ORK_VNPU_STATS=1)
    done = tools.run("ork-trace", "replay", "--device", "rknpu", folder, status=1, env=env)
    assert message in done.stdout and "submits=0" in done.stderr


def test_check_fails_on_a_rule_that_replay_only_mentions(tools, shared):
    folder = copy_trace(shared, tools)
    assert tools.run("ork-trace", "check", folder).stdout.endswith("1 passed, 0 failed\n")
    patch_register(folder, 0x1010, lambda grains: grains + 16)
    assert "ok (breaks feature-grains)" in tools.run("ork-trace", "replay", folder).stdout
    output = tools.run("ork-trace", "check", folder, status=1).stdout
    assert "job 0, task 0: CNA.FEATURE_GRAINS: is 6 and must be 5 [feature-grains]" in output


def test_a_table_needs_ping_pong_off_unless_rocket_starts_each_task(tools, shared):
    folder = copy_trace(shared, tools, "rocket-conv1x1-silu")
    tools.run("ork-trace", "check", folder)
    edit(folder, lambda trace: trace.update(driver="rknpu"))
    assert "ping-pong off [table-job]" in tools.run("ork-trace", "check", folder, status=1).stdout


def test_links_must_lead_to_the_listed_tasks(tools, shared):
    folder = copy_trace(shared, tools, "ork-i8-chain-4x1x512x64")
    edit(folder, lambda trace: trace["jobs"][0]["tasks"][1].update(regcmd=trace["jobs"][0]["tasks"][0]["regcmd"]))
    assert "other tasks than those listed" in tools.run("ork-trace", "replay", folder, status=1).stdout


def test_diff_names_fields_and_ignores_addresses(tools, shared):
    folder, original = copy_trace(shared, tools), shared / "traces" / SMALL
    patch_register(folder, 0x4020, lambda address: address + 64)
    assert tools.run("ork-trace", "diff", original, folder).stdout == "0 differences\n"
    patch_register(folder, 0x4010, lambda formats: formats & 0x1FFFFFFF | 5 << 29)
    output = tools.run("ork-trace", "diff", original, folder, status=1).stdout
    assert output == "job 0, task 0: DPU.OUT_PRECISION: f16 -> f32\n1 difference\n"


@pytest.mark.parametrize("index, change, message", [
    (123, lambda word: word - (1 << 16), "task 0: words of the next task that the link misses: 0 -> 2"),
    (122, lambda word: word + (16 << 16), "task 0: words of the next task that the link misses: 0 -> 126"),
    (122, lambda word: 0x200000, "task 0: words that name no register: 0 -> 1"),
])
def test_diff_sees_what_breaks_a_chain(tools, shared, index, change, message):
    name = "rocket-chained-48x96x64"
    folder = copy_trace(shared, tools, name)
    words = np.fromfile(folder / "regcmd.bin", "<u8")
    words[index] = change(int(words[index]))
    words.tofile(folder / "regcmd.bin")
    assert message in tools.run("ork-trace", "diff", shared / "traces" / name, folder, status=1).stdout


def test_dump_decodes_fields_addresses_and_tables(tools, shared):
    traces = [shared / "traces" / name for name in ("rocket-conv1x1-silu", "vendor-i4-1x64x64")]
    output = tools.run("ork-trace", "dump", *traces).stdout
    for text in ["WEIGHT_BANK=11 DATA_BANK=1", "weight + 0x0", "OUT_CVT_OFFSET=-512", "BN_MUL_OPERAND=1024",
                 "513 entries of LO: first 512, last 16896", "SURF_STRIDE=-3", "IN_PRECISION=i4"]:
        assert text in output


@pytest.mark.parametrize("name, summary", [
    ("vendor-image3-i8-3x3-s2-relu6-bands",
     "convolution 3x3, stride 2x2, padding 0 above and 1 left: i8 image 27x224x3 -> i8 13x112x32; "
     "reuses weights; BS adds, multiplies; BN has a ReLU with a ceiling"),
    ("vendor-deconv2x2-i8-s2-bands", "convolution 2x2, input spread 2x2, padding 1 above and 1 left: i8 93x120x32"),
    ("vendor-dw7x7-i8-s7-c32", "depthwise convolution 7x7, stride 7x7, padding 3 above and 3 left: i8 15x15x32"),
    ("rocket-conv1d-k3-s2", "convolution 3x1, stride 2x1, padding 1 above and 0 left: f16 200x1x128 -> f16 100x1x64"),
    ("vendor-maxpool3x3-i8-s2-columns", "max pool 3x3, stride 2x2: i8 44x83x16 -> i8 22x41x16"),
    ("vendor-upsample8-i8", "upsampling by 8: 15x15 atoms -> 120x120"),
    ("vendor-conv-i8-silu-sigmoid", "DPU alone: i8 1x1x16 -> i8 1x1x16; loads the table"),
    ("vendor-conv1x1-i8-add", "EW adds an operand"),
])
def test_dump_says_what_each_task_computes(tools, shared, name, summary):
    assert summary in tools.run("ork-trace", "dump", shared / "traces-conv" / name).stdout


def test_the_rk3576s_traces_replay_and_keep_the_rules(tools, shared):
    """Those that break one write a value that is known to have no effect, and that we do not emit."""
    *lines, summary = tools.run("ork-trace", "replay", shared / "traces-rk3576").stdout.splitlines()
    assert len(lines) >= 29 and summary == f"{len(lines)} passed, 0 failed"
    verdicts = dict(os.path.basename(line).split(": ") for line in lines)
    for name in "charsiu-i32-m4-k256-n64", "charsiu-i8-m224-k64-n64", "rocket-conv3x3-lines-chain":
        assert verdicts[name] == "ok (breaks whole-form)"
    for name in "charsiu-w4-m16-k512-n256-2cores", "rocket-network-chain", "rocket-table-sigmoid", "vendor-conv3x3":
        assert verdicts[name] == "ok"


def test_an_rk3576_trace_is_checked_by_its_own_rules(tools, shared):
    folder = copy_trace(shared, tools, "vendor-conv3x3", "traces-rk3576")
    tools.run("ork-trace", "check", folder)
    patch_register(folder, 0x40b0, lambda scale: scale | 0x8000)
    output = tools.run("ork-trace", "check", folder, status=1).stdout
    assert "job 0, task 0: DPU.OUT_CVT_SCALE: the scale is 51523, but must be at most 32767 [scale]" in output
    edit(folder, lambda trace: trace.pop("chip"))
    assert "no task may write CNA.S_POINTER" in tools.run("ork-trace", "check", folder, status=1).stdout


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_trace_never_reaches_the_other_chip(tools, shared, driver):
    env = vnpu_env(tools, driver, ORK_VNPU_STATS=1)
    trace = shared / "traces-rk3576" / "vendor-conv3x3"
    done = tools.run("ork-trace", "replay", "--device", driver, trace, status=1, env=env)
    assert "rk3576" in done.stdout.split("FAILED")[1].lower() and "submits=0" in done.stderr


def test_dump_lists_an_rk3576_trace(tools, shared):
    output = tools.run("ork-trace", "dump", shared / "traces-rk3576").stdout
    for text in ["image 7x7, stride 2x2, padding 3 above and 3 left: i8 32x32x3 -> i8 16x16x32; CBUF window 0",
                 "w4 1x1: f16 1x16x512 -> f32 1x16x128; CBUF window 1", "float 1x1: bf16 16x1x256 -> f32 16x1x64",
                 "max pool 3x3, stride 2x2, padding 1 above and 1 left: i8 19x17x32 -> i8 10x9x32",
                 "loads the table", "513 entries of LO", "looks up the table", "SURF_ADD=-237",
                 "DPU_RDMA.BS_SHIFT_ADDR     coef + 0x100", "DPU_RDMA.OPERATION_ENABLE"]:
        assert text in output
    assert "(no register)" not in output


@pytest.mark.parametrize("first, second, text", [
    ("charsiu-f16-m1-k256-n64", "charsiu-bf16-m16-k256-n64", "job 0, task 0: CORE.PROC_PRECISION: f16 -> bf16\n"),
    ("charsiu-i8-m1-k64-n64-relu", "rocket-i8-m1-k256-n32", "ending: a start of each block -> the trailer\n"),
    ("rocket-table-sigmoid", "rocket-table-conv-silu", "the table's entries differ"),
    ("vendor-conv3x3", f"../traces/{SMALL}", "chip: rk3576 -> rk3588\n1 difference\n"),
])
def test_diff_compares_rk3576_traces(tools, shared, first, second, text):
    folder = shared / "traces-rk3576"
    assert tools.run("ork-trace", "diff", folder / first, folder / first).stdout == "0 differences\n"
    assert text in tools.run("ork-trace", "diff", folder / first, folder / second, status=1).stdout


@pytest.mark.parametrize("change, message", [
    (lambda trace: trace.update(format=2), "only format 1 is known"),
    (lambda trace: trace.pop("jobs"), "'jobs' is missing"),
    (lambda trace: trace.update(expects=trace.pop("expect")), "'expects' is not a known key"),
    (lambda trace: trace.update(driver="rockit"), "must be rknpu or rocket"),
    (lambda trace: trace.update(chip="rk3568"), "'chip' is 'rk3568', and no chip of that name is known"),
    (lambda trace: trace.update(chip="rk3576"), "a program for the RK3588 looks like this"),
    (lambda trace: trace.update(chip="rk3576", jobs=[trace["jobs"][0] | {"core": 2}]), "up to 1"),
    (lambda trace: trace.update(buffers=3), "'buffers' must be a list"),
    (lambda trace: trace["buffers"][0].update(size=1 << 40), "must be a whole number up to"),
    (lambda trace: trace["buffers"][0].update(size=16), "there is room for 16"),
    (lambda trace: trace["buffers"][1].update(iova=trace["buffers"][0]["iova"]), "overlaps"),
    (lambda trace: trace["buffers"][0].update(file="gone.bin"), "gone.bin: No such file"),
    (lambda trace: trace["buffers"][0].update(file="pipe"), "pipe is not a regular file"),
    (lambda trace: trace["buffers"][0].update(file="/a.bin"), "must be relative"),
    (lambda trace: trace["jobs"][0].update(core=3), "up to 2"),
    (lambda trace: trace["jobs"][0]["tasks"][0].update(words=100000), "no buffer holds"),
    (lambda trace: trace["jobs"][0]["tasks"][0].update(words=100), "enable no block"),
    (lambda trace: trace["expect"][0].update(type="f8"), "'f8' is none of"),
    (lambda trace: trace["expect"][0].update(atol=float("nan")), "a finite number"),
    (lambda trace: trace["expect"][0].update(atoll=1), "'atoll' is not a known key"),
    (lambda trace: trace["expect"][0].update(buffer="nobody"), "no buffer is named 'nobody'"),
    (lambda trace: trace["expect"][0].update(mask="regcmd.bin"), "regcmd.bin"),
])
def test_a_bad_description_is_refused_by_name(tools, shared, change, message):
    folder = copy_trace(shared, tools)
    os.mkfifo(folder / "pipe")
    edit(folder, change)
    assert message in tools.run("ork-trace", "replay", folder, status=1).stdout


@pytest.mark.parametrize("text, message", [
    (b"", "is empty"), (b"[" * 200000, "nests more than"), (b"\xff\x00\x01", "trace.yaml:1"), (b"- a", "a mapping"),
    (b"format: 1\nboard: mine\nexpect: []\nexpect: []\n", "trace.yaml:4: 'expect' is given twice"),
], ids=["empty", "deep", "binary", "list", "repeated"])
def test_text_that_is_no_trace_is_refused(tools, text, message):
    (tools.folder / "trace.yaml").write_bytes(text)
    assert message in tools.run("ork-trace", "dump", ".", status=1).stderr


@pytest.mark.parametrize("arguments", [[], ["play", "."], ["replay"], ["diff", "."], ["replay", "--device=gpu", "."]])
def test_bad_usage(tools, arguments):
    assert "--help" in tools.run("ork-trace", *arguments, status=2).stderr


def test_a_recording_stands_for_its_traces(tools):
    tools.run("ork-run", tools.compile(tools.root / "examples" / "ffn.ork"), "--record", "all", "--repeat", "3")
    traces = sorted(f"all/{path.name}" for path in (tools.folder / "all").iterdir())
    assert len(traces) >= 3
    for command in ["replay", "check", "dump"]:
        assert tools.run("ork-trace", command, "all/").stdout == tools.run("ork-trace", command, *traces).stdout
    (tools.folder / "empty").mkdir()
    assert "0 passed, 1 failed" in tools.run("ork-trace", "replay", "empty", status=1).stdout


@pytest.fixture
def old_recording(tools):
    """ork-run of the first release made it, from a SiLU on small values."""
    return shutil.copytree(tools.root / "tests" / "compat" / "v1" / "recording", tools.folder / "recording")


@pytest.mark.parametrize("device", ["sim", *DRIVERS])
def test_a_recording_with_the_first_simulators_table_rounding_is_corrected(tools, old_recording, device):
    env = None if device == "sim" else vnpu_env(tools, device)
    assert "ok, once corrected" in tools.run("ork-trace", "replay", "--device", device, old_recording, env=env).stdout


def test_an_old_recording_can_still_fail(tools, old_recording):
    values = np.fromfile(old_recording / "expect0.bin", np.float16)
    values[5] += 0.01
    values.tofile(old_recording / "expect0.bin")
    assert "values in" in tools.run("ork-trace", "replay", old_recording, status=1).stdout


def test_no_other_trace_is_excused_that_rounding(tools, old_recording):
    edit(old_recording, lambda description: description.update(source="read back from a board"))
    assert "values in" in tools.run("ork-trace", "replay", old_recording, status=1).stdout
