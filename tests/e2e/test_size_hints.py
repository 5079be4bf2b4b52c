"""Each refusal for size, and that its hints work when they are followed."""

import re

import numpy as np
import pytest
from random_llama import write_llama
from test_drivers import run
from vnpu import DRIVERS

LAYERS = """\
type W = f16
const N = 1
const K = 512
dim M <= 1
input x : f16[M, K]
h = x
for i in 0..N {
  weight w : W[K, K] = random(i)
  h = linear(h, w)
}
output y = h
"""


def target(tools, **memory):
    """Its host multiplies slowly, so that a small model's attention goes to the NPU as a real one's does."""
    settings = "".join(f"memory.{name}: {value}\n" for name, value in memory.items())
    return "--target=" + str(tools.write("format: 1\ncosts.host.mac_ns: 1\n" + settings, "target.yaml"))


def follow_hints(tools, *command):
    """The refusal, and the settings of each hint. Each has been added to the command, and has compiled."""
    said = tools.run("orkc", *command, "-o", "model.bin", status=1).stderr
    hints = [re.findall(r"-D (\S+)", line) for line in said.splitlines() if line.startswith("hint: it would fit")]
    for settings in hints:
        tools.compile(*command, *(f"-D{setting}" for setting in settings))
    return said, hints


def names(hints):
    return [[setting.split("=")[0] for setting in settings] for settings in hints]


@pytest.mark.parametrize("sizes, words, hints", [
    (["-DN=17"], "even in all 16 address domains", [["W=i8"]]),
    (["-DN=40"], "needs 20 address domains of 1.00 MiB, but the NPU has 16", [["W=i8"]]),
    (["-DN=80"], "the NPU has 16", [["W=i4"]]),
    (["-DN=200"], "found no smaller dims, and no narrower type", []),
    (["-DK=768"], "in one address domain", [["W=i8"]]),
    (["-DM=1024"], "of working values", [["M=128"]]),
    (["-DM=1024", "-DK=768"], "in one address domain", [["M=64", "W=i8"]]),
])
def test_a_source_is_given_the_mildest_change_that_fits(tools, sizes, words, hints):
    said, given = follow_hints(tools, tools.write(LAYERS), target(tools, address_space_bytes=1 << 20), *sizes)
    assert words in said and given == hints


def test_a_source_without_w_is_told_to_declare_its_weights_narrower(tools):
    source = LAYERS.replace("type W = f16\n", "").replace("W[K", "f16[K")
    command = [tools.write(source), target(tools, address_space_bytes=1 << 20), "-DK=1280"]
    said = tools.run("orkc", *command, status=1).stderr
    assert "i4 weights (0.78 MiB) declared for every product" in said and "-D" not in said
    tools.write(source.replace("f16[K", "i4[K"))
    tools.compile(*command)


@pytest.mark.parametrize("sizes, memory, words, expected", [
    (["-DW=i4g32", "-DCHUNK=128"], {"max_arena_bytes": 1 << 20}, "holds at most", [["CHUNK"], ["W"]]),
    (["-DW=i4g32", "-DCHUNK=128"], {"address_space_bytes": 2 << 20}, "of working values", [["CHUNK"], ["W"]]),
    (["-DW=i8", "-DCHUNK=512", "-DCONTEXT=512"], {"max_arena_bytes": 1 << 18}, "holds at most", [["CHUNK"]]),
    (["-DW=i8", "-DT=512", "-DCONTEXT=512"], {"max_arena_bytes": 1 << 18}, "holds at most", [["T"]]),
    (["-DW=i8", "-DCONTEXT=4096", "-DCHUNK=512"], {"address_space_bytes": 16 << 20}, "of working values",
     [["CHUNK"], ["CONTEXT"]]),
])
def test_an_imported_model_is_told_which_setting_is_the_cause(tools, sizes, memory, words, expected):
    said, hints = follow_hints(tools, write_llama(tools.folder / "llama", 2), target(tools, **memory),
                               "-DCONTEXT=128", *sizes)
    assert words in said and names(hints) == expected


@pytest.mark.parametrize("sizes, words, remedy", [
    (["-DW=f16"], "narrower weight type (W", ["-DW=i4"]),
    (["-DW=i4", "-DCONTEXT=2048"], "(a smaller CONTEXT,", ["-DCONTEXT=16"]),
    (["-DW=i4", "-DCONTEXT=256", "-DCHUNK=256"], "(a smaller CHUNK,", ["-DCHUNK=1"]),
    (["-DW=i4", "-DCONTEXT=2048", "-DCHUNK=256"], "smaller CONTEXT and CHUNK", ["-DCONTEXT=16", "-DCHUNK=1"]),
])
def test_a_board_with_too_little_memory_names_what_must_shrink(tools, sizes, words, remedy):
    model = [write_llama(tools.folder / "llama", 4), "-DCONTEXT=16", "-DCHUNK=1", *sizes]
    np.save(tools.folder / "zero.npy", np.zeros(1, np.int32))
    flags = ["--input=pos=zero.npy"]
    assert words in run(tools, tools.compile(*model), [], DRIVERS[0], *flags, status=1,
                        ORK_VNPU_FAULT="ram=3,swap=0")[0]
    run(tools, tools.compile(*model, *remedy), [], DRIVERS[0], *flags, ORK_VNPU_FAULT="ram=3,swap=0")


@pytest.mark.parametrize("fault, setting", [("largest=1", "weight_arena_bytes"),
                                            ("taken=4094", "address_space_bytes")])
def test_a_crowded_window_names_the_setting_that_helps(tools, fault, setting):
    source = [tools.write(LAYERS), "-DN=5"]
    assert f"memory.{setting}" in run(tools, tools.compile(*source), [], "rknpu", status=1, ORK_VNPU_FAULT=fault)[0]
    run(tools, tools.compile(*source, target(tools, **{setting: 1 << 20})), [], "rknpu", ORK_VNPU_FAULT=fault)


def test_a_job_too_long_for_rocket_runs_with_fewer_rows_or_on_rknpu(tools):
    """The target makes the NPU seem slow, so that a small product is modelled to take that long."""
    source = tools.write("dim M <= 2048\ninput x : f16[M, 64]\nweight w : f16[64, 64] = random(1)\n"
                         "output y = linear(sigmoid(linear(x, w)), w)\n")
    slow = ["--cores=1", "--target", tools.write("format: 1\ncosts.read_gbps: 0.002\n", "slow.yaml")]
    said, _ = run(tools, tools.compile(source, *slow), [], "rocket", status=1)
    assert "use rknpu, or compile for fewer rows" in said
    run(tools, "model.bin", [], "rknpu")
    run(tools, tools.compile(source, *slow, "-DM=16"), [], "rocket")
