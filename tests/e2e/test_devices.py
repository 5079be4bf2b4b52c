"""The rknpu and rocket devices against each variant and fault of the strict virtual kernel."""

import errno

import pytest
import yaml
from vnpu import DRIVERS, vnpu_env, vnpu_stats

NO_DEVICE, PERMISSION, NO_MEMORY, BLOB, TIMEOUT, DEVICE = 2, 3, 4, 6, 7, 8


def drive(tools, kernel, fault="", status=0, extra=None, **settings):
    """Runs device_client, which checks each result itself. A broken rule or a leak aborts it."""
    env = vnpu_env(tools, kernel, ORK_VNPU_FAULT=fault, ORK_VNPU_STATS=1, **(extra or {}))
    arguments = [f"{name}={value}" for name, value in settings.items()]
    return tools.run("../tests/device_client", *arguments, status=status, env=env)


def recorded_jobs(tools, kernel, fault="", **settings):
    """For each submit, the core and the task count of each job."""
    drive(tools, kernel, fault, extra={"ORK_VNPU_RECORD": "traces"}, **settings)
    paths = sorted(tools.folder.glob("traces/*/trace.yaml"))
    traces = [yaml.load(path.read_text(), yaml.CSafeLoader) for path in paths]
    return [[(job["core"], len(job["tasks"])) for job in trace["jobs"]] for trace in traces]


@pytest.mark.parametrize("mask, lanes, cores", [
    (0, 3, [[0, 1, 2]]), (7, 3, [[0, 1, 2]]), (7, 2, [[0, 1]]), (3, 3, [[0, 1], [0]]), (3, 1, [[0]]),
    (1, 3, [[0]] * 3), (2, 2, [[1]] * 2), (4, 3, [[2]] * 3), (5, 3, [[0]] * 3), (6, 2, [[1]] * 2),
])
def test_rknpu_keeps_to_the_core_mask(tools, mask, lanes, cores):
    jobs = recorded_jobs(tools, "rknpu", core_mask=mask, lanes=lanes, tasks=5)
    assert jobs == [[(core, 5) for core in submit] for submit in cores]


def test_rknpu_lets_the_kernel_place_a_single_lane(tools):
    assert {submit[0][0] for submit in recorded_jobs(tools, "rknpu", lanes=1, runs=20)} == {0, 1, 2}


def test_rknpu_finds_that_a_chip_has_two_cores(tools):
    assert recorded_jobs(tools, "rknpu", "two-cores", runs=2) == [[(0, 2), (1, 2)], [(0, 2)]] * 2
    assert "no core 2" in drive(tools, "rknpu", "two-cores", DEVICE, core_mask=4).stdout


@pytest.mark.parametrize("fault", ["", "old"])
def test_rknpu_cuts_a_long_lane_only_where_it_may(tools, fault):
    jobs = recorded_jobs(tools, "rknpu", fault, lanes=2, tasks=4200, cut_every=1000)
    assert jobs == [[(0, 4000), (1, 4000)], [(0, 200), (1, 200)]]


def test_only_a_new_rknpu_runs_a_long_lane_that_cannot_be_cut(tools):
    settings = {"lanes": 1, "tasks": 4200, "cut_every": 4200}
    assert vnpu_stats(drive(tools, "rknpu", **settings).stderr)["submits"] == 1
    assert "update it to 0.9.8" in drive(tools, "rknpu", "old", DEVICE, **settings).stdout


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_run_may_skip_the_last_tasks_of_each_lane(tools, driver):
    assert vnpu_stats(drive(tools, driver, tasks=6, skipped=2, runs=2).stderr)["warnings"] == 0


def test_rocket_keeps_jobs_short(tools):
    # At 200 MHz a task takes 40 ms, so three fit the usual 150 ms; each job gains a sentinel.
    jobs = recorded_jobs(tools, "rocket", lanes=3, tasks=20, cycles=8_000_000)
    assert [[count for _, count in submit] for submit in jobs] == [([4] * 6 + [3]) * 2 + [4] * 2, [4] * 4 + [3]]
    assert vnpu_stats(drive(tools, "rocket", lanes=1, tasks=16, cycles=8_000_000, cut_every=8).stderr)["tasks"] == 18
    assert "500 ms" in drive(tools, "rocket", "", DEVICE, tasks=11, cycles=8_000_000, cut_every=11).stdout


@pytest.mark.parametrize("kernel, fault", [
    ("rknpu", "old"), ("rknpu", "old,signal"), ("rknpu", "no-iommu"), ("rknpu", "node=0"), ("rknpu", "node=5,seed=1"),
    ("rknpu", "chip=3583,two-cores"), ("rocket", "node=3,seed=2"), ("rocket", "two-cores"),
    ("rknpu", "0.9.6"), ("rocket", "no-zero"),
])
def test_threads_share_a_device_on_every_variant(tools, kernel, fault):
    assert drive(tools, kernel, fault, threads=4, runs=10).stdout == "ran\n" * 40


@pytest.mark.parametrize("kernel, fault, settings, status, text", [
    ("rknpu", "absent", {}, NO_DEVICE, "load the driver"),
    ("rknpu", "absent,denied", {}, NO_DEVICE, "load the driver"),
    ("rknpu", "denied", {}, PERMISSION, "usermod"),
    ("rocket", "denied", {}, PERMISSION, "/dev/accel/accel0"),
    ("rocket", "denied", {"path": "/dev/accel/accel0"}, PERMISSION, "usermod"),
    ("rknpu", "misc", {}, NO_DEVICE, "misc flavour"),
    ("rknpu", "", {"driver": 2}, NO_DEVICE, "belongs to rocket"),
    ("rocket", "", {"driver": 1}, NO_DEVICE, "belongs to rknpu"),
    ("rknpu", "", {"path": "/dev/dri/card0"}, NO_DEVICE, "'rockchip'"),
    ("rknpu", "", {"path": "/dev/dri/card1", "driver": 2}, NO_DEVICE, "'rknpu', not rocket"),
    ("rknpu", "", {"path": "/dev/dri/renderD129"}, 0, "ran"),
    ("rknpu", "no-iommu,pool=1", {"tasks": 500}, NO_MEMORY, "cma="),
    ("rknpu", "chip=3568", {}, BLOB, "rk3568"),
    ("rocket", "chip=3568", {}, BLOB, "rk3568"),
])
def test_each_obstacle_has_a_message(tools, kernel, fault, settings, status, text):
    assert text in drive(tools, kernel, fault, status, **settings).stdout


@pytest.mark.parametrize("kernel", DRIVERS)
@pytest.mark.parametrize("kind", ["full", "mmap"])
def test_each_allocation_may_fail(tools, kernel, kind):
    buffers = {"rknpu": 4, "rocket": 6}[kernel]
    for n in range(1, buffers + 1):
        assert "NPU memory" in drive(tools, kernel, f"{kind}={n}", NO_MEMORY).stdout
    drive(tools, kernel, f"{kind}={buffers + 1}")


@pytest.mark.parametrize("fault", ["alloc=1", "alloc=2", "alloc=3", "alloc=4", "cached=4096"])
def test_rknpu_asks_again_without_the_flag_that_reclaims_nothing(tools, fault):
    assert drive(tools, "rknpu", fault).stdout == "ran\n"


@pytest.mark.parametrize("kernel, fault, settings, status, start", [
    ("rknpu", "timeout=2", {"timeout_ms": 250}, TIMEOUT,
     "lane 0 task 0 or a later lane: rknpu: the NPU did not finish within 250 ms"),
    ("rknpu", "hang=9", {"lanes": 1, "tasks": 5}, TIMEOUT, "lane 0 task 3: "),
    ("rknpu", "hang=8", {}, TIMEOUT, "lane 0 task 1: "),
    ("rknpu", "hang=9", {}, TIMEOUT, "lane 0 task 0 or a later lane: "),
    ("rknpu", "hang=12", {}, TIMEOUT, "lane 0 task 0 or a later lane: "),
    ("rknpu", "hang=6", {"tasks": 1, "core_mask": 1}, TIMEOUT, "lane 2 task 0 exactly: "),
    ("rknpu", "reset=2", {}, DEVICE, "lane 0 task 0: rknpu: the driver dropped the job"),
    ("rocket", "timeout=4", {}, TIMEOUT, "lane 0 task 0: rocket: a job never finished"),
    ("rocket", "timeout=5", {"tasks": 1}, TIMEOUT, "lane 1 task 0 exactly: "),
    ("rocket", "hang=17", {}, TIMEOUT, "lane 2 task 0: "),
    ("rocket", "stuck=2", {}, TIMEOUT, "lane 0 task 0: rocket: a job is overdue"),
])
def test_a_failed_run_is_placed_and_the_next_one_works(tools, kernel, fault, settings, status, start):
    before, failure, after = drive(tools, kernel, fault, status, runs=3, **settings).stdout.splitlines()
    assert before == after == "ran" and failure.startswith(start)


def test_another_processs_reset_is_not_taken_for_a_missing_core(tools):
    assert vnpu_stats(drive(tools, "rknpu", "reset=1", DEVICE, runs=2).stderr)["submits"] == 1


def test_rocket_waits_for_a_stuck_job_before_it_frees(tools):
    assert "overdue" in drive(tools, "rocket", "stuck=1", TIMEOUT).stdout


def test_rknpu_never_repeats_an_interrupted_submit(tools):
    ioctls = int(vnpu_stats(drive(tools, "rknpu").stderr)["ioctls"])
    submit = ioctls - 5  # One sync and four frees follow it.
    assert "SUBMIT failed" in drive(tools, "rknpu", f"ioctl={submit},errno={errno.EINTR}", DEVICE).stdout
