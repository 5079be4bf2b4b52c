"""The report's summary, its folded detail, and the plot."""

import pytest
from compiled import report
from random_llama import FEED, VOCABULARY, WIDTH, write_llama

LAYERS = 3
SIZES = ["-DCHUNK=64", "-DCONTEXT=600"]


@pytest.fixture
def llama(tools):
    return write_llama(tools.folder / "llama", LAYERS)


def elapsed(facts, rows):
    return next(each["totals"]["modelled_us"] for each in facts["schedules"] if each["dims"]["T"] == rows)


def test_a_prompt_takes_the_time_of_its_runs(tools, llama):
    at = {position: report(tools, llama, *SIZES, f"--position={position}") for position in (0, 64, 128, 138)}
    prompts, decodes = at[138]["summary"]["prefill"], at[138]["summary"]["decode"]
    assert [(each["tokens"], each["runs"]) for each in prompts] == [(128, 2), (138, 3), (512, 8), (600, 10)]
    assert [each["position"] for each in decodes] == [128, 138, 512, 599]

    # The last 10 tokens take the bucket of 16.
    whole = elapsed(at[0], 64) + elapsed(at[64], 64) + elapsed(at[128], 16)
    assert prompts[1]["modelled_us"] == pytest.approx(whole, rel=1e-4)
    assert prompts[1]["tokens_per_second"] == pytest.approx(138e6 / whole, rel=1e-4)
    assert decodes[1]["tokens_per_second"] == pytest.approx(1e6 / elapsed(at[138], 1), rel=1e-4)
    assert all(0 < each["npu_busy_share"] < 1 for each in prompts + decodes)


def test_decode_is_held_against_its_weights_and_its_cache(tools, llama):
    decode = report(tools, llama, *SIZES)["summary"]["decode"][0]
    assert decode["weight_bytes"] == 2 * WIDTH * (LAYERS * (4 * WIDTH + 3 * FEED) + VOCABULARY)
    assert decode["cache_bytes"] == 2 * WIDTH * LAYERS * 2 * (decode["position"] + 1)
    needed = decode["weight_bytes"] + decode["cache_bytes"]
    assert decode["read_ratio"] == pytest.approx(decode["bytes_read"] / needed, rel=1e-4)
    assert 1 < decode["read_ratio"] < 1.5
