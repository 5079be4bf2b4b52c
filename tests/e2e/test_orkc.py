"""The orkc command: its flags, its listing, and what it leaves behind when it fails."""

import os
import pty
import re
import resource
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from compiled import normal, report, with_weights

SMALL = "const N = 48\ninput x : f16[20, 64]\nweight w : f16[N, 64] = random(1)\noutput y = relu(linear(x, w))\n"
SLOW = "input x : f16[1, 16384]\nweight w : f16[60000, 16384] = random(1)\noutput y = linear(x, w)\n"


def names(tools):
    return sorted(path.name for path in tools.folder.iterdir())


def test_a_source_and_its_blob_list_alike(tools):
    source = tools.root / "examples" / "ffn.ork"
    listing = tools.run("orkc", source, "--dump").stdout
    assert names(tools) == []
    assert tools.run("orkc", "--dump", tools.compile(source)).stdout == listing
    for expected in (r"task 0, lane 0: ffn\.ork:\d+ matmul\.f16\.stream",
                     r"tile \d+x\d+x\d+ at M 0, K 0, N 0; stream mode",
                     r"banks: 1 data \+ 11 weight", r"FEATURE_DATA_ADDR +to_npu\d*\+0x", r"DCOMP_ADDR0 +weights\+0x",
                     r"WEIGHT_BANK=11", r"IN_PRECISION=f16", r"= rmsnorm r\d"):
        assert re.search(expected, listing), expected


def test_dump_of_one_step(tools):
    blob = tools.compile(tools.write(SMALL))
    assert re.findall(r"^step \d+", tools.run("orkc", "--dump=1", blob).stdout, re.M) == ["step 1"]
    assert "no step 3: the blob has 3" in tools.run("orkc", "--dump=3", blob, status=1).stderr


def test_a_damaged_blob_is_not_listed(tools):
    blob = tools.compile(tools.write(SMALL))
    blob.write_bytes(blob.read_bytes()[:-1])
    assert "truncated" in tools.run("orkc", "--dump", blob, status=1).stderr


def test_the_same_source_gives_the_same_bytes_anywhere(tools):
    first = tools.compile(tools.root / "examples" / "ffn.ork").read_bytes()
    (tools.folder / "elsewhere").mkdir()
    shutil.copy(tools.root / "examples" / "ffn.ork", tools.folder / "elsewhere")
    assert tools.compile("elsewhere/ffn.ork", "--report", "--verify").read_bytes() == first


def test_dump_after_each_pass(tools):
    source = tools.write(SMALL)
    text = tools.run("orkc", source, "--dump-after", "all").stdout
    passes = re.findall(r"^# after (\w+)", text, re.M)
    assert passes == ["simplify", "precondition", "legalise", "bound", "quantise", "cut", "place", "lower", "fuse",
                      "tile", "layout", "assign", "arena"]
    assert "npu  relu:" in tools.run("orkc", source, "--dump-after=lower").stdout
    assert "npu  linear, relu:" in tools.run("orkc", source, "--dump-after=fuse").stdout


def test_without_o_the_blob_takes_the_sources_name(tools):
    tools.run("orkc", tools.write(SMALL, "tiny.v2.ork"))
    assert names(tools) == ["tiny.v2.bin", "tiny.v2.ork"]


@pytest.mark.parametrize("arguments, words", [
    ([], "no source"), (["a.ork", "b.ork"], "one source"), (["a.ork", "--cores=4"], "1|2|3"),
    (["a.ork", "--mode", "fast"], "auto|stream|batch"), (["a.ork", "--forms=x"], "all|recorded"),
    (["a.ork", "--repot"], "did you mean '--report'"), (["a.ork", "-o"], "-o needs a value"),
    (["a.ork", "-D", "N"], "NAME=VALUE"), (["a.ork", "--dump=x"], "whole number"), (["a.ork", "--report=xml"], "json"),
    (["a.ork", "--dump-after=x"], "simplify"), (["a.ork", "--input", "x=x.npy"], "--verify"),
    (["a.ork", "--verify=1"], "takes no value"), (["a.ork", "--report=json", "--dump"], "standard output"),
    (["a.ork", "--depfile=d"], "needs -o"), (["a.ork", "--driver=sim"], "rknpu|rocket")])
def test_bad_usage(tools, arguments, words):
    done = tools.run("orkc", *arguments, status=2)
    assert words in done.stderr and done.stdout == "" and "\033" not in done.stderr


def test_help_and_version(tools):
    assert tools.run("orkc", "--help").stdout.startswith("usage: orkc")
    assert re.fullmatch(r"orkc \d+\.\d+\.\d+\n", tools.run("orkc", "--version").stdout)


def test_a_blob_is_no_source(tools):
    assert "compiled blob" in tools.run("orkc", tools.compile(tools.write(SMALL)), "-o", "other.bin", status=2).stderr


@pytest.mark.parametrize("cores", [1, 2, 3])
def test_cores(tools, cores):
    facts = report(tools, tools.write(SMALL), "-DN=3000", f"--cores={cores}", "--verify")
    assert facts["schedules"][0]["layers"][1]["cores"] == cores


def test_the_search_and_the_report_heed_the_driver(tools):
    """Each driver's own costs count, and no other's: a dear launch makes for fewer tasks."""
    source = tools.write("input x: f16[1000, 512]\nweight w: f16[256, 512] = random(1)\noutput y = linear(x, w)\n")

    def totals(driver, costs=""):
        facts = report(tools, source, "--driver", driver, "--target", tools.write(f"format: 1\n{costs}", "costs.yaml"))
        assert facts["driver"] == driver
        return facts["schedules"][0]["totals"]

    assert report(tools, source)["schedules"][0]["totals"] == totals("rknpu") != totals("rocket")
    for driver, other in ("rknpu", "rocket"), ("rocket", "rknpu"):
        cheap, dear = (f"costs.{driver}.launch_us: {us}\n" for us in (0, 10000))
        assert totals(driver, dear)["tasks"] < totals(driver, cheap)["tasks"]
        assert totals(other, dear) == totals(other, cheap)


def test_a_target_file_limits_cores_and_modes(tools):
    source = tools.write(SMALL)
    target = tools.write("format: 1\ncores: 2\ntypes: {fp16: {stream: {allowed: false}}}\n", "two.yaml")
    layer = report(tools, source, "-DN=3000", "--target", target, "--verify")["schedules"][0]["layers"][1]
    assert (layer["cores"], layer["mode"]) == (2, "batch") and "target allows no other" in layer["mode_reason"]
    assert "has only 2" in tools.run("orkc", source, "--target", target, "--cores=3", status=1).stderr
    assert "does not allow stream" in tools.run("orkc", source, "--target", target, "--mode=stream", status=1).stderr
    assert "rk3576 has only 2" in tools.run("orkc", source, "--target=rk3576", "--cores=3", status=1).stderr
    assert "rk3568 is not supported" in tools.run("orkc", source, "--target=rk3568", status=1).stderr


def test_recorded_forms_have_no_int8_batch(tools):
    done = tools.run("orkc", tools.root / "examples" / "matmul.ork", "-DA=i8", "-DW=i8", "--mode=batch",
                     "--forms=recorded", status=1)
    assert "no recorded form runs this i8 product in batch mode" in done.stderr


def test_weights_flag_and_depfile(tools):
    source = with_weights(tools, 'input x : f16[1, 4]\nweight w : f16[2, 4] = "w"\noutput y = linear(x, w)\n',
                          w=np.ones((2, 4), np.float32))
    np.save(tools.folder / "other w.npy", np.full((2, 4), 2, np.float32))
    blob = tools.compile(source.name, "--weights", "other w.npy", "--depfile", "model.d")
    assert (tools.infer(blob, {"x": np.ones((1, 4))}, ["y"])[0] == 8).all()
    assert (tools.folder / "model.d").read_text() == "model.bin: \\\n  model.ork \\\n  other\\ w.npy\n"


@pytest.mark.parametrize("victim", ["model.ork", "weights.npz"])
def test_an_output_never_replaces_an_input(tools, victim):
    source = with_weights(tools, 'weight w : f16[2, 4] = "w"\noutput y = w\n', w=np.ones((2, 4), np.float32))
    before = (tools.folder / victim).read_bytes()
    assert "would replace" in tools.run("orkc", source, "-o", victim, status=1).stderr
    assert (tools.folder / victim).read_bytes() == before


def test_a_failed_compile_leaves_the_old_blob_and_nothing_else(tools):
    before = tools.compile(tools.write(SMALL)).read_bytes()
    tools.run("orkc", tools.write(SMALL.replace("relu", "rellu")), "-o", "model.bin", "--plot", "p.svg", status=1)
    tools.run("orkc", tools.write(SMALL), "-o", "model.bin", "--plot", "missing/p.svg", "-DN=1", status=1)
    assert names(tools) == ["model.bin", "model.ork"] and (tools.folder / "model.bin").read_bytes() == before


def start(tools, *arguments, **options):
    (tools.folder / "model.bin").write_text("old")
    return subprocess.Popen([tools.build / "bin" / "orkc", *arguments, "-o", "model.bin"], cwd=tools.folder, **options)


def left_no_trace(tools):
    return names(tools) == ["model.bin", "model.ork"] and (tools.folder / "model.bin").read_text() == "old"


def test_a_full_disk(tools):
    process = start(tools, tools.write(SMALL), stderr=subprocess.PIPE, text=True,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert "cannot write 'model.bin'" in process.communicate()[1] and process.returncode == 1
    assert left_no_trace(tools)


@pytest.mark.parametrize("command", ["orkc", "ork-run", "ork-trace", "ork-selftest"])
def test_every_command_reports_output_lost_to_the_file_size_limit(tools, command):
    with open(tools.folder / "help.txt", "w") as output:
        done = subprocess.run([tools.build / "bin" / command, "--help"], stdout=output, stderr=subprocess.PIPE,
                              text=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16)))
    assert done.returncode == 1 and "cannot write to standard output: File too large" in done.stderr


def test_a_closed_pipe(tools):
    reader, writer = os.pipe()
    os.close(reader)
    assert start(tools, tools.write(SMALL), "--dump", stdout=writer).wait() != 0
    os.close(writer)
    assert left_no_trace(tools)


@pytest.mark.parametrize("flag", ["--report", "--verify", "--dump"])
def test_text_for_a_closed_standard_output_is_a_failure(tools, flag):
    process = start(tools, tools.write(SMALL), flag, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: os.close(1))
    assert "cannot write to standard output" in process.communicate()[1] and process.returncode == 1
    assert left_no_trace(tools)


@pytest.mark.parametrize("closed", [[2], [0, 2]])
def test_warnings_for_a_closed_standard_error_stay_out_of_the_blob(tools, closed):
    source = tools.write(SMALL.replace("w : f16", "w : i4"))
    assert "warning" in tools.run("orkc", source, "-o", "clean.bin", "--verify").stderr
    process = start(tools, source, "--verify", stdout=subprocess.DEVNULL,
                    preexec_fn=lambda: [os.close(each) for each in closed])
    assert process.wait() == 0
    assert (tools.folder / "model.bin").read_bytes() == (tools.folder / "clean.bin").read_bytes()


@pytest.mark.parametrize("size, words", [(100, "shrank or became unreadable"), (1 << 24, "changed")])
def test_a_weight_file_that_changes_during_a_compile(tools, size, words):
    """The listing overfills its pipe, which holds the compiler between packing the weights and verifying them."""
    np.save(tools.folder / "w.npy", normal(1, 64, 64))
    source = tools.write('weights "w.npy"\ninput x : f16[4, 64]\nweight w : f16[64, 64] = "w"\n'
                         'for i in 0..100 {\n  output "y{i}" = linear(x + i, w)\n}\n')
    process = start(tools, source, "--dump", "--verify", stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    os.read(process.stdout.fileno(), 1)
    os.truncate(tools.folder / "w.npy", size)
    assert f"w.npy' {words} while it was being read" in process.communicate()[1] and process.returncode == 1
    (tools.folder / "w.npy").unlink()
    assert left_no_trace(tools)


def test_a_long_compile_shows_a_bar_on_a_terminal_and_ctrl_c_leaves_nothing(tools):
    terminal, child = pty.openpty()
    process = start(tools, tools.write(SLOW), stderr=child)
    os.close(child)
    shown = b""
    while b"%" not in shown:
        shown += os.read(terminal, 200)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT and b"packing weights [" in shown
    os.close(terminal)
    assert left_no_trace(tools)


@pytest.mark.parametrize("layers, words", [(256, "would fit with i8 weights (32.00 GiB)"),
                                           (640, "would fit with i4 weights (40.00 GiB)"), (1280, "no narrower type")])
def test_a_model_past_all_domains_is_refused_before_packing(tools, layers, words):
    source = tools.write(f"input x : f16[1, 8192]\nfor i in 0..{layers} {{\n  weight w : f16[16384, 8192] = random(i)\n"
                         '  output "y{i}" = linear(x, w)\n}\n')
    message = tools.run("orkc", source, status=1).stderr
    assert f"take {layers / 4:.2f} GiB" in message and words in message and names(tools) == ["model.ork"]


def test_values_too_large_for_an_arena_are_refused(tools):
    source = tools.write("input x : f16[40000000, 1]\nweight w : f16[1, 1] = random(1)\noutput y = linear(x, w)\n")
    assert "one buffer holds at most" in tools.run("orkc", source, status=1).stderr


def test_the_report_counts_what_the_simulator_does(tools):
    source = tools.root / "examples" / "swiglu.ork"
    totals = report(tools, source, "-DM=100", "-DD=1100", "-DF=700")["schedules"][0]["totals"]
    stats = tools.run("ork-run", "model.bin", "--device=sim", "--stats").stdout
    for key in ("macs", "npu_bytes_read", "npu_bytes_written"):
        assert re.search(rf"\b{totals[key]}\b", stats), key
    text = tools.run("orkc", source, "-DM=100", "-DD=1100", "-DF=700", "--report").stdout
    assert "Every time is modelled" in text and f"{totals['macs']} MACs" in text and "Left on the host" in text


@pytest.mark.parametrize("mode", ["stream", "batch"])
def test_the_report_counts_every_batch_of_a_long_lane(tools, mode):
    source = tools.write("input x : f16[23, 300, 512]\nweight w : f16[96, 512] = random(1)\n"
                         "output y = linear(x, w)\noutput z = attention(x, x, x, head = 256)\n")
    totals = report(tools, source, f"--mode={mode}")["schedules"][0]["totals"]
    stats = tools.run("ork-run", "model.bin", "--device=sim", "--stats").stdout
    for key in ("tasks", "macs", "npu_bytes_read", "npu_bytes_written"):
        assert re.search(rf"\b{totals[key]}\b", stats), key


def test_names_stay_text_in_json_and_svg(tools):
    name = "</text><script>&\"'é"
    source = tools.write(SMALL + 'output "' + name.replace('"', '\\"') + '" = softmax(y)\n')
    facts = report(tools, source, "--verify", "--plot", "plot.svg")
    assert facts["verify"]["outputs"][1]["name"] == name
    picture = ElementTree.parse(tools.folder / "plot.svg").getroot()
    assert {element.tag.split("}")[1] for element in picture.iter()} == {"svg", "rect", "text", "title", "path"}
    assert {"host", "core 0", "core 2", "to_npu"} <= {element.text for element in picture.iter()}


def test_a_position_from_a_store_is_refused(tools):
    source = tools.write("input p : i32[1]\ninput x : f16[1, 4]\nstate at : i32[1]\nstate s : f16[8, 4]\n"
                         "output y = store(s, x, store(at, p, 0))\n")
    assert "could not be checked before the state changes" in tools.run("orkc", source, status=1).stderr


@pytest.mark.parametrize("settings, weight, k, product", [
    ("limits.min_operand_rows: 1022", "f16", 5000, "linear(x, w)"),
    ("limits.min_operand_rows: 200", "f16", 5000, "linear(x, w) + linear(x + 1, w)"),
    ("types.int8.stream.allowed: false\ntypes.int8.batch.weight_banks: 1", "i8", 2048,
     "quantize(linear(quantize(x, 0.03), w), 0.03)"),
    ("types.bf16.max_channels: 96", "bf16", 1024, "linear(cast(x, bf16), w)")])
def test_the_host_finishes_sums_that_a_narrow_target_cannot(tools, settings, weight, k, product):
    target = tools.write(f"format: 1\n{settings}\n", "target.yaml")
    source = tools.write(f"input x : f16[5, {k}]\nweight w : {weight}[40, {k}] = random(1)\noutput y = {product}\n")
    facts = report(tools, source, "--target", target, "--verify")
    assert facts["verify"]["outputs"][0]["relative_l2_error"] < (0.03 if weight == "i8" else 0.005)


def test_a_target_without_streams_is_told_that_its_batches_are_not_recorded(tools):
    target = tools.write("format: 1\ntypes.int4.stream.allowed: false\n", "target.yaml")
    source = tools.write("input x : f16[5, 64]\nweight w : i4[64, 64] = random(1)\noutput y = linear(x, w)\n")
    refusal = tools.run("orkc", source, "-o", "model.bin", "--target", target, "--forms=recorded", status=1).stderr
    assert "no recorded form runs this i4 product in batch mode" in refusal


def test_a_small_window_is_told_in_mebibytes(tools):
    tools.write("format: 1\nmemory.address_space_bytes: 1048576\n", "small.yaml")
    source = tools.write("input x : f16[1, 1024]\nweight w : f16[768, 1024] = random(1)\noutput y = linear(x, w)\n")
    message = tools.run("orkc", source, "--target=small.yaml", status=1).stderr
    assert "needs 1.50 MiB" in message and "only 1.00 MiB" in message and "i8 weights (0.75 MiB)" in message


def test_a_report_is_refused_past_the_cache(tools):
    source = tools.write("input x : f16[1, 16]\ninput pos : i32[1]\nstate k : f16[40, 16]\nall = store(k, x, pos)\n"
                         "output y = attention(x, all, all, head = 16, causal = pos)\n")
    assert "at position 39" in tools.run("orkc", source, "--report", "--position=39").stdout
    assert "the last position is 39" in tools.run("orkc", source, "--report", "--position=40", status=1).stderr


def test_the_usual_optimisation_levels_are_the_default(tools):
    source = tools.root / "examples" / "ffn.ork"
    default, plain, *others = (tools.compile(source, *flags).read_bytes() for flags in ([], ["-O0"], ["-O1"], ["-O3"]))
    assert plain != default and others == [default, default]
