"""The virtual kernel as an RK3576: what each of its drivers serves, and each of this chip's rules broken."""

import pytest
from test_vnpu import ABORTED, client, said
from vnpu import RK3576_KERNELS, vnpu_stats

TWO_CORES = "mask=3, slots=[(0, 1), (1, 1)]"
POOL_LAST = "n = npu().load(2); n.put(1, words(n.pool(1), 0x60)); " \
            "n.put(0, words(n.product(), link=(n.task_address(1), n.counts[1]))); "
COPY = "n = npu().load(); n.put(0, words(n.copy(), 0x18)); "
OTHER_CHIP = "n = npu().load(); n.put(0, words(n.rk3588_product())); n.submit(); n.fetch(n.results); " \
             "assert not any(n.results.bytes[:])"
UNTIL_WRONG = "m = npu().load(); " \
              "beside_jobs(lambda: m.submit(mask=2, slots=[(0, 0), (0, 1)], again=lambda: m.done() == [True]))"


def on_rk3576(tools, kernel, code, fault="", **options):
    driver, variant = RK3576_KERNELS[kernel]
    return client(tools, driver, code, fault=f"{variant},{fault}", ORK_VNPU_CHIP="rk3576", **options)


# Rule, kernel, further faults, what the message says, and a program that breaks the rule and checks the harm.
BROKEN = [
    (4, "posted", "", "four block starts", "n = npu().load(); n.put(0, words(n.product(), starts=(4, 5))); n.submit(); "
                                           "n.fetch(n.results)"),
    (5, "rknpu", "", "not write 0x1004", "import contextlib\nwith contextlib.suppress(OSError): "
                                         "npu().load(changes={0x1004: None}).submit()"),
    (5, "posted", "", "not write 0x3004", "n = npu().load(changes={0x3004: None}); n.submit(); n.fetch(n.results)"),
    (8, "rknpu", "", "inside CBUF", "npu().create(64, 0x603)"),
    (9, "rknpu", "", "mask 0", "npu().load().run(mask=0, slots=[(0, 1)] * 2)"),
    (10, "rknpu", "", "subcore_task[1]", "fails('EINVAL', npu().load().submit, mask=3)"),
    (15, "userspace", "", "overflows", "n = npu().load(); n.submit(flags=1, tasks=[(n.task_address(0), 143)] * 65536)"),
    (18, "posted", "", "flags 0x1", "npu().load().run(flags=1)"),
    (18, "posted", "", "is linked", "npu().load(2, linked=True).run()"),
    (18, "posted", "", "only the DPU",
     "n = npu().load(2); n.put(0, words(n.pool(), 0x60)); n.submit(); assert not n.done()[1]"),
    (18, "posted", "", "the DPU alone", COPY + "n.run()"),
    (18, "userspace", "", "is linked", "npu().load(2, linked=True).run()"),
    (18, "userspace", "", "flag 0x2", "npu().load().run(flags=2)"),
    (18, "userspace", "", "0x4 is clear", POOL_LAST + "n.submit(flags=1); n.fetch(n.results)"),
    (18, "userspace", "", "0x4 is set", "n = npu().load(2); n.submit(flags=4); assert n.done() == [True, False]"),
    (18, "userspace", "", "after 125", "n = npu().load(); n.run(tasks=[(n.task_address(0), 143)] * 4400)"),
    (19, "userspace", "", "report success", "n = npu().load(2); n.submit(flags=1); assert n.done() == [True, False]"),
    (24, "rknpu", "", "core", f"n = npu().load(2); n.submit({TWO_CORES}); assert n.done() == [False, False]"),
    (24, "rknpu", "slow-submit", "CBUF window", UNTIL_WRONG),
    *[(24, kernel, "", "CBUF window",
       "n, m = npu().load(), npu().load(); n.submit(); m.submit(); assert n.done() + m.done() == [True, False]")
      for kernel in ("posted", "userspace")],
    (25, "rknpu", "", "address 0", COPY + "n.run()"),
    (25, "userspace", "no-zero", "address 0", "m = npu(); m.create(1); " + COPY.replace("npu()", "m") + "n.run()"),
    *[(26, kernel, "", "writes nothing", OTHER_CHIP) for kernel in ("rknpu", "posted")],
    (27, "userspace", "userspace=5", "before version 1.6",
     "n = npu().load(2); n.submit(); assert n.done() == [True, False]; "
     "assert n.results.bytes[256:512] == RESULT[:240] + bytes(16)"),
]


def each_case(cases):
    return pytest.mark.parametrize("rule, kernel, fault, text, code", cases,
                                   ids=[f"{rule}-{kernel}-{text}" for rule, kernel, _, text, _ in cases])


@each_case(BROKEN)
def test_a_broken_rule_warns_and_does_its_harm(tools, rule, kernel, fault, text, code):
    assert said(on_rk3576(tools, kernel, code, fault), f"warning: kernel rule {rule}:", text)


@each_case(list({case[0]: case for case in BROKEN}.values()))
def test_the_strict_kernel_aborts_for_each_rule(tools, rule, kernel, fault, text, code):
    stderr = on_rk3576(tools, kernel, code, fault, strict=1, status=ABORTED)
    assert said(stderr, f"VIOLATION: kernel rule {rule}:", text)


def serves(tools, kernel, code, fault="", **options):
    """The program breaks no rule, though it leaks."""
    stderr = on_rk3576(tools, kernel, code, fault, strict=1, **options)
    assert all("leaked" in line for line in stderr.splitlines()), stderr
    return stderr


@pytest.mark.parametrize("kernel", RK3576_KERNELS)
def test_both_endings_run_and_are_recorded_for_this_chip(tools, kernel):
    stderr = serves(tools, kernel, """
        assert open('/proc/device-tree/compatible').read().endswith('rockchip,rk3576\\0')
        npu().load().run()
        n = npu().load()
        n.put(0, words(n.product(window=1), starts=(1, 3, 4, 5)))
        n.run()
    """, ORK_VNPU_RECORD="traces", ORK_VNPU_STATS=1)
    stats = vnpu_stats(stderr)
    assert (stats["submits"], stats["macs"], stats["bytes_written"]) == (2, 2 * 8 * 64 * 32, 2 * 256)
    assert 2 * 75 < stats["modelled_us"] < 2 * 85, "this chip's submits cost more than twice the other's"
    traces = sorted((tools.folder / "traces").iterdir())
    assert len(traces) == 2
    for trace in traces:
        assert "chip: rk3576" in (trace / "trace.yaml").read_text() and "expect:" in (trace / "trace.yaml").read_text()
    tools.run("ork-trace", "replay", *traces)


def test_rknpu(tools):
    serves(tools, "rknpu", f"""
        npu().load().run(mask=2, slots=[(0, 0), (0, 1)])
        n = npu().load(2)
        n.put(1, words(n.product(1, window=1)))
        n.action(13)
        n.run({TWO_CORES})
        assert [n.action(op) for op in (2, 14, 16)] == [786 * 10**6, 2 * 256, 2 * 2048]
        assert n.action(17) == sum(n.action(op) for op in (14, 15, 16))
        fails('EINVAL', n.submit, mask=4)
        {POOL_LAST}n.submit(interrupt=0xC00)
        assert n.done()[0] and n.results.bytes[256:272] == ONES[:16]
    """)


def test_rknpu_counts_more_tasks_than_the_other_chip(tools):
    on_rk3576(tools, "rknpu", """
        n = npu().load(4100, linked=True)
        fails('ETIMEDOUT', n.submit)
        assert n.reply[4] == 4098
    """, "hang=4099")


def test_one_core_of_rknpu_queues_the_jobs_of_one_window(tools):
    serves(tools, "rknpu", """
        m, rounds = npu().load(), iter(range(20))
        beside_jobs(lambda: m.run(again=lambda: next(rounds, None) is not None))
    """)


def test_only_the_posted_series_names_its_chip(tools):
    serves(tools, "posted", """
        n = npu()
        assert driver_version(n.fd) == (0, 0, 0) and call(n.fd, GET_PARAM, 'IIQ', 0, 0, 0)[2] == 2
        fails('EINVAL', call, n.fd, GET_PARAM, 'IIQ', 1, 0, 0)
        fails('EINVAL', call, n.fd, GET_PARAM, 'IIQ', 0, 1, 0)
        fails('EINVAL', call, n.fd, FINI_RANGES, 'IIQQ', 1, 0, 0, 0)
    """)
    unknown = "fails('EINVAL', call, npu().fd, GET_PARAM, 'IIQ', 0, 0, 0)"
    serves(tools, "earlier", unknown)
    client(tools, "rocket", unknown)
    stderr = on_rk3576(tools, "userspace", unknown.replace("EINVAL", "ENOENT"))
    assert said(stderr, "warning: kernel rule 27", "not GET_PARAM")


def test_rocket_userspaces_series(tools):
    serves(tools, "userspace", f"""
        n = npu().load(3, linked=True)
        assert driver_version(n.fd) == (1, 6, 0)
        fails('EINVAL', n.submit, flags=8)
        fails('EINVAL', n.submit, job_size=40)
        n.run(flags=1)
        {POOL_LAST}n.submit(flags=5)
        assert n.done()[0] and n.results.bytes[256:272] == ONES[:16]
        {COPY}n.run()

        n = npu().load(2)
        junk = n.results.bytes[:256]
        n.submit()
        n.sync_ranges(PREP_RANGES, n.results, (256, 256))
        assert n.results.bytes[:512] == junk + RESULT
        n.ones.write(bytes(2048))
        n.sync_ranges(FINI_RANGES, n.ones, (0, 1024), (1024, 1024))
        n.submit(), n.sync_ranges(PREP_RANGES, n.results)
        assert n.results.bytes[:512] == bytes(512)
        for wrong in ([(64, 64), (0, 64)], [(0, 65), (64, 64)], [(4095, 2)], [(2**64 - 1, 2)]):
            fails('EINVAL', n.sync_ranges, FINI_RANGES, n.ones, *wrong)
    """)


def test_a_stalled_job_looks_successful_after_125_ms(tools):
    serves(tools, "userspace", """
        n = npu().load()
        soon = time.monotonic_ns() + 124 * 10**6
        n.submit()
        try:
            until_not_interrupted(n.wait, n.results, soon)
        except OSError as error:
            assert error.errno == errno.ETIMEDOUT or (error.errno == errno.EBUSY and time.monotonic_ns() > soon)
        else:
            raise AssertionError('the wait succeeded')
        assert n.done() == [False]
        n.run()
    """, "timeout=1")


@pytest.mark.parametrize("strict", [0, 1])
def test_opens_share_the_chip_with_two_windows_or_in_turn(tools, strict):
    stderr = on_rk3576(tools, "posted", """
        n, m = npu().load(), npu().load()
        n.run(), m.run(), n.submit(), n.run()
        m.put(0, words(m.product(window=1)))
        n.submit(), m.submit()
        assert m.done() == n.done() == [True]
    """, strict=strict)
    assert "rule 24" not in stderr


def test_a_chain_is_modelled_as_one_start(tools):
    chained, apart = (vnpu_stats(on_rk3576(tools, "userspace", f"npu().load(9, linked={flag}).run(flags={flag})",
                                           ORK_VNPU_STATS=1))["modelled_us"] for flag in (1, 0))
    assert apart - chained == pytest.approx(8 * 24.8, abs=0.2)
