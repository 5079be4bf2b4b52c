"""orkc --verify: what it runs, what it passes and what it fails."""

import numpy as np
import pytest
from compiled import normal, report, with_weights

CANCELS = "((x + 4096) - 4096)"


def verified(tools, text, *flags):
    return report(tools, tools.write(text), "--verify", *flags)["verify"]


def refusal(tools, text, *flags):
    message = tools.run("orkc", tools.write(text), "--verify", "-o", "model.bin", *flags, status=1).stderr
    assert not (tools.folder / "model.bin").exists()
    return message


def test_it_names_the_first_overflow(tools):
    source = tools.write("input x : f16[4, 8]\nfine = x * 100\nbig = fine * fine * 100\noutput y = big * 2\n")
    message = tools.run("orkc", source, "--verify", "-o", "model.bin", status=1).stderr
    assert "model.ork:3:" in message and "first value that overflows f16" in message
    assert not (tools.folder / "model.bin").exists()


def test_it_checks_a_bound(tools):
    source = tools.write("input x : f16[4, 8]\noutput y = silu(bound(x, 2))\n")
    np.save(tools.folder / "x.npy", np.full((4, 8), 2.0))
    tools.run("orkc", source, "--verify", "--input", "x=x.npy")
    np.save(tools.folder / "x.npy", np.full((4, 8), -3.0))
    message = tools.run("orkc", source, "--verify", "--input", "x=x.npy", status=1).stderr
    assert "bound of 2 does not hold" in message and "reaches 3" in message


def test_it_fails_when_fp16_loses_the_result(tools):
    source = tools.write("input x : f16[4, 8]\noutput y = x + 30000 - 30000\n")
    assert "relative L2 error" in tools.run("orkc", source, "--verify", status=1).stderr


def test_it_with_the_report_shows_where_quantisation_hurts(tools):
    source = with_weights(tools, 'input x : f16[8, 64]\nweight a : f16[64, 64] = "fine"\n'
                                 'weight b : i4[64, 64] = "coarse"\nh = linear(x, a)\noutput y = linear(h, b)\n',
                          fine=normal(1, 64, 64), coarse=normal(2, 64, 64))
    first, second = report(tools, source, "--verify")["verify"]["layers"]
    assert (first["name"], second["name"]) == ("h = linear (fine)", "y = linear (coarse)")
    assert first["relative_l2_error"] < 0.001 and 0.03 < second["relative_l2_error"] < 0.2
    assert "layer h = linear (fine), line 5: max error" in tools.run("orkc", source, "--verify", "--report").stdout


def test_a_table_is_no_excuse_on_inputs_that_are_too_small_for_it(tools):
    np.save(tools.folder / "x.npy", normal(1, 64, 256, scale=0.001))
    text = "input x : f16[64, 256]\nweight w : f16[256, 256] = random(1)\noutput y = tanh(linear({}, w))"
    assert "-O0 computes it" in refusal(tools, text.format("x"), "--input=x=x.npy")
    verified(tools, text.format("x"), "--input=x=x.npy", "-O0")
    verified(tools, text.format("bound(x, 0.01)"), "--input=x=x.npy")


@pytest.mark.parametrize("value", [
    "tanh(linear(x * 0.001, w))", "tanh(linear(x / 1000, w))", "silu(linear(tanh(x * 0.003), w))",
    "linear(gelu(linear(tanh(x * 0.05), w)), w)", "silu(linear(sigmoid(rmsnorm(x, g) - 6), w))",
    "silu(bound(linear(x * 0.003, w), 4))"])
def test_values_that_the_program_makes_small_get_no_coarse_table(tools, value):
    y, = verified(tools, "input x : f16[128, 64]\nweight g : f32[64] = random(1)\nweight w : f16[64, 64] = random(2)\n"
                         f"output y = {value}\n")["outputs"]
    assert y["arithmetic_error"] < 0.01


def test_infinities_on_both_sides_are_not_compared(tools):
    text = "input x : f16[8, 64]\noutput y = {}\n"
    assert "nothing was compared for output 'y'" in refusal(tools, text.format("exp(x * x + 100)"))
    some = tools.write(text.format("exp(min(relu(x) * 60000, 1) * 100)"))
    assert "and output 'y' holds NaN or infinities" in tools.run("orkc", some, "--verify").stderr


@pytest.mark.parametrize("scale, low, high", [("0.1 / 127", 0.85, 0.95), ("4.5 / 127", 0.008, 0.015)])
def test_the_loss_includes_that_of_a_fixed_scale(tools, scale, low, high):
    text = (f"input x : f16[64, 256]\nweight w : i8[256, 256] = random(3)\nq = quantize(x, {scale})\n"
            "output y = linear(q, w)\n")
    y, = verified(tools, text)["outputs"]
    assert low < y["quantisation_loss"] < high and y["worst_layer"]["name"] == "q = quantize"
    assert ("a scale near" in tools.run("orkc", "model.ork", "--verify").stderr) == (low > 0.05)


def test_it_counts_the_values_that_it_cannot_compare(tools):
    source = tools.write("input x : f32[1, 64]\nweight w : f16[16, 64] = random(1)\n"
                         "output y = linear(cast(x * 1e9, f16), w)\n")
    assert "leaving out 16 that are NaN or infinite" in tools.run("orkc", source, "--verify", status=1).stdout


@pytest.mark.parametrize("spoilt", [
    CANCELS, f"{CANCELS} * 0.0005", f"tanh({CANCELS} * 0.0005)", "(x + 256) - 256", f"linear({CANCELS}, w)",
    f"linear(silu(linear({CANCELS}, w)), w, act = i4)", f"linear(quantize({CANCELS}, 0.02), w)",
    f"cast({CANCELS}, i32)", f"tanh(linear({CANCELS} * 0.0005, cast(v, f16)))",
    "(linear(x, w) + 4096) - 4096"])
def test_no_table_and_no_quantised_value_excuses_an_error(tools, spoilt):
    message = refusal(tools, "input x : f16[64, 256]\nweight w : i4[256, 256] = random(1)\n"
                             f"weight v : f16[64, 256] = random(2)\noutput y = {spoilt}\n"
                             "output curved = tanh(linear(x, v))\noutput coarse = linear(x, w)\n")
    assert "output 'y' has a relative L2 error" in message and message.count("error: ") == 1


@pytest.mark.parametrize("weight, layer", [
    ("i8", "linear(h, w)"), ("i4", "linear(h, w)"), ("i4", "linear(h, w, act = i4)"), ("i8g32", "h @ w"),
    ("i4g64", "linear(h, w)"), ("i8", "linear(quantize(silu(linear(quantize(h, 0.03), w)), 0.02), w)"),
    ("f16", "linear(cast(cast(h * 3, i8), f16), w)")])
def test_a_deep_quantised_model_keeps_a_small_arithmetic_error(tools, weight, layer):
    """Two runs that each rounded for themselves would end up as far apart as either is from the floats."""
    y, = verified(tools, f"dim M <= 20\ninput x : f16[M, 160]\nh = x\nfor i in 0..16 {{\n"
                         f"  weight w : {weight}[160, 160] = random(i)\n  h = h + tanh({layer}) / 2\n}}\n"
                         "output y = h\n")["outputs"]
    assert y["passed"] and y["arithmetic_error"] < 0.005 and y["arithmetic_error"] < y["relative_l2_error"] / 3


def test_the_loss_to_quantisation_names_the_worst_layer(tools):
    spiky = normal(3, 64, 64, scale=0.125, dtype=np.float32)
    spiky[:, 5] = 100
    text = ('input x : f16[8, 64]\nweight a : i8[64, 64] = "first"\nweight b : i8[64, 64] = "spiky"\n'
            'weight keep : f16[64] = "keep"\nh = linear(x, a)\noutput mild = h\n'
            "output y = linear(linear(h * keep, b), a)\n")
    source = with_weights(tools, text, first=normal(1, 64, 64, scale=0.125), spiky=spiky, keep=np.arange(64.0) != 5)
    mild, y = report(tools, source, "--verify", "--no-precondition")["verify"]["outputs"]
    assert mild["quantisation_loss"] < 0.02 and "first" in mild["worst_layer"]["name"]
    assert y["quantisation_loss"] > 0.5 > 0.002 > y["arithmetic_error"] and y["worst_layer"]["name"] == "linear (spiky)"
    message = tools.run("orkc", source, "--verify", "--no-precondition").stderr
    assert message.count("warning:") == 1 and "output 'y'" in message and "worst layer is 'linear (spiky)'" in message


def test_comparing_nothing_is_a_failure(tools):
    message = refusal(tools, "input x : f16[64, 64]\noutput fine = x * 2\noutput y = sqrt(x - 100)\n")
    assert "nothing was compared for output 'y'" in message
    y, = verified(tools, "input x : f16[64, 64]\noutput y = sqrt(x)\n")["outputs"]
    assert 1500 < y["compared"] < 2600


def test_an_overflow_fails_only_the_outputs_that_it_spoils(tools):
    text = ("input x : f16[16, 16]\ninput keep : f16[16, 16]\nmask = (min(max(keep * 1000, 0), 1) - 1) * 1e9\n"
            "output y = softmax(x + mask)\n")
    assert "warning: 'mask' overflows f16" in tools.run("orkc", tools.write(text), "--verify").stderr
    message = refusal(tools, text + "big = x * 1e6\noutput z = big / 1e6\n")
    assert "'big' is the first value that overflows" in message and "'mask'" not in message


@pytest.mark.parametrize("ids", ["ids", "reshape(ids, [2, 4])", "slice(concat(ids, ids, axis = 0), 0, start = 3)"])
def test_seeded_ids_stay_within_a_small_table(tools, ids):
    verified(tools, "input ids : i32[8]\nweight small : f16[2, 64] = random(1)\nweight large : f16[9, 64] = random(1)\n"
                    f"output y = embed(small, {ids})\noutput z = embed(large, ids)\n")


@pytest.mark.parametrize("ids", ["ids", "transpose(ids)", "slice(concat(ids, ids, axis = 0), 0, start = 3)"])
def test_ork_run_seeds_ids_within_their_table(tools, ids):
    source = tools.write(f"input ids : i32[4, 8]\nweight t : f16[2, 64] = random(1)\noutput y = embed(t, {ids})\n")
    y, = tools.infer(tools.compile(source), {}, ["y"])
    assert len(np.unique(y.reshape(-1, 64), axis=0)) == 2


def test_seeded_ids_span_a_large_table(tools):
    table = np.zeros((1000, 32), np.float32)
    table[500:] = 4096
    source = with_weights(tools, 'input ids : i32[64]\ninput x : f16[64, 32]\nweight t : f16[1000, 32] = "t"\n'
                                 "output y = (x + embed(t, ids)) - embed(t, ids)\n", t=table)
    assert "relative L2 error" in tools.run("orkc", source, "--verify", status=1).stderr


def test_every_schedule_is_run(tools):
    text = "dim M <= 100\ninput x : f16[M, 64]\n"
    runs = verified(tools, text + "output y = x * 2\n")["runs"]
    assert [run["dims"]["M"] for run in runs] == [100, 63, 31, 15, 3, 1]
    np.save(tools.folder / "x.npy", normal(1, 3, 64))
    runs = verified(tools, text + "output y = x * 2\n", "--input=x=x.npy")["runs"]
    assert [run["dims"]["M"] for run in runs] == [3, 99, 63, 31, 15, 1]
    (tools.folder / "model.bin").unlink()
    message = refusal(tools, text + "m = sum(x * 0 + 1, axis = 0)\nc = 4096 / m / m / m\noutput y = (x + c) - c\n")
    assert "at M = 1," in message


def test_a_decode_follows_a_prefill(tools):
    model = tools.root / "tests/fixtures/models/qwen3.gguf"
    runs = report(tools, model, "--verify", "-DCHUNK=16", "-DCONTEXT=64")["verify"]["runs"]
    assert [(run["dims"]["T"], run["position"]) for run in runs] == [(16, 0), (3, 16), (1, 19)]
    runs = report(tools, model, "--verify", "-DCHUNK=16", "-DCONTEXT=16")["verify"]["runs"]
    assert [(run["dims"]["T"], run["position"]) for run in runs] == [(16, 0), (3, 13), (1, 15)]


def test_a_fault_that_needs_a_filled_state_is_found(tools):
    assert "relative L2 error" in refusal(tools, "input x : f16[4, 64]\nstate s : f16[4, 64]\n"
                                                 "output y = (x + s) - s\nstore(s, x * 0 + 4096, 0)\n")


def test_each_version_of_an_attention_is_run(tools):
    source = tools.write("dim T <= 128\ninput x : f16[T, 1024]\ninput pos : i32[1]\nstate k : f16[1024, 256]\n"
                         "all = store(k, slice(x, 1, end = 256), pos)\n"
                         "output y = attention(x, all, all, head = 128, causal = pos)\n")
    facts = report(tools, source, "--verify")
    versions = {tuple(layer["positions"]) for layer in facts["schedules"][-1]["layers"] if "positions" in layer}
    tried = [run["position"] for run in facts["verify"]["runs"] if run["dims"]["T"] > 64]
    assert len(versions) > 2 and all(any(low <= position <= high for position in tried) for low, high in versions)


def test_a_later_run_that_breaks_a_promise_is_left_out_with_a_warning(tools):
    np.save(tools.folder / "x.npy", np.ones((2, 8)))
    source = tools.write("dim M <= 16\ninput x : f16[M, 8]\noutput y = bound(sum(x, axis = 0), 4)\n")
    done = tools.run("orkc", source, "--verify", "--input=x=x.npy")
    assert "the run at M = 15 is left out" in done.stderr and "in 2 runs" in done.stdout


@pytest.mark.parametrize("case, status", [
    ("verify-small-output", 1), ("verify-unrelated-quantised", 1), ("verify-all-nan", 1), ("verify-mask", 0),
    ("verify-ids", 0), ("small-gate", 0)])
def test_reported_cases(tools, shared, case, status):
    tools.run("orkc", shared / "cases/faults" / f"{case}.ork", "--verify", status=status)
