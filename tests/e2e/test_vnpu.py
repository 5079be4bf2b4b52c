"""The virtual kernel, through a Python client: what it serves, and each of its rules broken."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from vnpu import DRIVERS, vnpu_env, vnpu_stats

CLIENT = Path(__file__).with_name("npu_client.py")
ABORTED = -signal.SIGABRT


def preloaded(tools, command, driver, strict=0, status=0, **extra):
    # These programs are not ours, and do not free everything at exit.
    env = vnpu_env(tools, driver, strict, ASAN_OPTIONS="detect_leaks=0", **extra)
    done = subprocess.run(command, cwd=tools.folder, env={**os.environ, **env}, capture_output=True, text=True,
                          timeout=300)
    assert done.returncode == status, done.stderr
    return done


def client(tools, driver, code, strict=0, status=0, fault="", **extra):
    command = [sys.executable, "-BS", CLIENT, textwrap.dedent(code)]
    return preloaded(tools, command, driver, strict, status, ORK_VNPU_FAULT=fault, **extra).stderr


THREE_CORES = "mask=7, slots=[(0, 0), (0, 0), (0, 1), (1, 1), (2, 1)]"

# Rule, driver, what the message says, and a program that breaks the rule.
BROKEN = [
    (1, "rknpu", "before DRM_IOCTL_VERSION", "Rknpu(os.open('/dev/dri/card1', os.O_RDWR)).action(1)"),
    (1, "rocket", "'rockchip'", "fails('EINVAL', Rocket(os.open('/dev/dri/card0', os.O_RDWR)).create, 64)"),
    (3, "rknpu", "faults", "fails('ETIMEDOUT', npu().load(changes={0x1070: 4096}).submit)"),
    (3, "rocket", "faults", "n = npu().load(changes={0x4020: 1 << 30}); n.submit(); assert n.done() == [False]"),
    (3, "rknpu", "multiple of 16", "fails('ETIMEDOUT', npu().load().submit, address_shift=8)"),
    (3, "rknpu", "32 bits", "npu().load().run(address_shift=1 << 32)"),
    (3, "rknpu", "16-bit", "npu().load().run(extra_words=1 << 17)"),
    (4, "rknpu", "do not end", "n = npu().load(2); n.submit(extra_words=4, slots=[(0, 1)]); assert n.done()[0]"),
    (4, "rocket", "do not end", "n = npu().load(); n.submit(tasks=[(n.task_address(0), 122)]); assert not n.done()[0]"),
    (5, "rknpu", "0x1004", "fails('ETIMEDOUT', npu().load(changes={0x1004: 0xE}).submit)"),
    (5, "rocket", "0xe to 0x5004", "npu().load(changes={0x5004: None}).run()"),
    (5, "rknpu", "DPU_RDMA", "n = npu().load(); n.put(0, words(n.product(), enable=0xD)); n.run()"),
    (5, "rocket", "DPU_RDMA", "npu().load(changes={0x5064: None}).run()"),
    (7, "rknpu", "task_obj_addr", "fails('EINVAL', npu().load().submit, array_shift=40)"),
    (7, "rknpu", "MEM_SYNC names", "n = npu(); b = n.create(64); n.destroy(b); fails('EINVAL', n.flush, b)"),
    (8, "rknpu", "KERNEL_MAPPING", "fails('EINVAL', npu().load().submit, array_flags=0x403)"),
    (8, "rknpu", "add 0x2", "npu().load().run(array_flags=9)"),
    (8, "rknpu", "passes the end", "n = npu(); n.sync(n.create(4096), 1, 64, 4096)"),
    (9, "rknpu", "timeout of 0", "fails('ETIMEDOUT', npu().load().submit, timeout=0)"),
    (9, "rknpu", "iommu_domain_id", "n = npu().load(); n.run(domain=n.commands.object)"),
    (9, "rknpu", "task_base_addr", "npu().load().run(base=4096)"),
    (9, "rknpu", "NONBLOCK", "npu().load().run(flags=7)"),
    (9, "rknpu", "fences", "n = npu().load(); n.run(flags=0x15); assert os.read(n.reply[11], 8)"),
    (9, "rknpu", "mask 5", "fails('EINVAL', npu().load().submit, mask=5)"),
    (9, "rknpu", "mask 6", "fails('EINVAL', npu().load().submit, mask=6)"),
    (9, "rknpu", "ACTION 6", "n = npu().load(); n.action(6); n.run()"),
    (10, "rknpu", "subcore_task[3]", "fails('EINVAL', npu().load(3).submit, mask=7, slots=[(0, 1), (1, 1), (2, 1)])"),
    (10, "rknpu", "subcore_task[1]", "fails('EINVAL', npu().load().submit, mask=2)"),
    (10, "rknpu", "outside", "fails('EINVAL', npu().load().submit, slots=[(5000, 1)])"),
    (11, "rknpu", "a link asks",
     "n = npu().load(2); n.put(0, words(n.product(), link=(n.task_address(1), 128))); n.run()"),
    (11, "rknpu", "int_mask 0x100", "fails('ETIMEDOUT', npu().load().submit, interrupt=0x100)"),
    (11, "rknpu", "int_mask 0xc0", "npu().load().run(interrupt=0xC0)"),
    (11, "rknpu", "ends with 0xc00", "n = npu().load(); n.put(0, words(n.pool(), 0x60)); fails('ETIMEDOUT', n.submit)"),
    (12, "rknpu", "it writes memory",
     f"n = npu().load(3); n.put(2, words(n.product(0))); n.submit({THREE_CORES})"),
    (12, "rknpu", "it reads memory",
     f"n = npu().load(3); n.put(2, words({{**n.product(2), 0x1070: n.results.address}})); n.submit({THREE_CORES})"),
    (14, "rocket", "size 0", "fails('EINVAL', npu().describe, 0)"),
    (14, "rocket", "4 GiB", "n = npu(); n.describe(8192); fails('ENOMEM', n.describe, 2**32 - 4096)"),
    (14, "rocket", "not one of this fd's",
     "n = npu().load(); m = npu().load(); n.submit(outputs=[m.create(1).handle])"),
    (15, "rocket", "no tasks", "npu().load().submit(tasks=[])"),
    (15, "rocket", "under 8", "npu().load().submit(task_size=4)"),
    (15, "rocket", "regcmd_count is 0", "npu().load().submit(tasks=[(0, 0)])"),
    (15, "rocket", "pointer is bad", "npu().load().submit(task_pointer=8)"),
    (15, "rocket", "twice", "n = npu().load(); n.submit(outputs=[n.results.handle, n.ones.handle]); "
                            "assert n.done() == [False]"),
    (15, "rocket", "no output", "n = npu().load(); n.run(outputs=[])"),
    (15, "rocket", "without listing it", "n = npu().load(); n.run(inputs=[n.ones.handle])"),
    (15, "rocket", "as an output",
     "n = npu().load(); b = n.create(64); "
     "n.submit(inputs=[n.ones.handle, n.commands.handle, n.results.handle], outputs=[b.handle]); n.fetch(b)"),
    (18, "rocket", "is linked", "npu().load(2, linked=True).run()"),
    (18, "rocket", "only the DPU",
     "n = npu().load(2); n.put(0, words(n.pool(), 0x60)); n.submit(); assert not n.done()[1]; "
     "assert n.results.bytes[:16] == ONES[:16]"),
    (18, "rocket", "flags 0x1", "npu().load().run(job_size=48, flags=1)"),
    (18, "rocket", "200 MHz", "n = npu().load(); n.run(tasks=[(n.task_address(0), 126)] * 9000)"),
    (20, "rknpu", "another address domain", "fails('ETIMEDOUT', npu().load().submit, domain=1)"),
    (20, "rknpu", "another address domain",
     "far = Rknpu(domain=2).create(1 << 20); fails('ETIMEDOUT', npu().load(changes={0x1110: far.address}).submit)"),
    (20, "rocket", "another open",
     "m = npu(); m.create(1 << 20); far = m.create(4096); "
     "n = npu().load(changes={0x1110: far.address}); n.submit(); assert n.done() == [False]"),
    (21, "rknpu", "every later switch",
     "n = npu().load(); fails('EINVAL', n.submit, domain=16); n.run(); fails('EINVAL', n.action, 25, 1)"),
    (22, "rknpu", "imported while address domain 1",
     "n = npu(); n.action(25, 1); fails('EINVAL', call, n.fd, PRIME_IMPORT, 'IIi', 0, 0, os.memfd_create('frame'))"),
    (23, "rknpu", "ACTION 25 selects", "n = npu(); during_jobs(n, lambda: n.action(25, 1))"),
    (23, "rknpu", "MEM_SYNC selects", "m = Rknpu(domain=3); b = m.create(1); during_jobs(npu(), lambda: m.flush(b))"),
]

# These need the two copies of memory, the late jobs or the scrambling that only the strict kernel has.
BROKEN_IF_STRICT = [
    *[(2, driver, "the NPU reads", "n = npu().load(); n.ones.write(b'x', 4095); n.submit(); n.done()")
      for driver in DRIVERS],
    (2, "rknpu", "the NPU reads", "n = npu().load(); n.put(0, words(n.product(1)), flush=False); n.submit()"),
    (2, "rknpu", "the NPU writes", "n = npu().load(); n.results.write(b'x'); n.run()"),
    (2, "rknpu", "in the cache line",
     "n = npu().load(); n.put(0, words({**n.product(), 0x4020: n.results.address + 16})); "
     "n.results.write(b'x'); n.submit()"),
    *[(2, driver, "discards", "n = npu(); b = n.create(64); b.write(b'x'); n.fetch(b)") for driver in DRIVERS],
    (3, "rknpu", "faults",
     "n = npu().load(); n.put(0, words({**n.product(), 0x1110: n.results.address + 16})); n.submit()"),
    (6, "rocket", "a buffer is freed", "n = npu().load(); n.submit(); n.destroy(n.ones)"),
    (6, "rocket", "the fd is closed", "n = npu().load(); n.submit(); fd = n.fd; del n; os.close(fd); os._exit(0)"),
    (6, "rocket", "the fd is closed", "npu().load().submit()"),
    (14, "rocket", "not one of this fd's",
     "n = npu().load(); n.submit(outputs=[npu().load().results.handle]); n.done()"),
    (6, "rocket", "the fd is closed",
     "n = npu().load(); m = npu().load(); m.submit(); n.run(); fd = m.fd; del m; os.close(fd); os._exit(0)"),
    (20, "rknpu", "another address domain", "n = Rknpu(domain=1).load(); Rknpu(domain=2).load(); n.submit(domain=2)"),
    (16, "rocket", "the CPU changed",
     "n = npu().load(); n.submit(); n.fetch(n.ones); n.ones.write(b'x'); n.flush(n.ones)"),
]


def names(cases):
    return [f"{rule}-{driver}-{text}" for rule, driver, text, _ in cases]


def said(stderr, start, text):
    return any(line.startswith(f"ork-vnpu: {start}") and text in line for line in stderr.splitlines())


@pytest.mark.parametrize("rule, driver, text, code", BROKEN + BROKEN_IF_STRICT, ids=names(BROKEN + BROKEN_IF_STRICT))
def test_the_strict_kernel_aborts_on_a_broken_rule(tools, rule, driver, text, code):
    assert said(client(tools, driver, code, strict=1, status=ABORTED), f"VIOLATION: kernel rule {rule}:", text)


@pytest.mark.parametrize("rule, driver, text, code", BROKEN, ids=names(BROKEN))
def test_by_default_a_broken_rule_only_warns(tools, rule, driver, text, code):
    assert said(client(tools, driver, code), f"warning: kernel rule {rule}:", text)


def test_what_only_the_strict_kernel_can_see_passes_by_default(tools):
    for _, driver, _, code in BROKEN_IF_STRICT:
        assert "VIOLATION" not in client(tools, driver, code)


@pytest.mark.parametrize("driver", DRIVERS)
def test_registers_last_between_jobs_unless_strict(tools, driver):
    code = """
        n = npu().load()
        n.run(), n.run()
        n.results.write(bytes(256)), n.flush(n.results)
        n.put(0, words({**n.product(), 0x1070: None, 0x4020: None}))
        n.run()
    """
    client(tools, driver, code)
    assert "VIOLATION" in client(tools, driver, code, strict=1, status=ABORTED)


def test_results_reach_the_cpu_only_by_a_sync_of_their_range(tools):
    client(tools, "rknpu", """
        n = npu().load(2, linked=True)
        junk = n.results.bytes[:512]
        assert 0 not in junk and n.create(64, 0x423).bytes[:64] == bytes(64)
        n.submit()
        assert n.results.bytes[:512] == junk
        n.sync(n.results, 3, 256, 256)
        assert n.results.bytes[:512] == junk[:256] + RESULT
        n.results.write(b'x', 64)
        n.sync(n.results, 3)
        assert n.results.bytes[:192] == RESULT[:64] + b'x' + junk[:63] + RESULT[:64], 'a dirty line goes back whole'
    """, strict=1)


def test_rknpu_memory(tools):
    client(tools, "rknpu", """
        n = npu()
        a, b = n.create(5000), n.create(1)
        assert 2**31 < b.address < a.address < 2**32 and a.size == 8192
        assert a.object >> 56 == 0xFF and a.offset >= 2**32
        assert n.describe(1 << 20, handle=a.handle)[2:5] == (a.size, a.object, a.address)
        old = call(n.fd, 0xC0286442, 'IIQQQQ', 0, 0, 100, 0, 0, 0)
        longer = call(n.fd, 0xC0406442, 'IIQQQQQQQ', 0, 0, 100, 0, 0, 0, 0, 7, 7)
        assert old[2] == longer[2] == 4096 and longer[7:] == (7, 7)
        fails('EINVAL', n.describe, 0)
        fails('EINVAL', n.describe, 1, domain=16)
        fails('ENOMEM', n.describe, 2**63)
        fails('EINVAL', n.flush, n.create(64, flags=0))
        fails('EINVAL', mmap.mmap, n.fd, 16384, offset=a.offset)
        fails('ENXIO', n.create, 2 << 20, flags=0)
        fails('EINVAL', call, n.fd, 0xC0086446, 'Q', 0)
        fails('EFAULT', fcntl.ioctl, n.fd, ACTION, 8)
        a.write(b'kept')
        n.destroy(a)
        fails('EINVAL', n.destroy, a)
        assert a.bytes[:4] == b'kept', 'a mapping outlives its handle'
    """, strict=1, fault="pool=1")


def test_rknpu_actions(tools):
    client(tools, "rknpu", """
        n = npu()
        assert [n.action(op, 77) for op in (1, 2, 13, 14, 15, 16, 17, 18, 19, 22, 23, 24)] == [
            908, 10**9, 77, 77, 77, 77, 77, 1, 77, 0, 0, 0]
        assert n.action(0) and n.action(4)
        for op in (3, 5, 7, 8, 9, 10, 11, 12, 20, 21, 26):
            fails('EINVAL', n.action, op)
        n.action(25, 3)
        assert n.action(24) == 3
        fails('EINVAL', n.action, 25, 16)
    """, strict=1)


def test_each_domain_runs_its_own_jobs_and_requests_select_theirs(tools):
    stats = vnpu_stats(client(tools, "rknpu", """
        first, last = Rknpu(domain=1).load(), Rknpu(domain=15).load()
        assert first.action(24) == 15
        first.run()
        assert first.action(24) == 1
        last.destroy(last.ones)
        assert first.action(24) == 15
        first.flush(first.ones)
        assert first.action(24) == 1
        during_jobs(first, lambda: first.flush(first.ones))
    """, strict=1, ORK_VNPU_STATS=1))
    assert stats["switches"] == 5


def test_addresses_repeat_between_domains_so_a_wrong_id_may_not_fault(tools):
    assert client(tools, "rknpu", """
        a, b = Rknpu(domain=1).load(), Rknpu(domain=2).load()
        assert a.results.address == b.results.address
        a.submit(domain=2)
        assert a.done() == [False] and b.done() == [True]
    """) == ""


@pytest.mark.parametrize("fault", ["no-domains", "no-iommu"])
def test_a_driver_without_domains_ignores_ids(tools, fault):
    client(tools, "rknpu", """
        n = Rknpu(domain=1).load()
        n.action(25, 1)
        assert n.action(24) == 0
        n.run(domain=99)
    """, strict=1, fault=fault)


def test_a_patched_rocket_goes_on_after_a_pool(tools):
    code = "n = npu().load(2); n.put(0, words(n.pool(), 0x60)); n.submit(); assert n.done()[1]"
    assert "only the DPU" not in client(tools, "rocket", code, strict=1, fault="ppu-patch")


def test_a_slow_switch_drops_a_job_that_does_not_wait(tools):
    stderr = client(tools, "rknpu", """
        n = Rknpu(domain=1).load()
        time.sleep(0.001)
        n.run()
        n.domain = 0
        fails('ETIMEDOUT', n.submit, domain=1)
    """, fault="slow-switch")
    assert said(stderr, "warning: kernel rule 23:", "within 1 ms")


def test_rknpu_submits(tools):
    stderr = client(tools, "rknpu", f"""
        npu().load(3).run({THREE_CORES})
        npu().load(2).run(mask=3, slots=[(0, 1), (1, 1)])
        npu().load().run(mask=4, slots=[(0, 0), (0, 0), (0, 1)])
        npu().load(4097, linked=True).run()
        n, cores = npu().load(), set()
        for _ in range(20):
            n.run(mask=0, number=3, slots=[(0, 1)] * 3)
            cores.add(n.reply[10])
        assert cores == {{1, 2, 4}} and n.reply[4] == 3 and n.reply[9] > 0
        n.put(0, words(n.pool(), 0x60))
        n.submit(interrupt=0xC00)
        for wrong in (dict(flags=4), dict(number=0), dict(mask=8)):
            fails('EINVAL', n.submit, **wrong)
        n = npu().load(2)
        fails('ETIMEDOUT', n.submit)
        assert n.done() == [True, False], 'only a link leads to the second task'
    """, strict=1)
    assert said(stderr, "warning: kernel rule 9", "PC flag") and said(stderr, "warning: kernel rule 11", "hangs")


@pytest.mark.parametrize("fault, code", [
    ("old", "n = npu().load(); n.run(); assert n.action(1) == 803 and n.reply[9] == 0; fails('EINVAL', n.action, 24)"),
    ("old,signal", "fails('EINTR', npu().load().submit)"),
    ("no-iommu", "n = npu().load(); n.run(); assert not n.action(18); fails('EINVAL', n.create, 1 << 29)"),
    ("two-cores",
     f"n = npu().load(3); fails('EINVAL', n.submit, {THREE_CORES}); n.submit(mask=3, slots=[(0, 1), (1, 1)])"),
    ("reset=2", "n = npu().load(); n.run(); fails('EINVAL', n.submit); n.run()"),
    ("timeout=1", "n = npu().load(); fails('ETIMEDOUT', n.submit); assert n.done() == [False]; n.run()"),
    ("hang=2", "n = npu().load(3, linked=True); fails('ETIMEDOUT', n.submit); assert n.done() == [True, False, False]"),
    ("hang=2", f"n = npu().load(3); fails('ETIMEDOUT', n.submit, {THREE_CORES}); assert n.done()[0] > n.reply[4]"),
    ("full=2", "n = npu(); n.create(1); fails('ENOMEM', n.create, 1); fails('ENOMEM', n.create, 1)"),
    ("", "n = npu(); assert n.describe(3 << 20)[4] % (4 << 20) and n.describe(3 << 20, flags=3)[4] % (4 << 20) == 0"),
    ("0.9.6", "n = npu(); assert n.action(1) == 906 and n.describe(3 << 20)[4] % (4 << 20) == 0"),
    ("largest=2", "n = npu(); n.describe(2 << 20); fails('EFAULT', n.describe, 3 << 20, flags=3)"),
    ("cached=4094",
     "n = npu(); fails('EFAULT', n.describe, 4 << 20); n.describe(4 << 20, flags=3); n.describe(4 << 20)"),
    ("alloc=2", "n = npu(); n.create(1); fails('ENOMEM', n.create, 1); n.create(1)"),
    ("ioctl=3,errno=1", "n = npu(); n.action(1); fails('EPERM', n.action, 1); n.action(1)"),
    ("node=3", "assert os.minor(os.fstat(npu().fd).st_rdev) == 3 and len(os.listdir('/dev/dri')) == 8"),
])
def test_rknpu_variants_and_faults(tools, fault, code):
    client(tools, "rknpu", code, strict=1, fault=fault)


def test_only_one_buffer_over_a_gibibyte_fits_on_0_9_6(tools):
    client(tools, "rknpu", "n = npu(); n.describe(1100 << 20); n.describe(1100 << 20)")
    client(tools, "rknpu", "n = npu(); n.describe(1100 << 20); fails('EFAULT', n.describe, 1100 << 20)", fault="0.9.6")


@pytest.mark.parametrize("driver, fault, text, code", [
    ("rknpu", "ram=1,swap=64", "swap is no room", "npu().describe(2 << 20)"),
    ("rocket", "interrupt=1", "SIGINT", "import signal; signal.signal(2, signal.SIG_DFL); npu().load().run()"),
    ("rocket", "no-zero", "faults", "npu().load().run()"),
    # A loaded machine may stall for longer than a job lingers, though not every time.
    ("rocket", "", "just after a job", """
        for _ in range(50):
            n = npu().load()
            n.ones.bytes.close(), n.results.bytes.close(), n.commands.bytes.close()
            n.submit(), n.fetch(n.results), os.close(n.fd)
     """),
])
def test_what_harms_a_board_is_caught(tools, driver, fault, text, code):
    assert said(client(tools, driver, code, strict=1, status=ABORTED, fault=fault), "VIOLATION", text)


def test_an_old_rknpu_does_not_cut_a_long_range(tools):
    stderr = client(tools, "rknpu", "npu().load(4096).submit()", strict=1, status=ABORTED, fault="old")
    assert said(stderr, "VIOLATION: kernel rule 13", "4096 tasks")


def test_rocket_memory_and_waits(tools):
    stderr = client(tools, "rocket", """
        n, other = npu().load(), npu().load()
        assert n.ones.address == other.ones.address == 0
        fails('ENOENT', n.flush, other.ones)
        fails('ENOENT', n.wait, other.ones)
        fails('EINVAL', call, n.fd, FINI_BO, 'II', n.ones.handle, 1)
        fails('EINVAL', n.submit, reserved=1)
        fails('EINVAL', n.submit, job_size=32)
        fails('EFAULT', call, n.fd, SUBMIT_JOBS, 'QIIQ', 8, 1, 40, 0)
        call(n.fd, SUBMIT_JOBS, 'QIIQ', 0, 0, 0, 0)
        n.run(job_size=64, task_size=24)
        for deadline in (0, 10**6):
            n.submit()
            assert n.wait(n.ones, 0) == 0, 'nothing waits for a reader'
            fails('EBUSY', n.wait, n.results, deadline)
            assert n.wait(n.results, 0) == 0
        answers = set()
        for _ in range(40):
            n.submit()
            try:
                answers.add(min(n.wait(n.results), 1))
            except InterruptedError:
                answers.add('EINTR')
        assert answers == {0, 1, 'EINTR'} and n.done() == [True]
    """, strict=1)
    assert said(stderr, "warning: kernel rule 17", "not a duration")


@pytest.mark.parametrize("strict", [0, 1])
def test_a_rocket_job_times_out_in_silence(tools, strict):
    stderr = client(tools, "rocket", "n = npu().load(); n.submit(); assert n.done() == [False]; n.run()", strict,
                    fault="timeout=1")
    assert "rule 19" not in stderr


def test_prime(tools):
    share = """
        n, other = npu().load(), npu().load()
        fd = call(n.fd, PRIME_EXPORT, 'IIi', n.ones.handle, os.O_RDWR, 0)[2]
        assert os.lseek(fd, 0, os.SEEK_END) == 4096 and mmap.mmap(fd, 4096)[:] == ONES
        handle = call(other.fd, PRIME_IMPORT, 'IIi', 0, 0, fd)[0]
        assert call(other.fd, PRIME_IMPORT, 'IIi', 0, 0, fd)[0] == handle
        fails('EINVAL', call, other.fd, PRIME_IMPORT, 'IIi', 0, 0, os.memfd_create('foreign'))
        os.close(fd)
        n.destroy(n.ones)
    """
    client(tools, "rknpu", share + """
        assert other.create(0, handle=handle).address == n.ones.address
        other.put(0, words({**other.product(), 0x1070: n.ones.address}))
        other.run()
    """, strict=1)
    client(tools, "rocket", share + "    call(other.fd, FINI_BO, 'II', handle, 0)", strict=1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_dup_fork_and_threads(tools, driver):
    client(tools, driver, """
        import concurrent.futures, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        n = npu().load()
        first, n.fd = n.fd, os.dup(n.fd)
        os.close(first)
        n.run()
        child = os.fork()
        if child == 0:
            npu().load().run()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        n.run()
        handles = [n.describe(1) for _ in range(400)]
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: npu().load().run(), range(40)))
    """, strict=1)


def test_global_names_and_statx(tools):
    client(tools, "rknpu", """
        import stat
        GEM_FLINK, AT_FDCWD, STATX_TYPE, MODE_OFFSET = 0xC008640A, -100, 1, 28
        n = npu().load()
        names = {call(n.fd, GEM_FLINK, 'II', handle, 0)[1] for handle in (n.ones.handle, n.create(16).handle)}
        assert len(names - {0}) == 2
        fails('ENOENT', call, n.fd, GEM_FLINK, 'II', 999, 0)
        status = ctypes.create_string_buffer(256)
        assert ctypes.CDLL(None).statx(AT_FDCWD, b'/dev/dri/card1', 0, STATX_TYPE, status) == 0
        assert stat.S_ISCHR(struct.unpack_from('H', status, MODE_OFFSET)[0])
    """, strict=1)


def test_every_way_to_open_and_map(tools):
    client(tools, "rknpu", """
        import stat
        libc, path = ctypes.CDLL(None), b'/dev/dri//./renderD129'
        for name in ('open', 'open64', '__open_2', '__open64_2'):
            assert driver_name(libc[name](path, 2)) == 'rknpu'
        for name in ('openat', 'openat64', '__openat_2', '__openat64_2'):
            assert driver_name(libc[name](-100, path, 2)) == 'rknpu'
        libc.fopen.restype = ctypes.c_void_p
        assert driver_name(libc.fileno(ctypes.c_void_p(libc.fopen(path, b'r+')))) == 'rknpu'
        with open(path, 'r+b') as file:
            assert driver_name(file) == 'rknpu' and stat.S_ISCHR(os.fstat(file.fileno()).st_mode)
        n = npu().load()
        for function in (libc.mmap, libc.mmap64):
            function.restype = ctypes.c_void_p
            address = function(None, ctypes.c_size_t(4096), 1, 1, n.fd, ctypes.c_int64(n.ones.offset))
            assert ctypes.string_at(address, 4096) == ONES
        status = ctypes.create_string_buffer(256)
        assert libc['__xstat64'](1, path, status) == 0 and libc.access(path, 6) == 0
        assert libc.scandir(b'/dev/dri', status, None, None) == 4
        assert libc.glob(b'/dev/dri/card*', 0, None, status) == 0 and status.raw[0] == 2
        with open('plain', 'w') as file:
            file.write('text')
        assert os.stat('plain').st_size == 4 and os.listdir('.') == ['plain'] and os.access('plain', os.W_OK)
    """)


@pytest.mark.parametrize("driver, folder, name", [("rknpu", "dri", "card1"), ("rocket", "accel", "accel0")])
def test_nodes_are_reached_from_their_folder(tools, driver, folder, name):
    client(tools, driver, f"""
        import stat
        dev, held = os.open('/dev', os.O_RDONLY), os.dup(os.open('/dev/{folder}', os.O_RDONLY | os.O_DIRECTORY))
        assert os.listdir(held) == os.listdir('/dev/{folder}') and 'null' in os.listdir(dev)
        assert os.path.samestat(os.fstat(held), os.stat('/dev/{folder}'))
        for start, path in [(held, '{name}'), (dev, '{folder}/{name}')]:
            assert driver_name(os.open(path, os.O_RDWR, dir_fd=start)) == '{driver}'
            assert stat.S_ISCHR(os.stat(path, dir_fd=start).st_mode) and os.access(path, os.W_OK, dir_fd=start)
        fails('ENOENT', os.open, 'null', os.O_RDWR, dir_fd=held)
        fails('ENOENT', os.open, '{name}', os.O_RDWR, dir_fd=dev)
    """)


def test_libdrm_finds_the_driver_by_name(tools):
    client(tools, "rknpu", "assert driver_name(ctypes.CDLL('libdrm.so.2').drmOpen(b'rknpu', None)) == 'rknpu'")


def test_paths_look_like_a_boards(tools):
    client(tools, "rocket", """
        assert os.path.isdir('/dev/accel/') and os.path.exists('/dev/accel/accel0')
        assert not os.path.exists('/dev/accel/accel1') and not os.path.exists('/dev/rknpu')
        assert glob.glob('/dev/accel/*') == ['/dev/accel/accel0']
        assert open('/proc/device-tree/compatible').read().endswith('rockchip,rk3588\\0')
    """)
    done = preloaded(tools, ["sh", "-c", "test ! -e /dev/accel && echo /dev/dri/card* && ls -l /dev/dri"], "rknpu")
    assert done.stdout.startswith("/dev/dri/card0 /dev/dri/card1\n") and "226, 129" in done.stdout and not done.stderr


def test_a_warning_is_shown_once(tools):
    stderr = client(tools, "rknpu", "n = npu().load(); [n.run(flags=7) for _ in range(50)]")
    assert len(stderr.splitlines()) == 2 and "49 more warnings" in stderr


def test_task_rules_and_leaks_abort_only_at_level_2(tools):
    code = "npu().load(changes={0x1010: 0x60}).run()"
    stderr = client(tools, "rknpu", code, strict=1)
    assert said(stderr, "warning: task rule", "task 0") and said(stderr, "warning: kernel rule 6", "leaked 3 buffers")
    assert said(client(tools, "rknpu", code, strict=2, status=ABORTED), "VIOLATION: task rule", "task 0")
    assert said(client(tools, "rocket", "npu()", strict=2, status=ABORTED), "VIOLATION: kernel rule 6", "1 fds")


@pytest.mark.parametrize("driver", DRIVERS)
def test_stats(tools, driver):
    stats = vnpu_stats(client(tools, driver, """
        n = npu().load(2, linked=os.environ['ORK_VNPU'] == 'rknpu')
        n.run(), n.run(), n.run()
        n.destroy(n.ones)
        n.results.bytes.close(), n.commands.bytes.close()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(n.ones))
    """, ORK_VNPU_STATS=1))
    assert (stats["submits"], stats["tasks"], stats["macs"]) == (3, 6, 6 * 4 * 64 * 32)
    assert (stats["bytes_read"], stats["bytes_written"]) == (6 * (512 + 4096), 6 * 256)
    assert stats["roofline_us"] == pytest.approx(3 * (30 + 2 * (1 + 4864 / 11000)), abs=0.1)
    assert stats["modelled_us"] > 0 and stats["warnings"] == 0
    assert (stats["leaked_buffers"], stats["leaked_mappings"], stats["leaked_fds"]) == (2, 1, 1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_recording_replays(tools, driver):
    client(tools, driver, """
        n = npu().load(3, linked=os.environ['ORK_VNPU'] == 'rknpu')
        unrelated = n.create(1 << 20)
        os.chdir('/')
        n.run()
        n.ones = n.create(65 << 20)
        n.ones.write(ONES, 1 << 20)
        n.ones.address += 1 << 20
        n.results.write(bytes(768))
        n.put(2, words(n.product(2)))
        n.submit(**({'slots': [(2, 1)]} if isinstance(n, Rknpu) else {'tasks': [(n.task_address(2), 126)]}))
    """, ORK_VNPU_RECORD="traces")
    traces = sorted((tools.folder / "traces").iterdir())
    assert [trace.name for trace in traces] == ["0000", "0001"]
    for trace in traces:
        text = (trace / "trace.yaml").read_text()
        assert "expect:" in text and text.count("size: 4096,") == text.count("iova:") == 3
    tools.run("ork-trace", "replay", *traces)


@pytest.mark.parametrize("driver, extra, text", [
    ("rknn", {}, "rknpu or rocket"),
    ("rknpu", {"ORK_VNPU_STRICT": "yes"}, "from 0 to 2"),
    ("rknpu", {"ORK_VNPU_FAULT": "old,timeot=1"}, "'timeot=1', which is none of"),
    ("rknpu", {"ORK_VNPU_FAULT": "ioctl"}, "needs =N"),
    ("rknpu", {"ORK_VNPU_FAULT": "node=16"}, "at most 15"),
    ("rknpu", {"ORK_VNPU_CHIP": "rk3568"}, "'rk3568'; it takes rk3588 or rk3576"),
    ("rocket", {"ORK_VNPU_FAULT": "userspace=6"}, "not imitated for the rk3588"),
    ("rknpu", {"ORK_VNPU_FAULT": "old=1"}, "takes no value"),
])
def test_a_wrong_setting_is_refused(tools, driver, extra, text):
    assert text in preloaded(tools, ["true"], driver, status=2, **extra).stderr


def test_without_a_driver_it_does_nothing_and_says_so(tools):
    assert "set ORK_VNPU" in client(tools, "", "assert not os.path.exists('/dev/dri/card14')", fault="node=14")
