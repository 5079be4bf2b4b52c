"""ork-selftest, on the simulator and through the virtual kernel."""

import re

import pytest
from vnpu import DRIVERS, RK3576_KERNELS, vnpu_env


def test_every_case_is_legal_and_the_safest_come_first(tools):
    names = tools.run("ork-selftest", "--list").stdout.splitlines()
    stages = [name.split()[0] for name in names]
    assert stages == sorted(stages, key=["recorded", "cores", "measure", "derived", "dependent"].index)
    output = tools.run("ork-selftest", "--device", "sim").stdout
    assert output == (tools.folder / "ork-selftest.txt").read_text()
    assert output.endswith(f"\n{len(names)} passed, 0 failed, on a simulator\n")
    assert "say nothing about a board" in output and "governor" in output and "NPU interrupt" in output
    assert "dependent eltwise.table.f16 64x256, then an add, 8 times, on 3 cores: ok" in output
    for setting in ["submit_us", "table_us", "read_gbps", "write_gbps", "dram_gbps", "sync_gbps", "host.mac_ns",
                    "unhidden_share", "feature_gbps", "host.panel_gbps", "host.cube_gbps", "host.wake_us"]:
        assert re.search(rf"^  {setting} +-?\d.* the target has", output, re.MULTILINE)


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_passes_through_a_strict_kernel(tools, driver):
    output = tools.run("ork-selftest", "--only", "cores", env=vnpu_env(tools, driver)).stdout
    assert f"device: {driver}" in output and output.endswith(" passed, 0 failed, on a simulator\n")


@pytest.mark.parametrize("driver", DRIVERS)
def test_only_pools_are_skipped_and_only_on_rocket(tools, driver):
    output = tools.run("ork-selftest", "--only", "of i8, window", env=vnpu_env(tools, driver)).stdout
    assert output.endswith(" passed, 0 failed, on a simulator\n")
    pools = [line for line in output.splitlines() if " pool." in line]
    skipped = [line for line in output.splitlines() if ": skipped: " in line]
    assert pools and skipped == (pools if driver == "rocket" else [])
    assert (f"{len(pools)} cases were skipped" in output) == (driver == "rocket")


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_hang_is_attributed_and_saved(tools, chip, driver):
    names = tools.run("ork-selftest", "--list", "--chip", chip).stdout.splitlines()
    env = vnpu_env(tools, driver, ORK_VNPU_FAULT="timeout=3")
    tools.run("ork-selftest", "--report", "report.txt", "--traces", "saved", status=1, env=env)
    report = (tools.folder / "report.txt").read_text()
    assert f"{names[2]}: FAILED" in report and "saved as saved/0000" in report and "2 passed, 1 failed" in report
    assert tools.run("ork-trace", "replay", "saved/0000").stdout == "saved/0000: ok\n1 passed, 0 failed\n"
    assert names[2] in tools.run("ork-trace", "dump", "saved/0000").stdout


def test_it_has_the_forms_that_real_programs_compile_to(tools, shared):
    listed = {name.split()[1] for name in tools.run("ork-selftest", "--list").stdout.splitlines()}
    programs = [shared / "programs" / f"{name}.ork" for name in ("ffn", "mlp-mnist", "static-int8", "vit-mnist")]
    for program in [tools.root / "tests" / "compat" / "v1" / "model.ork", *programs]:
        listing = tools.run("orkc", program, "--dump").stdout
        used = set(re.findall(r"\b(?:matmul|eltwise)\.\w+\.[\w.+-]+", listing))
        assert used and used <= listed, used - listed


def test_every_case_of_the_rk3576_is_legal_and_two_cores_come_last(tools):
    names = tools.run("ork-selftest", "--list", "--chip=rk3576").stdout.splitlines()
    stages = [name.split()[0] for name in names]
    assert stages == sorted(stages, key=["recorded", "second", "jobs", "measure", "limits", "derived", "cores"].index)
    assert len(set(names)) == len(names) and all(("on 2 cores" in name) == name.startswith("cores") for name in names)
    output = tools.run("ork-selftest", "--device=sim", "--chip=rk3576").stdout
    assert output.endswith(f"\n{len(names)} passed, 0 failed, on a simulator\n")
    assert "device: sim, rk3576, 2 cores" in output and "NPU supply" in output
    assert output.index("Two cores at once are a risk") > output.rindex("\nlimits ")
    for setting in ["submit_us", "task_us", "task_us + launch_us", "table_us", "mac_efficiency x clock_mhz",
                    "read_bytes_per_cycle x clock_mhz", "write_bytes_per_cycle x clock_mhz", "row_penalty",
                    "clock_mhz / pool_cycles", "dram_gbps", "sync_gbps", "host.mac_ns", "host.cube_gbps"]:
        assert re.search(rf"^  {re.escape(setting)} +-?\d.* the target has", output, re.MULTILINE), setting


@pytest.mark.parametrize("kernel, lacks", [("rknpu", ["table"]), ("posted", ["table", "pool"]), ("userspace", [])])
def test_an_rk3576_skips_only_what_its_driver_lacks(tools, kernel, lacks):
    driver, variant = RK3576_KERNELS[kernel]
    env = vnpu_env(tools, driver, ORK_VNPU_CHIP="rk3576", ORK_VNPU_FAULT=variant)
    done = tools.run("ork-selftest", "--only", "4 times", env=env)
    assert f"device: {driver}, rk3576, 2 cores" in done.stdout
    assert ("no open encoder" in done.stdout) == (kernel == "rknpu")
    verdicts = re.findall(r"^((?:jobs|cores) .*?): (ok$|skipped)", done.stdout, re.MULTILINE)
    assert len(verdicts) >= 30
    for name, verdict in verdicts:
        assert (verdict == "skipped") == any(word in name for word in lacks), name


def test_mistakes_are_named(tools):
    assert "--chip takes" in tools.run("ork-selftest", "--chip=rk3568", status=2).stderr
    for fault, flags, text in [("", ["--chip=rk3576"], "add --device sim"), ("chip=3568", [], "rk3568, which has no")]:
        env = vnpu_env(tools, "rknpu", ORK_VNPU_FAULT=fault)
        assert text in tools.run("ork-selftest", *flags, env=env, status=1).stderr
    assert "no case's name" in tools.run("ork-selftest", "--device=sim", "--only=nothing", status=1).stderr
    assert "cannot write" in tools.run("ork-selftest", "--device=sim", "--report=no/such.txt", status=1).stderr
    assert "--device takes" in tools.run("ork-selftest", "--device=gpu", status=2).stderr
