"""A large W8A8 product of many rows leaves int16 sums. They never saturate, and add little to its error."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from compiled import forms, normal, relative_error, report, with_weights
from test_quantised import quantised_rows
from vnpu import DRIVERS, vnpu_env
from weight_files import save_tensors

CONFIG = Path(__file__).resolve().parents[1] / "fixtures" / "checkpoints" / "int8-channel" / "config.json"
FILTERS, CHANNELS, ROWS = 421, 2500, 40
PRODUCT = (f'dim M <= {ROWS}\ninput x : f32[M, {CHANNELS}]\nweight w : i8[{FILTERS}, {CHANNELS}] = "m.weight"\n'
           "output y = linear(x, w)\n")


def short_forms(facts):
    return {form for form in forms(facts) if form.startswith("matmul.i8-i16.")}


def compile_levels(tools, levels, scales, *flags):
    """A checkpoint's levels are kept as they are, so the test knows the very integers that the NPU gets."""
    shutil.copy(CONFIG, tools.folder)
    save_tensors(tools.folder / "model.safetensors", {"m.weight": levels, "m.weight_scale": scales})
    return report(tools, tools.write('weights "config.json"\n' + PRODUCT), *flags)


@pytest.mark.parametrize("flags", [[], ["--mode=batch"], ["--target=parts.yaml"]])
def test_the_worst_rows_do_not_saturate(tools, flags):
    tools.write("format: 1\nmemory: {weight_arena_bytes: 524288}\n", "parts.yaml")
    random = np.random.default_rng(1)
    levels = random.integers(-128, 128, (FILTERS, CHANNELS), np.int8)
    levels[0], levels[1], levels[2] = -128, 127, 0
    levels[3, :-100] = 0
    levels[4, 2:] = 0
    scales = random.uniform(0.5, 2, (FILTERS, 1)).astype(np.float32)
    facts = compile_levels(tools, levels, scales, *flags)
    listed = {name.split()[1] for name in tools.run("ork-selftest", "--list").stdout.splitlines()}
    assert short_forms(facts) and short_forms(facts) <= listed

    # Row i gives filter i its largest sum, and the next half of the rows its least.
    x = 127.0 * np.where(levels[:ROWS // 2] < 0, -1, 1)
    x = np.concatenate([x, -x])
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    sums = x @ levels.T.astype(np.float64)
    # Each slice is within half a step, and the slices' steps add up to little over the whole filter's.
    slices = facts["schedules"][-1]["layers"][1]["slices"]
    largest_step = 1.04 * 128 * np.abs(levels.astype(np.int64)).sum(1) / 32767
    assert slices > 1 and (np.abs(y / scales.T - sums) <= slices / 2 * largest_step + 1e-6 * np.abs(sums)).all()
    assert (y[:, 2] == 0).all()
    np.testing.assert_allclose(y[:, 4], sums[:, 4] * scales[4], rtol=1e-6)


def test_they_add_little_to_the_rounding_of_rows_and_nothing_to_few_rows(tools):
    levels = np.clip(np.rint(normal(1, FILTERS, CHANNELS, scale=34, dtype=np.float32)), -127, 127).astype(np.int8)
    compile_levels(tools, levels, np.ones((FILTERS, 1), np.float32))
    x = normal(2, ROWS, CHANNELS, dtype=np.float32)
    rounded = quantised_rows(x, 127) @ levels.T
    noise = relative_error(rounded, x.astype(np.float64) @ levels.T)
    assert (relative_error(tools.infer("model.bin", {"x": x}, ["y"])[0], rounded) / noise) ** 2 < 0.02
    assert relative_error(tools.infer("model.bin", {"x": x[:16]}, ["y"])[0], rounded[:16]) < 1e-6


@pytest.mark.parametrize("flag", ["--no-precondition", "--forms=recorded", "-O0"])
def test_these_flags_keep_sums_exact(tools, flag):
    source = with_weights(tools, PRODUCT, **{"m.weight": normal(1, FILTERS, CHANNELS)})
    assert not short_forms(report(tools, source, flag))


def test_the_result_does_not_depend_on_the_schedule(tools):
    source = with_weights(tools, PRODUCT, **{"m.weight": normal(1, FILTERS, CHANNELS)})
    x = normal(2, ROWS, CHANNELS, dtype=np.float32)
    first, *others = [tools.infer(tools.compile(source, flag), {"x": x}, ["y"])[0]
                      for flag in ("--cores=3", "--cores=1", "--driver=rocket", "--pipeline=on")]
    assert all(np.array_equal(first, other) for other in others)


def test_verify_follows_them_into_the_next_rounding(tools):
    """If its second blob had exact sums, the rows of 4 bits would round differently there."""
    source = tools.write("input x : f32[33, 1024]\nweight a : i8[1024, 1024] = random(1)\n"
                         "weight b : i4[64, 1024] = random(2)\noutput y = linear(relu(linear(x, a)), b, act = i4)\n")
    facts = report(tools, source, "--verify")
    assert short_forms(facts) and facts["verify"]["outputs"][0]["arithmetic_error"] < 0.002


@pytest.mark.parametrize("driver", DRIVERS)
def test_both_drivers_give_the_simulators_result(tools, driver):
    source = with_weights(tools, PRODUCT, **{"m.weight": normal(1, FILTERS, CHANNELS)})
    blob, inputs = tools.compile(source, "--driver", driver), {"x": normal(2, ROWS, CHANNELS, dtype=np.float32)}
    y, = tools.infer(blob, inputs, ["y"], device=driver, env=vnpu_env(tools, driver))
    assert np.array_equal(y, tools.infer(blob, inputs, ["y"])[0])
