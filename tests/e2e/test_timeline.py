"""The modelled timeline of a whole run: whose time a sync is, and what overlapped work pays for sharing DRAM."""

import pytest
from compiled import report

PRODUCT = "input x : f16[64, 1024]\nweight w : f16[2048, 1024] = random(1)\noutput y = linear(x, w)\n"
BESIDE = PRODUCT + "input big : f32[2048, 1024]\noutput z = big + big\n"


def totals(tools, text, **costs):
    settings = "".join(f"costs.{name}: {value}\n" for name, value in costs.items())
    target = tools.write(f"format: 1\n{settings}", "costs.yaml")
    return report(tools, tools.write(text), "--target", target)["schedules"][0]["totals"]


def test_syncs_are_the_hosts_time(tools):
    quick, slow = (totals(tools, PRODUCT, sync_us=us) for us in (0, 100))
    assert slow["modelled_npu_us"] == pytest.approx(quick["modelled_npu_us"])
    assert slow["modelled_host_us"] == pytest.approx(quick["modelled_host_us"] + 200)
    assert slow["modelled_us"] == pytest.approx(slow["modelled_npu_us"] + slow["modelled_host_us"])
    assert slow["modelled_npu_busy_us"] == pytest.approx(slow["modelled_npu_us"] - 30)


def test_only_a_submit_with_work_beside_it_wakes_a_thread(tools):
    for text, wake_us in (PRODUCT, 0), (BESIDE, 7):
        run = totals(tools, text, **{"host.wake_us": 7})
        assert run["modelled_npu_us"] - run["modelled_npu_busy_us"] == pytest.approx(30 + wake_us, abs=0.01)


def test_overlapped_work_shares_dram(tools):
    alone, beside = (totals(tools, text) for text in (PRODUCT, BESIDE))
    assert beside["modelled_us"] < beside["modelled_npu_us"] + beside["modelled_host_us"]
    assert beside["modelled_npu_busy_us"] > 1.05 * alone["modelled_npu_busy_us"]
    assert beside["modelled_host_us"] > totals(tools, BESIDE, contention=0)["modelled_host_us"]


def test_a_target_file_of_the_first_release_still_loads(tools):
    facts = report(tools, tools.write(PRODUCT), "--target", tools.root / "tests/compat/target-1.yaml")
    assert facts["schedules"][0]["totals"]["modelled_us"] > totals(tools, PRODUCT)["modelled_us"]
