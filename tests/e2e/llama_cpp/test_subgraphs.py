"""Each shape of subgraph gives the CPU's results, in one run, and follows changes to its weights."""

import pytest
from compiled import relative_error
from llama_programs import DEVICES

CASES = ["REGLU", "SWIGLU", "GEGLU", "GEGLU_ERF", "RELU", "SILU", "GELU", "GELU_ERF", "halves", "swapped", "views",
         "tapped", "apart", "strided"]
# ggml's own GELU is a table of f16.
MOST_ERROR = {"i8": 0.04, "f16": 0.002}


@pytest.fixture
def compare(llama, client):
    def run(*arguments, device="sim", weights="f16", min_rows=1, messages=0):
        expected = llama.run(client("ggml_client"), *arguments, device="cpu")
        found = llama.run(client("ggml_client"), *arguments, device=device, WEIGHTS=weights, MIN_ROWS=min_rows)
        assert 0 < relative_error(found.floats, expected.floats) < MOST_ERROR[weights]
        assert len(found.messages) == messages
        return found.totals
    return run


@pytest.mark.parametrize("weights", MOST_ERROR)
@pytest.mark.parametrize("case", CASES)
def test_the_nodes_are_compiled_together(compare, case, weights):
    totals = compare(case, weights=weights)
    assert (totals["compiled"], totals["runs"]) == (2, 2)


@pytest.mark.parametrize("device", DEVICES)
def test_each_expert_is_compiled_and_gets_its_rows(compare, device):
    totals = compare("routed", device=device)
    # Of the 40 choices, a fifth are skipped.
    assert (totals["compiled"], totals["runs"], totals["macs"]) == (8, 8, 2 * 32 * 2 * 128 * 128)


def test_an_activation_that_is_not_compiled_is_left_to_the_cpu(compare):
    assert compare("GEGLU_QUICK")["runs"] == 4


def test_subgraphs_stay_apart_when_the_cpu_takes_the_one_between_them(compare):
    """Each expert gets 10 of the rows."""
    assert compare("parallel", min_rows=15)["runs"] == 4


def test_a_weight_is_resident_once(compare):
    assert compare("reused", messages=1)["compiled"] <= 3


def test_a_write_that_ggml_does_not_hear_of_is_seen_outside_a_buffer_of_weights(compare, llama):
    assert compare("GELU", "undeclared")["compiled"] == 2
    assert not llama.cache.exists()


@pytest.mark.parametrize("weights", MOST_ERROR)
def test_values_beyond_f16_are_no_trouble(compare, weights):
    assert compare("SWIGLU", "large", weights=weights)["runs"] == 2
