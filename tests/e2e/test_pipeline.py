"""Schedules whose rows are cut into pieces, against the same programs compiled whole."""

import re

import numpy as np
import pytest
from compiled import normal, relative_error, report
from random_llama import write_llama

WEIGHT = "weight w : f16[64, 64] = random(1)\n"
ROWS = "dim T <= 128\ninput x : f16[T, 64]\n" + WEIGHT + "h = linear(x, w)\n"
CACHE = "input pos : i32[1]\nstate cache : f16[192, 64]{}\n"

# Each has something that a piece must not do by itself, or must do at another position.
PROGRAMS = {
    "a sum over rows": ROWS + "output y = linear(h - mean(h, axis = 0), w)\n",
    "the last rows": ROWS + "output y = linear(tail(h, axis = 0, count = 12), w)\n",
    "a whole text": ROWS + "output y = attention(h, h, x, head = 32)\n",
    "a whole text in order": ROWS + "output y = attention(h, h, x, head = 32, causal = 0)\n",
    "a window on both sides": ROWS + "output y = attention(h, h, x, head = 32, window = 5)\n",
    "a mask for each query": ROWS + "output y = attention(h, h, x, head = 32, mask = x @ transpose(x) / 8)\n",
    "heads as rows": ROWS + "output y = reshape(softmax(reshape(h, [2 * T, 32])), [T, 64])\n",
    "turned rows": ROWS + "input pos : i32[1]\noutput y = rope(h, pos, head = 32)\n",
    "a cache": ROWS + CACHE.format("") + "k = store(cache, h, pos)\n"
                                         "output y = attention(x, k, k, head = 32, causal = pos)\n",
    "a cache that is seen whole": ROWS + CACHE.format("") + "k = store(cache, h, pos)\n"
                                                            "output y = attention(x, k, k, head = 32)\n",
    "a ring": ROWS + CACHE.format(" = ring(135)") +
    "k = store(cache, h, pos)\noutput y = attention(x, k, k, head = 32, causal = pos, window = 8)\n",
    "contents before a store": ROWS + CACHE.format("") + "output y = h + attention(x, cache, cache, head = 32)\n"
                                                         "store(cache, h, pos)\n",
    "two stores": ROWS + CACHE.format("") + "store(cache, x, pos)\noutput y = store(cache, h, 7)\n",
}


def cut_buckets(tools, source, *flags):
    dump = tools.run("orkc", source, "--dump-after=cut", *flags).stdout
    return [int(limit) for limit, text in re.findall(r"^schedule T<=(\d+)\n(.*)", dump, re.M) if "not cut" not in text]


@pytest.mark.parametrize("name", PROGRAMS)
def test_pieces_give_what_the_whole_does(tools, name):
    source = tools.write(PROGRAMS[name])
    assert cut_buckets(tools, source, "--pipeline=on") == [128, 96, 64, 32, 16, 4]
    pieces, whole = tools.compile(source, "--pipeline=on"), tools.compile(source, "-O0", blob="whole.bin")
    # The buckets up to 64 have two pieces, and the last two have three and four.
    for rows in [2, 5, 33, 65, 96, 97, 128]:
        inputs = {"x": normal(rows, rows, 64)}
        if "input pos" in PROGRAMS[name]:
            inputs["pos"] = np.array([0 if name == "a ring" else 20])
        (got,), (wanted,) = tools.infer(pieces, inputs, ["y"]), tools.infer(whole, inputs, ["y"])
        assert got.shape == wanted.shape and relative_error(got, wanted) < 0.002, rows


def test_a_batch_is_cut_between_its_texts(tools):
    source = tools.write("dim B <= 4\ninput x : f16[B, 20, 64]\ninput pos : i32[1]\ninput m : f16[B, 1, 1, 20]\n"
                         + WEIGHT + "h = rope(linear(x, w), pos, head = 32)\n"
                         "output y = linear(attention(h, h, x, head = 32, mask = m), w)\n")
    assert "(B - 1)" in tools.run("orkc", source, "--pipeline=on", "--dump-after=cut", "--verify").stdout


@pytest.mark.parametrize("rows", [3, 100, 130])
def test_a_fixed_number_of_rows_is_cut_too(tools, rows):
    source = tools.write(PROGRAMS["a whole text in order"].replace("dim T <= 128", f"const T = {rows}"))
    schedule, = report(tools, source, "--pipeline=on", "--verify")["schedules"]
    assert schedule["pieces"] == (4 if rows == 100 else 2)


def test_a_bad_position_is_refused_with_the_whole_runs_rows(tools):
    blob = tools.compile(tools.write(PROGRAMS["a cache"]), "--pipeline=on")
    with pytest.raises(AssertionError, match="position 160, with 40 rows from there, is outside a state of 192 rows"):
        tools.infer(blob, {"x": normal(1, 40, 64), "pos": np.array([160])}, ["y"])


def test_a_program_with_no_dim_to_spare_stays_whole(tools):
    source = tools.write("dim T <= 4\ndim A <= 1\ndim B <= 1\ndim C <= 1\ninput x : f16[T, 64]\n" + WEIGHT +
                         "output y = linear(x, w)\n")
    assert "piece" not in tools.run("orkc", source, "--pipeline=on", "--dump-after=cut", "--verify").stdout


@pytest.mark.parametrize("kind", ["f16", "i8", "i4"])
def test_a_language_model_agrees_with_its_plain_build(tools, kind):
    model = write_llama(tools.folder / "llama", 2)
    flags = [f"-DW={kind}", "-DCHUNK=128", "-DCONTEXT=256", "-DLOGITS=128"]
    pieces = tools.compile(model, *flags, "--pipeline=on")
    plain = tools.compile(model, *flags, "-O0", blob="plain.bin")
    for rows in [33, 70, 128]:
        inputs = {"ids": np.arange(rows) * 7 % 320, "pos": np.array([100])}
        (got,), (wanted,) = tools.infer(pieces, inputs, ["logits"]), tools.infer(plain, inputs, ["logits"])
        # A last bit that differs can move a row's rounding to int8.
        assert relative_error(got, wanted) < (0.003 if kind == "f16" else 0.02)


LAYERS = """dim T <= 512
input x : f16[T, 1024]
h = x
for i in 0..4 {
  weight w : i8[1024, 1024] = random(i)
  h = h + linear(rmsnorm(h), w)
}
output y = h
"""


def test_the_cost_model_cuts_only_the_buckets_that_gain(tools):
    source = tools.write(LAYERS)
    cut = cut_buckets(tools, source)
    assert 512 in cut and min(cut) >= 64
    assert not cut_buckets(tools, source, "--pipeline=off") and not cut_buckets(tools, source, "-O0")
    chosen = {schedule["dims"]["T"]: schedule["totals"] for schedule in report(tools, source)["schedules"]}
    for whole in report(tools, source, "--pipeline=off")["schedules"]:
        totals = chosen[whole["dims"]["T"]]
        if whole["dims"]["T"] in cut:
            assert totals["modelled_us"] < whole["totals"]["modelled_us"]
            assert totals["modelled_us"] < 0.8 * (totals["modelled_npu_us"] + totals["modelled_host_us"])
