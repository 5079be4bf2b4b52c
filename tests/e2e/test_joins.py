"""In a pipelined schedule the NPU may add up a W4A8 product's slices and nibbles. That changes no result."""

import numpy as np
import pytest
from compiled import forms, normal, relative_error, report, with_weights
from test_quantised import quantised_rows, quantised_weights
from vnpu import DRIVERS, vnpu_env

SLOW_HOST = "format: 1\ncosts: {host: {rows_gbps: 0.2, panel_gbps: 0.15, cube_gbps: 0.1}}\n"
JOINING = ["--no-precondition", "--pipeline=on", "--target=slow.yaml"]


def join_forms(facts):
    return {form for form in forms(facts) if form.endswith("+join")}


def product_of(tools, w, rows):
    tools.write(SLOW_HOST, "slow.yaml")
    filters, channels = w.shape
    return with_weights(tools, f'dim M <= {rows}\ninput x : f32[M, {channels}]\n'
                               f'weight w : i4[{filters}, {channels}] = "w"\noutput y = linear(x, w)\n', w=w)


@pytest.mark.parametrize("filters, channels, rows", [(200, 4000, 150), (1100, 3900, 37), (192, 9728, 600)])
def test_joined_sums_are_exact(tools, filters, channels, rows):
    w, x = normal(1, filters, channels, dtype=np.float32), normal(2, rows, channels, dtype=np.float32)
    facts = report(tools, product_of(tools, w, rows), *JOINING)
    listed = {name.split()[1] for name in tools.run("ork-selftest", "--list").stdout.splitlines()}
    assert join_forms(facts) and join_forms(facts) <= listed
    wanted = quantised_rows(x, 127) @ quantised_weights(w, "i4").T
    for count in (rows, rows - 3, 9):
        y, = tools.infer("model.bin", {"x": x[:count]}, ["y"])
        assert max(relative_error(got, row) for got, row in zip(y, wanted)) < 1e-4


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_largest_sums_come_through_a_strict_kernel(tools, driver):
    """Every weight is -8, so there are nine slices, and these rows take their sums near the ends of int16."""
    x = np.ones((64, 4320), np.float32) * np.where(np.arange(64) % 2, 127, -127)[:, None]
    assert join_forms(report(tools, product_of(tools, np.full((128, 4320), -8, np.float32), 64), *JOINING))
    y, = tools.infer("model.bin", {"x": x}, ["y"], device=driver, env=vnpu_env(tools, driver))
    np.testing.assert_allclose(y, x @ np.full((4320, 128), -8), rtol=1e-6)


def test_a_joined_product_shares_its_input_with_one_that_is_not(tools):
    tools.write(SLOW_HOST, "slow.yaml")
    dense = normal(1, 192, 3900, dtype=np.float32)
    sparse = dense * (np.arange(3900) % 4 == 0)
    source = with_weights(tools, 'input x : f32[256, 3900]\nweight a : i4[192, 3900] = "a"\n'
                                 'weight b : i4[192, 3900] = "b"\noutput y = linear(x, a) * linear(x, b)\n',
                          a=sparse, b=dense)
    facts = report(tools, source, *JOINING)
    assert join_forms(facts) and {layer.get("slices") for layer in facts["schedules"][0]["layers"]} == {None, 2, 3}
    inputs = {"x": normal(2, 256, 3900, dtype=np.float32)}
    y, = tools.infer("model.bin", inputs, ["y"])
    assert np.array_equal(y, tools.infer(tools.compile(source, "--no-precondition", "-O0"), inputs, ["y"])[0])


@pytest.mark.parametrize("flag", ["--forms=recorded", "--driver=rocket", "--pipeline=off"])
def test_these_flags_leave_the_sums_to_the_host(tools, flag):
    assert not join_forms(report(tools, product_of(tools, normal(1, 200, 4000), 150), *JOINING, flag))
