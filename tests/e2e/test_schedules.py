"""The schedules' counts and modelled times, which are exact and the same on every machine."""

import sys

import numpy as np
import pytest
from compiled import places, report, with_weights
from conftest import ROOT

sys.path.append(str(ROOT / "benchmarks"))
import schedules  # noqa: E402


@pytest.mark.parametrize("work", schedules.TABLE, ids=str)
def test_the_table_holds(tools, work):
    schedule = schedules.schedule_of(work, tools.build)
    ours = schedules.price_of(schedule)
    assert ours.submits <= work.submits
    assert ours.npu_bytes <= work.megabytes * 1e6
    assert ours.roofline_us <= work.roofline_ms * 1e3
    assert places(schedule).count("host") == 2


# Slices would cost the first two their rows, and the third has no strip width that divides a core's share.
CLOSE_CALLS = [schedules.Work("matmul", *work) for work in
               [("fp16", 1024, 1024, 1024), ("fp16", 256, 1024, 8192), ("int8", 1024, 256, 8192)]]


@pytest.mark.parametrize("work", schedules.TABLE + CLOSE_CALLS, ids=str)
def test_no_peer_is_modelled_faster(tools, shared, work):
    # The report rounds to seven digits.
    assert schedules.slowdown(work, tools.build, shared) <= 1 + 1e-6


@pytest.mark.parametrize("shape, bound", [((4, 32, 32), "overhead"), ((256, 512, 2048), "MACs"),
                                          ((1, 2048, 4096), "DRAM")])
def test_the_report_says_what_bounds_a_product(tools, shape, bound):
    layers = schedules.schedule_of(schedules.Work("matmul", "fp16", *shape), tools.build)["layers"]
    assert [layer["bound_by"] for layer in layers if layer["place"] == "npu"] == [bound]


@pytest.mark.parametrize("kind", ["f16", "i8", "i4g32"])
@pytest.mark.parametrize("name", ["ffn", "llama", "mlp-mnist", "swiglu", "vit-mnist"])
def test_arenas_are_within_a_tenth_of_the_live_bytes(tools, shared, name, kind):
    smaller = ["-DM=64", "-DD=512", "-DF=1536"] if name == "swiglu" else []
    for schedule in report(tools, shared / "programs" / f"{name}.ork", f"-DW={kind}", *smaller)["schedules"]:
        for arena in schedule["arenas"]:
            assert arena["peak_live_bytes"] <= arena["bytes"] <= 1.1 * arena["peak_live_bytes"]


def test_the_search_beats_the_plain_tiling(tools):
    source = tools.root / "examples" / "swiglu.ork"
    searched, plain = (report(tools, source, "-DM=256", "-DD=1024", "-DF=1024", "--verify", *flags)
                       for flags in ([], ["-O0"]))
    assert searched["schedules"][0]["totals"]["modelled_us"] < 0.8 * plain["schedules"][0]["totals"]["modelled_us"]
    assert all(facts["verify"]["outputs"][0]["relative_l2_error"] < 0.002 for facts in (searched, plain))


def test_products_that_share_an_input_share_a_submit(tools, shared):
    for schedule in report(tools, shared / "programs" / "llama.ork", "-DW=i8")["schedules"]:
        assert schedule["totals"]["submits"] == 4 * 5 + 1


@pytest.mark.parametrize("cores", [1, 3])
def test_a_long_chain_in_one_submit_reuses_its_scratch(tools, cores):
    source = tools.write("input x : f16[384, 64]\nfor i in 0..12 {\n  weight w : f16[64, 64] = random(i)\n"
                         "  x = x + silu(linear(x, w)) * 0.125\n}\noutput y = x\n")
    facts = report(tools, source, f"--cores={cores}", "--verify")
    schedule = facts["schedules"][0]
    assert schedule["totals"]["submits"] == 1 and schedule["layers"][-2]["cores"] == cores
    assert [arena["bytes"] for arena in schedule["arenas"] if arena["kind"] == "scratch"] == [4 * 384 * 64 * 2]
    assert facts["verify"]["outputs"][0]["relative_l2_error"] < 0.002


def test_time_that_dram_hides_is_not_spent_on_tasks(tools):
    facts = report(tools, tools.root / "examples" / "matmul.ork", "-DM=1", "-DK=960", "-DN=6144", "-DW=i4")
    assert facts["schedules"][0]["totals"]["tasks"] <= 6


# With so quick a host the sums of an integer product's slices are left to it, as those of a quantised one are.
QUICK_HOST = "format: 1\ncosts.host.clock_mhz: 100000\n"


def test_products_of_one_input_fetch_it_once(tools):
    w = [np.random.default_rng(seed).integers(-128, 128, (96, 2560), np.int8) for seed in range(3)]
    x = np.random.default_rng(3).integers(-128, 128, (128, 2560), np.int8)
    text = "".join(f'weight w{i} : i8[96, 2560] = "w{i}"\noutput y{i} = linear(x, w{i})\n' for i in range(3))
    source = with_weights(tools, "input x : i8[128, 2560]\n" + text, w0=w[0], w1=w[1], w2=w[2])
    target = tools.write(QUICK_HOST, "quick.yaml")
    totals = report(tools, source, "--cores=1", "--mode=stream", "--target", target)["schedules"][0]["totals"]
    assert totals["npu_bytes_read"] == x.size + 3 * w[0].size
    for got, weights in zip(tools.infer("model.bin", {"x": x}, ["y0", "y1", "y2"]), w):
        assert np.array_equal(got, x.astype(np.float64) @ weights.T)


@pytest.mark.parametrize("kind, channels, split", [("i8", 1024, "N"), ("i8", 6144, "K"), ("f16", 512, "N")])
def test_on_rocket_a_core_reads_the_same_weights_in_every_bucket(tools, kind, channels, split):
    source = tools.write(f"dim M <= 768\ninput x : f16[M, {channels}]\n"
                         f"weight w : {kind}[544, {channels}] = random(1)\noutput y = linear(x, w)\n")
    plans = tools.run("orkc", source, "--driver=rocket", "--dump-after=layout").stdout
    assert plans.count(f"{split} split over 3 cores from core 0") == plans.count("schedule ") > 4


@pytest.mark.parametrize("kind, reach", [("i8", 128), ("i4", 8)])
@pytest.mark.parametrize("parts", ["", "memory: {weight_arena_bytes: 1048576}\n"], ids=["whole", "in parts"])
def test_cores_share_row_tiles_and_slices_that_do_not_divide_among_them(tools, kind, reach, parts):
    target = tools.write(QUICK_HOST + parts, "quick.yaml")
    rows, channels = (128, 4096) if kind == "i8" else (256, 1760)
    w = np.random.default_rng(1).integers(-reach, reach, (2200, channels), np.int8)
    x = np.random.default_rng(2).integers(-reach, reach, (rows, channels), np.int8)
    source = with_weights(tools, f'input x : {kind}[{rows}, {channels}]\nweight w : {kind}[2200, {channels}] = "w"\n'
                                 "output y = linear(x, w)\n", w=w)
    assert report(tools, source, "--target", target)["schedules"][0]["layers"][1]["split"] == "MKN"
    assert np.array_equal(tools.infer("model.bin", {"x": x}, ["y"])[0], x.astype(np.float64) @ w.T)


def test_a_gated_block_that_is_split_along_all_axes_keeps_to_its_cores(tools):
    """Two tiles of rows do not divide among three cores, yet each core gates only what it has computed itself."""
    source = tools.write("input x : f16[128, 1024]\nweight a : f16[1536, 1024] = random(1)\n"
                         "weight b : f16[1536, 1024] = random(2)\noutput y = silu(linear(x, a)) * linear(x, b)\n")
    short = tools.write("format: 1\nlimits: {max_rows: 64}\n", "short.yaml")
    facts = report(tools, source, "--verify", "--target", short, "--mode=stream")
    schedule = facts["schedules"][0]
    assert {layer.get("split") for layer in schedule["layers"]} == {None, "MKN"} and schedule["totals"]["submits"] == 1
    assert facts["verify"]["outputs"][0]["arithmetic_error"] < 0.003
