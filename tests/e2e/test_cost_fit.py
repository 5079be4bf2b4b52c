"""The cost model's published constants and errors are the ones that its scripts give."""

import re
import sys
from pathlib import Path

import pytest
import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks"))
import board_timings  # noqa: E402
import fit_cost  # noqa: E402
import fit_rk3576  # noqa: E402
import layer_timings  # noqa: E402
import peers  # noqa: E402
import plans  # noqa: E402
import rk3576_timings  # noqa: E402


@pytest.fixture
def halves(shared):
    return fit_cost.split(board_timings.load(shared))


def test_half_is_held_out_and_shares_no_weights_with_the_rest(halves):
    fitted, held_out = halves
    assert len(held_out) >= len(fitted) >= 20
    assert not {timing.family for timing in fitted} & {timing.family for timing in held_out}


def test_target_holds_the_constants_that_the_fitted_half_gives(tools, halves):
    costs = yaml.safe_load((tools.root / "npu/rk3588/rk3588.yaml").read_text())["costs"]
    costs |= {f"host.{name}": value for name, value in costs["host"].items()} | {"operation_ns": plans.OPERATION_NS}
    constants = fit_cost.fit(halves[0], tools.build)
    assert constants == pytest.approx({name: costs[name] for name in constants}, rel=0.01)


def test_manual_gives_the_errors_of_the_built_in_target(tools, halves):
    manual = (tools.root / "docs/cost-model.md").read_text()
    for name, timings in zip(("Fitted", "Held out"), halves):
        assert fit_cost.summary(name, fit_cost.ratios(timings, tools.build)) in manual


def test_rk3576_holds_the_constants_that_its_timings_give(tools, shared):
    costs = yaml.safe_load((tools.root / "npu/rk3576/rk3576.yaml").read_text())["costs"]
    costs |= {f"{driver}.{name}": value for driver in ("rknpu", "rocket") for name, value in costs[driver].items()}
    constants = fit_rk3576.fit(rk3576_timings.fitted(shared), tools.build)
    assert constants == pytest.approx({name: costs[name] for name in constants}, rel=0.02)


def test_manual_gives_the_errors_of_the_rk3576(tools, shared):
    manual = (tools.root / "docs/cost-model.md").read_text()
    for table in fit_rk3576.tables(shared, tools.build):
        assert table in manual


def test_the_open_engines_blocks_are_met_within_a_quarter(tools, halves):
    manual = (tools.root / "docs/cost-model.md").read_text()
    blocks = list(board_timings.whole_blocks())
    assert not {timing.source for timing in blocks} & {timing.source for timing in halves[0]}
    for timing, ratio in zip(blocks, fit_cost.ratios(blocks, tools.build)):
        assert ratio == pytest.approx(1, abs=0.25), timing.setup
        assert fit_cost.block_row(timing, ratio) in manual


def test_manual_gives_the_median_error_on_single_layers(tools, shared):
    """A change of schedule may move a layer a little before the table is printed again."""
    def median(text):
        return int(re.search(r"^\| All \| 23 \| (\d+)% ", text, re.MULTILINE)[1])

    manual = (tools.root / "docs/cost-model.md").read_text()
    assert median(layer_timings.tables(shared, tools.build)) == pytest.approx(median(manual), abs=3)


def test_three_cores_that_stream_weights_are_met_within_a_tenth(tools, halves):
    held_out = [timing for timing in halves[1] if timing.setup == "3 cores, a token"
                or timing.setup == "3 cores, call" and getattr(timing.work, "m", 5) <= 4]
    assert len(held_out) >= 8
    assert fit_cost.ratios(held_out, tools.build) == pytest.approx([1] * len(held_out), abs=0.1)


@pytest.mark.parametrize("price, work, submits, megabytes", [
    (peers.swiglu, ("fp16", 512, 2048, 6144), 253, 369.3),
    (peers.matmul, ("fp16", 512, 2048, 6144), 12, 100.7),
    (peers.matmul, ("int8", 128, 2048, 2048), 3, 10.7),
    (peers.matmul, ("int8", 1, 2048, 2048), 3, 4.4),
])
def test_recorded_plans_keep_their_totals(tools, shared, price, work, submits, megabytes):
    peer = price(*work, tools.build, shared)["rocket-userspace"]
    assert (peer.submits, round(peer.npu_bytes / 1e6, 1)) == (submits, megabytes)


def test_tilings_by_rule_move_the_bytes_worked_out_by_hand(tools, tmp_path):
    prices = peers.matmul("int8", 512, 2048, 6144, tools.build, tmp_path)
    # Each core reads all the rows; four tiles of 128 rows each read all the weights; int32 is written once.
    moved = 3 * 512 * 2048 + 4 * 2048 * 6144 + 4 * 512 * 6144
    assert {name: each.npu_bytes for name, each in prices.items()} == {"rknpu2_matmul_open": moved, "ork-driver": moved}
    assert prices["ork-driver"].roofline_us == pytest.approx(30 + moved / 26e3, abs=0.01)


def test_every_recorded_trace_has_a_price(tools, shared):
    folders = sorted(path.parent for path in (shared / "traces").glob("*/trace.yaml"))
    listing = tools.run("../benchmarks/price_trace", *folders).stdout
    assert all(f"{folder} job 0: " in listing for folder in folders)
    assert f"mtx-f16-f32-m384-k384-n4096 job 0: 1 tasks, {384 * 384 * 4096} MACs" in listing
    assert "inf us" not in listing and "nan us" not in listing
