"""The options of rope, against the formulas of the models that use them."""

import numpy as np
import pytest
from compiled import normal, relative_error, with_weights

HEAD = 24
FACTORS = np.linspace(1, 9, 12, dtype=np.float32)


def plain(turned=HEAD, base=10000):
    return base ** (-np.arange(0, turned, 2) / turned)


def yarn(factor, original, turned=HEAD, base=10000, fast=32, slow=1, truncate=True):
    low, high = (turned * np.log(original / (turns * 2 * np.pi)) / (2 * np.log(base)) for turns in (fast, slow))
    if truncate:
        low, high = np.floor(low), np.ceil(high)
    low, high = max(low, 0), min(high, turned - 1)
    ramp = np.clip((np.arange(turned // 2) - low) / (high - low or 0.001), 0, 1)
    return plain(turned, base) * (1 - ramp) + plain(turned, base) / factor * ramp


def turn(x, position, frequencies, magnitude, adjacent):
    heads = x.astype(np.float64).reshape(len(x), -1, HEAD)
    pairs = np.arange(len(frequencies))
    first, second = (2 * pairs, 2 * pairs + 1) if adjacent else (pairs, pairs + len(pairs))
    angles = (position + np.arange(len(x)))[:, None, None] * frequencies
    turned = (heads[..., first] + 1j * heads[..., second]) * np.exp(1j * angles) * magnitude
    heads[..., first], heads[..., second] = turned.real, turned.imag
    return heads.reshape(x.shape)


CASES = {
    "rotary = 10": (plain(10), 1),
    "rotary = 24, factors = [], linear = 1, yarn = 1, original = 0, magnitude = 0": (plain(), 1),
    "linear = 8, base = 500": (plain(base=500) / 8, 1),
    "factors = f, magnitude = 1.19": (plain() / FACTORS, 1.19),
    "rotary = 6, factors = 2 * slice(f, 0, end = 3), magnitude = 2": (plain(6) / FACTORS[:3] / 2, 2),
    "yarn = 4, original = 512": (yarn(4, 512), 0.1 * np.log(4) + 1),
    "yarn = 4, original = 4, magnitude = 1": (yarn(4, 4), 1),
    "yarn = 0.5, original = 1e9, base = 50": (yarn(0.5, 1e9, base=50), 1),
    "yarn = 32, original = 300, rotary = 16, beta_fast = 8, beta_slow = 2, truncate = 0, mscale = 3":
        (yarn(32, 300, 16, fast=8, slow=2, truncate=False), 0.1 * np.log(32) + 1),
    "yarn = 40, original = 4096, mscale = 1, mscale_all_dim = 0.7":
        (yarn(40, 4096), (0.1 * np.log(40) + 1) / (0.07 * np.log(40) + 1)),
}


@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize("pairs", ["half", "adjacent"])
def test_each_option(tools, flags, pairs):
    outputs = "".join(f'output y{i} = rope(x, pos, head = {HEAD}, pairs = "{pairs}", {options})\n'
                      for i, options in enumerate(CASES))
    source = with_weights(tools, 'input x : f32[5, 72]\ninput pos : i32[1]\nweight f : f32[12] = "f"\n' + outputs,
                          f=FACTORS)
    x = normal(1, 5, 72, dtype=np.float32)
    got = tools.infer(tools.compile(source, "--verify", *flags), {"x": x, "pos": np.array([300])},
                      [f"y{i}" for i in range(len(CASES))])
    for y, (options, wanted) in zip(got, CASES.items()):
        assert relative_error(y, turn(x, 300, *wanted, pairs == "adjacent")) < 3e-5, options
