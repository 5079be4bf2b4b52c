"""Models of several address domains. The target's window is so small that tiny models need them."""

import json
import re

import numpy as np
import pytest
from compiled import normal, relative_error, report, silu, with_weights
from random_llama import write_llama
from test_drivers import run
from vnpu import DRIVERS, vnpu_env, vnpu_stats

SMALL_WINDOW = "--target=small.yaml"

# Each weight takes 0.5 MiB in f16, so each needs a domain of its own.
LAYERS = """\
type W = f16
const N = 3
dim M <= 5
input x : f32[M, 512]
h = cast(x, f16)
for i in 0..N {
  weight w : W[512, 512] = random(i)
  h = relu(linear(h, w)) + h
}
output y = cast(h, f32)
"""


@pytest.fixture(autouse=True)
def small_window(tools):
    tools.write("format: 1\nmemory.address_space_bytes: 1048576\n", "small.yaml")


@pytest.fixture
def blob(tools):
    return tools.compile(tools.write(LAYERS), SMALL_WINDOW)


def product_domains(facts):
    return [layer["domain"] for layer in facts["schedules"][0]["layers"] if "type" in layer]


def on_every_device(tools, inputs, output):
    """An output of model.bin, which must be the same on each."""
    (simulated,) = tools.infer("model.bin", inputs, [output])
    for driver in DRIVERS:
        env = vnpu_env(tools, driver, ORK_VNPU_FAULT="slow-switch")
        assert np.array_equal(tools.infer("model.bin", inputs, [output], driver, env=env)[0], simulated)
    return simulated


def test_a_model_that_fits_one_domain_is_laid_out_as_without_a_limit(tools):
    source = tools.write(LAYERS)
    assert tools.run("orkc", source, "-DN=1", SMALL_WINDOW, "-o", "limited.bin").stderr == ""
    assert (tools.folder / "limited.bin").read_bytes() == tools.compile(source, "-DN=1").read_bytes()


def test_each_domain_gets_consecutive_layers_and_an_even_share(tools):
    facts = report(tools, tools.write(LAYERS), "-DN=4", "-DW=i8", SMALL_WINDOW)
    assert product_domains(facts) == [0, 0, 1, 1]
    for domain in range(facts["memory"]["domains"]):
        arenas = [arena for arena in facts["memory"]["arenas"] if arena.get("domain") == domain]
        assert {re.sub(r"\d", "", arena["name"]) for arena in arenas} >= {"weights", "to_npu", "from_npu"}
        assert sum(arena["bytes"] for arena in arenas) <= 1 << 20


def test_the_user_is_told_of_domains_and_memory(tools):
    done = tools.run("orkc", tools.write(LAYERS), SMALL_WINDOW, "--report", "--dump")
    assert re.search(r"needs 1\.\d\d MiB of memory on the board", done.stderr) and "3 address domains" in done.stderr
    for text in ["bytes, in address domain 2", "; in domain 2", "(in domain 1)", "3 switches", "npu, domain 2"]:
        assert text in done.stdout


def test_each_switch_is_charged_with_its_pause(tools):
    free = "format: 1\nmemory.address_space_bytes: 1048576\ncosts.rknpu: {switch_us: 0, switch_pause_us: 0}\n"
    usual, without = (report(tools, tools.write(LAYERS), "--target", target)["schedules"][0]["totals"]
                      for target in ["small.yaml", tools.write(free, "free.yaml")])
    assert usual["domain_switches"] == 3
    assert usual["modelled_us"] - without["modelled_us"] == pytest.approx(3 * 1090, abs=0.5)


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_values_and_weights_may_be_used_from_several_domains(tools, flags):
    """`x` and `first` cross, `a` is used again after the other domains, and the state is read in the last."""
    a, b, c = (normal(seed, 512, 512, scale=0.04) for seed in range(3))
    source = with_weights(tools, """\
input x : f16[64, 512]
input pos : i32[1]
state kept : f16[64, 512]
weight a : f16[512, 512] = "a"
weight b : f16[512, 512] = "b"
weight c : f16[512, 512] = "c"
first = linear(x, a)
stored = store(kept, first, pos)
second = silu(linear(first, b)) * first + x
third = linear(second, c) - first + linear(stored, c)
output y = linear(third, a) + second
output z = linear(x, b)
""", a=a, b=b, c=c)
    tools.write("format: 1\nmemory.address_space_bytes: 1100000\n", "small.yaml")
    facts = report(tools, source, SMALL_WINDOW, *flags)
    assert facts["memory"]["domains"] == 3
    assert sum(arena["bytes"] for arena in facts["memory"]["arenas"] if "weights" in arena["name"]) == 3 * a.nbytes

    x = normal(3, 64, 512)
    first = x.astype(np.float64) @ a.T
    second = silu(first @ b.T) * first + x
    third = second @ c.T - first + first @ c.T
    for device in ["sim", *DRIVERS]:
        env = None if device == "sim" else vnpu_env(tools, device)
        y, z = tools.infer("model.bin", {"x": x, "pos": np.array([0], np.int32)}, ["y", "z"], device, env=env)
        assert relative_error(y, third @ a.T + second) < 3e-3
        assert relative_error(z, x.astype(np.float64) @ b.T) < 1e-3


def test_static_int8_crosses_domains(tools):
    source = tools.write("""\
input x : f16[8, 768]
h = quantize(x, 0.05)
for i in 0..3 {
  weight w : i8[768, 768] = random(i)
  h = quantize(relu(linear(h, w)), 0.05)
}
output y = h
""")
    one = run(tools, tools.compile(source), ["y"], "sim")[1]
    assert product_domains(report(tools, source, SMALL_WINDOW)) == [0, 1, 2]
    assert run(tools, "model.bin", ["y"], "sim")[1] == one


def test_all_sixteen_domains_work(tools):
    source, inputs = tools.write(LAYERS), {"x": normal(0, 5, 512, dtype=np.float32)}
    (one,) = tools.infer(tools.compile(source, "-DN=16"), inputs, ["y"])
    assert product_domains(report(tools, source, "-DN=16", SMALL_WINDOW)) == list(range(16))
    assert relative_error(on_every_device(tools, inputs, "y"), one) < 3e-3


@pytest.mark.parametrize("kind", ["f16", "i8", "i4"])
def test_an_imported_model_gives_the_same_logits_in_several_domains(tools, kind):
    """Its tied table is read in the first domain, and multiplied in the last."""
    tools.write("format: 1\nmemory.address_space_bytes: 2000000\n", "small.yaml")
    model = [write_llama(tools.folder / "llama", layers=6), f"-DW={kind}", "-DCONTEXT=256", "-DCHUNK=32"]
    inputs = {"ids": np.arange(32, dtype=np.int32), "pos": np.array([200], np.int32)}
    (one,) = tools.infer(tools.compile(*model), inputs, ["logits"])
    domains = product_domains(report(tools, *model, SMALL_WINDOW))
    assert domains == sorted(domains) and domains[-1] > 0
    assert relative_error(on_every_device(tools, inputs, "logits"), one) < 3e-3


@pytest.mark.parametrize("strict", [0, 2])
@pytest.mark.parametrize("fault", ["slow-switch", "0.9.6,slow-switch", "two-cores"])
def test_each_rknpu_with_domains_runs_it(tools, blob, fault, strict):
    said, outputs = run(tools, blob, ["y"], "rknpu", "--repeat=3", strict=strict, ORK_VNPU_FAULT=fault)
    assert outputs == run(tools, blob, ["y"], "sim")[1] and "ork-vnpu" not in said


def test_a_run_switches_as_often_as_the_report_says(tools, blob):
    two, five = (vnpu_stats(run(tools, blob, [], "rknpu", f"--repeat={count}", ORK_VNPU_STATS=1)[0])["switches"]
                 for count in (2, 5))
    assert five - two == 3 * 3


@pytest.mark.parametrize("fault, reason", [("old", "older than 0.9.6"), ("no-iommu", "IOMMU is off"),
                                           ("no-domains", "built without them")])
def test_a_driver_without_domains_refuses_and_says_what_would_work(tools, blob, fault, reason):
    said, _ = run(tools, blob, [], "rknpu", status=1, ORK_VNPU_FAULT=fault)
    assert "takes 3 address domains" in said and reason in said and "0.9.6 or later" in said and "rocket" in said
    run(tools, tools.compile("model.ork", "-DN=1", SMALL_WINDOW), [], "rknpu", ORK_VNPU_FAULT=fault)


@pytest.mark.parametrize("device", ["sim", *DRIVERS])
def test_threads_models_and_devices_take_turns_at_the_domains(tools, blob, device):
    env = None if device == "sim" else vnpu_env(tools, device, ORK_VNPU_FAULT="slow-switch")
    lines = tools.run("../tests/application", blob, "sim" if device == "sim" else "npu", "threads", env=env).stdout
    first, *rest = tools.run("../tests/application", blob, "sim", "plain").stdout.splitlines()
    assert lines.splitlines() == [first] * 34 + rest


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_run_that_fails_in_a_later_domain_can_be_repeated(tools, blob, driver):
    env = vnpu_env(tools, driver, ORK_VNPU_FAULT="timeout=2" if driver == "rknpu" else "stuck=2")
    lines = tools.run("../tests/application", blob, "npu", "plain", env=env).stdout.splitlines()
    assert lines[0].startswith("step ")
    assert lines[1:] == tools.run("../tests/application", blob, "sim", "plain").stdout.splitlines()[1:]


@pytest.mark.parametrize("driver", DRIVERS)
def test_no_failed_request_leaks_or_gives_a_wrong_result(tools, driver):
    tools.compile(tools.write(LAYERS), "-DN=2", "-DM=1", SMALL_WINDOW)
    said, good = run(tools, "model.bin", ["y"], driver, ORK_VNPU_STATS=1)
    for request in range(1, int(vnpu_stats(said)["ioctls"]) + 1):
        said, outputs = run(tools, "model.bin", ["y"], driver, status=None, ORK_VNPU_FAULT=f"ioctl={request}")
        assert "ork-vnpu" not in said and (outputs == good or "error" in said and not outputs), request


@pytest.mark.parametrize("device", ["sim", *DRIVERS])
def test_its_submits_can_be_stepped_recorded_and_replayed(tools, blob, device):
    expected = run(tools, blob, ["y"], "sim")[1]
    assert run(tools, blob, ["y"], device, "--step")[1] == expected
    assert run(tools, blob, ["y"], device, "--record=traces", strict=0)[1] == expected
    assert len(list((tools.folder / "traces").glob("*/trace.yaml"))) == 3
    tools.run("ork-trace", "replay", "--device=sim", "traces")
    tools.run("ork-trace", "replay", "--device=rknpu", "traces", env=vnpu_env(tools, "rknpu", ORK_VNPU_FAULT="old"))


def test_it_verifies(tools):
    done = tools.run("orkc", tools.write(LAYERS), SMALL_WINDOW, "--verify", "--report=json")
    assert json.loads(done.stdout)["memory"]["domains"] == 3


def test_rocket_gives_up_buffers_in_place_where_they_do_not_fit(tools):
    source = tools.write("dim M <= 1024\ninput x : f16[M, 160]\nweight w : f16[160, 160] = random(1)\n"
                         "output y = linear(x, w)\n")
    flags = ["--driver=rocket", "--dump-after=cut"]
    assert "# again" not in tools.run("orkc", source, *flags).stdout
    dump = tools.run("orkc", source, *flags, SMALL_WINDOW, "--verify").stdout
    assert "# again from place, with no buffer in place" in dump
