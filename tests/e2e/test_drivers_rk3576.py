"""RK3576 blobs through libork's drivers, on each kernel that the virtual one imitates, in its strictest mode."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from compiled import normal, slow_host
from network_writer import Network
from test_drivers import run
from test_vnpu import preloaded
from vnpu import RK3576_KERNELS, vnpu_env, vnpu_stats

THREADS_CLIENT = Path(__file__).with_name("threads_client.py")

# A product of each type, each of which two cores share.
PRODUCTS = """\
input x : f16[24, 256]
weight a : f16[1024, 256] = random(1)
weight b : bf16[1024, 256] = random(2)
weight c : i8[1024, 256] = random(3)
weight d : i4[1024, 256] = random(4)
output y = concat(linear(x, a), cast(linear(cast(x, bf16), b), f16), linear(x, c), linear(x, d), axis=1)
"""

each_series = pytest.mark.parametrize("kernel", ["rknpu", "posted", "userspace"])


@pytest.fixture(autouse=True)
def rk3576(tools):
    tools.chip = "rk3576"


def run_on(tools, kernel, blob, outputs, *flags, fault="", **options):
    driver, variant = RK3576_KERNELS[kernel]
    return run(tools, blob, outputs, driver, *flags, ORK_VNPU_FAULT=f"{variant},{fault}", **options)


def products(tools, cores):
    return tools.compile(tools.write(PRODUCTS), f"--cores={cores}", *slow_host(tools))


def network(tools, *flags):
    """It has a chain, a table and a pool."""
    net = Network("int8")
    x = net.conv(net.conv(net.input(1, 32, 24, 24), 64, 3, act="relu"), 64, 3, groups=64, act="relu")
    net.output(net.conv(net.max_pool(net.conv(x, 64, act="silu"), 3, 2), 32, 3), "y")
    np.save(tools.folder / "x0.npy", net.inputs["x0"])
    return tools.compile(net.source(tools), *flags), net.outputs["y"]


def recorded_jobs(folder):
    traces = [yaml.safe_load(file.read_text()) for file in sorted(folder.glob("*/trace.yaml"))]
    assert traces and all(trace["chip"] == "rk3576" for trace in traces)
    for trace in traces:
        only_loads_a_table = [task["words"] for job in trace["jobs"] for task in job["tasks"]] == [1121]
        assert ("expect" in trace) != only_loads_a_table
    return [job for trace in traces for job in trace["jobs"]]


@pytest.mark.parametrize("kernel", RK3576_KERNELS)
@pytest.mark.parametrize("cores", [1, 2])
def test_products_give_the_simulators_bytes(tools, kernel, cores):
    blob = products(tools, cores)
    said, got = run_on(tools, kernel, blob, ["y"], "--repeat=2", ORK_VNPU_STATS=1)
    stats = vnpu_stats(said)
    assert got == run(tools, blob, ["y"], "sim")[1]
    assert (stats["cores"], stats["warnings"]) == (cores, 0) and stats["macs"] >= 2 * 4 * 24 * 1024 * 256


@each_series
@pytest.mark.parametrize("cores", [1, 2])
def test_each_driver_runs_a_schedule_of_a_network_that_it_can(tools, kernel, cores):
    blob, wanted = network(tools, f"--cores={cores}")
    said, _ = run_on(tools, kernel, blob, ["y"], "--input=x0=x0.npy", ORK_VNPU_RECORD="seen", ORK_VNPU_STATS=1)
    got = np.load(tools.folder / "y.npy")
    (simulated,) = tools.infer(blob, {"x0": np.load(tools.folder / "x0.npy")}, ["y"])
    assert vnpu_stats(said)["warnings"] == 0
    assert np.abs(got - wanted.real).max() < 2.01 * wanted.scale
    # Only the table may differ from the host's function, by a count.
    assert np.abs(got - simulated).max() < (0.01 if kernel == "userspace" else 1.01) * wanted.scale

    listing = tools.run("ork-trace", "dump", *(tools.folder / "seen").iterdir()).stdout
    has_chain = any(job["chained"] and len(job["tasks"]) > 1 for job in recorded_jobs(tools.folder / "seen"))
    assert has_chain == (kernel in ("rknpu", "userspace"))
    assert ("LUT_ACCESS_DATA" in listing) == (kernel == "userspace")
    assert kernel == "rknpu" or ("PPU_RDMA" in listing) == (kernel == "userspace")


def test_a_network_that_is_compiled_for_rknpu_pools_there(tools):
    blob, wanted = network(tools, "--driver=rknpu")
    run_on(tools, "rknpu", blob, ["y"], "--input=x0=x0.npy", ORK_VNPU_RECORD="seen")
    assert np.abs(np.load(tools.folder / "y.npy") - wanted.real).max() < 2.01 * wanted.scale
    assert "PPU_RDMA" in tools.run("ork-trace", "dump", *(tools.folder / "seen").iterdir()).stdout


@each_series
def test_a_blob_for_the_other_chip_is_refused_both_ways(tools, kernel):
    source = tools.write(PRODUCTS)
    said, _ = run_on(tools, kernel, tools.compile(source, "--target=rk3588"), [], status=1)
    assert "'rk3588'" in said and "this device is an rk3576" in said
    said, _ = run(tools, tools.compile(source), [], RK3576_KERNELS[kernel][0], status=1, ORK_VNPU_CHIP="rk3588")
    assert "'rk3576'" in said and "this device is an rk3588" in said


@pytest.mark.parametrize("minor", [0, 5])
def test_a_series_that_loses_output_is_refused_before_any_job(tools, minor):
    said, _ = run(tools, products(tools, 1), [], "rocket", status=1, ORK_VNPU_FAULT=f"userspace={minor}")
    assert f"rocket 1.{minor} " in said and "1.6 or later" in said


@each_series
@pytest.mark.parametrize("fault", ["hang=2", "hang=4"])
def test_a_job_that_stalls_is_noticed(tools, kernel, fault):
    """On rocket the kernel reports success. The network's second task is in a chain, and its fourth is not."""
    said, outputs = run_on(tools, kernel, network(tools)[0], ["y"], fault=fault, status=1)
    assert "error: step" in said and "ORK_STEP=1" in said and not outputs


@pytest.mark.parametrize("cores", [1, 2])
def test_products_on_a_busy_machine_are_not_taken_for_a_stall(tools, cores):
    blob = products(tools, cores)
    said, got = run_on(tools, "userspace", blob, ["y"], "--repeat=2", fault="busy", ORK_VNPU_STATS=1)
    assert got == run(tools, blob, ["y"], "sim")[1] and vnpu_stats(said)["warnings"] == 0


@each_series
def test_a_blob_for_two_cores_runs_on_either_alone(tools, kernel):
    blob = products(tools, 2)
    expected = run(tools, blob, ["y"], "sim")[1]
    for mask, core in [(1, 0), (2, 1)]:
        said, got = run_on(tools, kernel, blob, ["y"], f"--core-mask={mask}", ORK_VNPU_STATS=1,
                           ORK_VNPU_RECORD=f"mask{mask}")
        assert got == expected and vnpu_stats(said)["cores"] == 1
        assert kernel != "rknpu" or {job["core"] for job in recorded_jobs(tools.folder / f"mask{mask}")} == {core}
    assert "outside the device" in run_on(tools, kernel, blob, [], "--core-mask=4", status=1)[0]


@each_series
@pytest.mark.parametrize("cores, masks", [(1, "000"), (2, "03"), (2, "12")])
def test_models_in_threads_never_share_a_window(tools, kernel, cores, masks):
    blob = products(tools, cores)
    x = normal(1, 24, 256)
    (y,) = tools.infer(blob, {"x": x}, ["y"])
    x.tofile(tools.folder / "x.bin"), y.tofile(tools.folder / "y.bin")
    driver, variant = RK3576_KERNELS[kernel]
    command = [sys.executable, "-BS", THREADS_CLIENT, tools.build / "lib/libork.so", blob, *masks]
    done = preloaded(tools, command, driver, strict=2, ORK_VNPU_CHIP="rk3576",
                     ORK_VNPU_FAULT=f"{variant},slow-submit")
    assert done.stdout.split() == [hashlib.sha256(y.tobytes()).hexdigest()]


@each_series
@pytest.mark.parametrize("program, step", [("products", []), ("network", []), ("network", ["--step"])],
                         ids=["products", "network", "steps"])
def test_a_recording_replays_on_the_simulator_and_on_its_driver(tools, kernel, step, program):
    blob = products(tools, 2) if program == "products" else network(tools)[0]
    expected = run_on(tools, kernel, blob, ["y"])[1]
    assert run_on(tools, kernel, blob, ["y"], "--record=recorded", *step)[1] == expected
    assert recorded_jobs(tools.folder / "recorded")
    traces = sorted(path.parent for path in (tools.folder / "recorded").glob("*/trace.yaml"))
    tools.run("ork-trace", "replay", *traces)
    driver, variant = RK3576_KERNELS[kernel]
    tools.run("ork-trace", "replay", f"--device={driver}", *traces, env=vnpu_env(tools, driver, ORK_VNPU_FAULT=variant))


def test_a_recording_allows_one_count_only_for_the_results_of_a_table(tools):
    run_on(tools, "userspace", network(tools)[0], ["y"], "--record=library", "--step", ORK_VNPU_RECORD="kernel")
    for folder in "library", "kernel":
        traces = [yaml.safe_load(file.read_text()) for file in sorted((tools.folder / folder).glob("*/trace.yaml"))]
        tolerances = [max(entry["atol"] for entry in trace["expect"]) for trace in traces if "expect" in trace]
        assert tolerances.count(1) == 1 and tolerances.count(0) == len(tolerances) - 1 > 3, folder


@each_series
def test_each_shared_trace_replays_on_a_driver_or_is_refused_for_what_that_lacks(tools, shared, kernel):
    tables = dict.fromkeys(["copy-rescale", "table-conv-silu", "table-sigmoid"], "table or copy")
    pools = dict.fromkeys(["network-chain", "pool-avg-7x7-k7", "pool-max-19x17-k3s2p1"], "such as pooling")
    refusals = {"rknpu": tables, "posted": tables | pools, "userspace": {}}[kernel]
    driver, variant = RK3576_KERNELS[kernel]
    # Some traces write a value that we do not emit, which the strictest level would not let pass.
    env = vnpu_env(tools, driver, strict=1, ORK_VNPU_FAULT=variant)
    done = tools.run("ork-trace", "replay", f"--device={driver}", shared / "traces-rk3576", env=env,
                     status=1 if refusals else 0)
    lines = [line.split(": ", 1) for line in done.stdout.splitlines()[:-1]]
    verdicts = {Path(folder).name.removeprefix("rocket-"): verdict for folder, verdict in lines}
    assert len(verdicts) >= 29 and "kernel rule" not in done.stderr
    for name, reason in refusals.items():
        assert reason in verdicts.pop(name)
    assert all(verdict.startswith("ok") for verdict in verdicts.values()), verdicts
