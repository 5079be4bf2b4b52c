"""A client of both kernel drivers, written as other projects' are: it shares no definition with ours.

`python3 npu_client.py CODE` runs CODE with this module's names in scope.
"""

import ctypes
import errno
import fcntl
import glob
import mmap
import os
import struct
import sys
import threading
import time

import rk3576_tasks

VERSION, GEM_CLOSE, PRIME_EXPORT, PRIME_IMPORT = 0xC0406400, 0x40086409, 0xC00C642D, 0xC00C642E
ACTION, SUBMIT, MEM_CREATE, MEM_MAP, MEM_DESTROY, MEM_SYNC = (
    0xC0086440, 0xC0686441, 0xC0306442, 0xC0106443, 0xC0106444, 0xC0206445)
CREATE_BO, SUBMIT_JOBS, PREP_BO, FINI_BO = 0xC0186440, 0x40186441, 0x40106442, 0x40086443
GET_PARAM, PREP_RANGES, FINI_RANGES = 0xC0106444, 0x40206444, 0x40186445

TARGETS = {1: 0x0201, 3: 0x0801, 4: 0x1001, 5: 0x2001, 6: 0x4001, 7: 0x8001}

# fp16 [4, 64] x [64, 32] -> fp16, in cubes.
PRODUCT = {
    0x4004: 0xE, 0x5004: 0xE, 0x100C: 0x120, 0x1010: 0x50, 0x1014: 9, 0x1020: 0x10004, 0x1024: 0x3F0040, 0x1028: 1,
    0x102C: 4, 0x1030: 0x1000, 0x1034: 0x80, 0x1038: 0x1010020, 0x1040: 0xB1, 0x1044: 2, 0x104C: 0xB,
    0x1078: 0xF000F, 0x107C: 4, 0x1084: 0x10004, 0x1088: 0x40, 0x3010: 0x201, 0x3014: 0x30000, 0x3018: 0x1F,
    0x400C: 0x1E4, 0x4010: 0x48000002, 0x4024: 0x40, 0x4034: 3, 0x403C: 0x1F001F, 0x4040: 0x53, 0x4050: 0x126,
    0x4058: 0x1F, 0x405C: 0x30000, 0x4060: 0x53, 0x4070: 0x383, 0x4078: 1, 0x4084: 0x10001, 0x40C0: 0x80,
    0x5010: 3, 0x5014: 0x1F, 0x5034: 1, 0x5044: 0x7818, 0x5068: 0x1010101,
    **dict.fromkeys(range(0x1050, 0x1060, 4), 0x10000),
    **dict.fromkeys([0x1060, 0x1064, 0x1068, 0x1074, 0x1080, 0x1100, 0x1104, *range(0x1140, 0x1188, 4), 0x301C,
                     0x3030, 0x4014, 0x4030, 0x4038, 0x4044, 0x4048, 0x404C, 0x4054, 0x4064, 0x4068, 0x406C, 0x4074,
                     0x407C, 0x4080, 0x4088, *range(0x4090, 0x40B0, 4), 0x40C4, *range(0x4100, 0x4130, 4), 0x500C,
                     0x5018, 0x501C, 0x5020, 0x5028, 0x502C, 0x5038, 0x5040, 0x5048, 0x504C, 0x5064, 0x506C], 0),
}

# The maximum of 2 x 2 pixels of 8 fp16 channels.
POOL = {
    0x6004: 0xE, 0x7004: 0xE, 0x600C: 1, 0x6010: 1, 0x6014: 7, 0x6018: 0, 0x601C: 0, 0x6020: 7, 0x6024: 0x11,
    0x6034: 0x110101, 0x6038: 0, 0x603C: 0, 0x6040: 0, 0x6044: 0, 0x6048: 0, 0x607C: 16, 0x6084: 18, 0x60DC: 3,
    0x700C: 1, 0x7010: 1, 0x7014: 7, 0x7024: 32, 0x7028: 64, 0x7030: 2,
}

TASK_BYTES, RESULT_BYTES = 1024, 256
ONES = struct.pack("<e", 1) * 2048
RESULT = struct.pack("<e", 64) * 128
JOB_BYTES = 40

ON_RK3576 = os.environ.get("ORK_VNPU_CHIP") == "rk3576"
if ON_RK3576:
    TASK_BYTES, ONES, RESULT, JOB_BYTES = 1152, rk3576_tasks.OPERANDS, rk3576_tasks.RESULT, 48


def call(fd, request, layout, *values):
    """Returns the struct's members after the ioctl."""
    data = bytearray(struct.pack("<" + layout, *values))
    fcntl.ioctl(fd, request, data)
    return struct.unpack("<" + layout, data)


def fails(name, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except OSError as error:
        assert errno.errorcode[error.errno] == name, error
    else:
        raise AssertionError(f"no {name}")


def until_not_interrupted(function, *arguments):
    while True:
        try:
            return function(*arguments)
        except InterruptedError:
            pass


def driver_name(fd):
    name = ctypes.create_string_buffer(b"#" * 15)
    length = call(fd, VERSION, "iii4xQQQQQQ", 0, 0, 0, 15, ctypes.addressof(name), 0, 0, 0, 0)[3]
    assert name.raw[length:length + 1] == b"#", "a NUL was written"
    return name.raw[:length].decode()


def driver_version(fd):
    return call(fd, VERSION, "iii4xQQQQQQ", *[0] * 9)[:3]


def find_node(pattern, driver):
    for path in sorted(glob.glob(pattern)):
        fd = os.open(path, os.O_RDWR)
        if driver_name(fd) == driver:
            return fd
        os.close(fd)
    raise FileNotFoundError(driver)


def words(registers, enable=0x1D, link=None, starts=()):
    """A task. A register whose value is None is left out; `link` is the next task's address and word count.

    With `starts` it ends by starting those blocks, and has no trailer.
    """
    order = sorted(registers, key=lambda offset: (offset & 0xFFF != 4, offset))
    if ON_RK3576:
        order = rk3576_tasks.order(registers)
    body = [TARGETS[r >> 12] << 48 | registers[r] << 16 | r for r in order if registers[r] is not None]
    address, count = link or (0, 2)
    trailer = [0x0101 << 48 | address << 16 | 0x10 if link else 0, 0x0101 << 48 | ((count + 1) // 2 - 1) << 16 | 0x14,
               0x0041 << 48, 0x0081 << 48 | enable << 16 | 8]
    if starts:
        trailer = [TARGETS[block] << 48 | enable << 16 | block << 12 | 8 for block in starts]
    return struct.pack(f"<{len(body) + len(trailer)}Q", *body, *trailer)


class Buffer:
    def __init__(self, fd, handle, size, address, offset, kernel_object=0):
        self.handle, self.size, self.address, self.offset, self.object = handle, size, address, offset, kernel_object
        self.bytes = mmap.mmap(fd, size, offset=offset)

    def write(self, data, at=0):
        self.bytes[at:at + len(data)] = data


class Client:
    """Task i multiplies ones by ones, and writes result i."""

    def load(self, count=1, changes=None, linked=False):
        self.ones, self.results = self.create(len(ONES)), self.create(count * RESULT_BYTES)
        self.commands = self.create(count * TASK_BYTES)
        self.ones.write(ONES)
        self.flush(self.ones)
        self.counts = [0] * count
        word_count = len(words(self.product())) // 8
        for i in range(count):
            link = (self.task_address(i + 1), word_count) if linked and i + 1 < count else None
            self.put(i, words({**self.product(i), **(changes or {})}, link=link), flush=False)
        self.flush(self.commands)
        return self

    def result_address(self, i):
        return self.results.address + i * RESULT_BYTES

    def product(self, i=0, window=0):
        if ON_RK3576:
            return rk3576_tasks.product(self.ones.address, self.result_address(i), window)
        return self.rk3588_product(i)

    def rk3588_product(self, i=0):
        return {**PRODUCT, 0x1070: self.ones.address, 0x1110: self.ones.address, 0x4020: self.result_address(i)}

    def pool(self, i=0):
        if ON_RK3576:
            return rk3576_tasks.pool(self.ones.address, self.result_address(i))
        return {**POOL, 0x701C: self.ones.address, 0x6070: self.result_address(i)}

    def copy(self, i=0):
        return rk3576_tasks.copy(self.ones.address, self.result_address(i))

    def task_address(self, i):
        return self.commands.address + i * TASK_BYTES

    def put(self, i, task, flush=True):
        self.commands.write(task.ljust(TASK_BYTES, b"\0"), i * TASK_BYTES)
        self.counts[i] = len(task) // 8
        if flush:
            self.flush(self.commands)

    def done(self):
        """For each task, whether its result is there."""
        self.fetch(self.results)
        return [self.results.bytes[i * RESULT_BYTES:(i + 1) * RESULT_BYTES] == RESULT for i in range(len(self.counts))]

    def run(self, **options):
        self.submit(**options)
        assert all(self.done())


class Rknpu(Client):
    def __init__(self, fd=None, domain=0):
        self.fd = fd or find_node("/dev/dri/card*", "rknpu")
        self.domain = domain

    def action(self, operation, value=0):
        return call(self.fd, ACTION, "II", operation, value)[1]

    def describe(self, size, flags=0x403, handle=0, domain=None):
        domain = self.domain if domain is None else domain
        return call(self.fd, MEM_CREATE, "IIQQQQiI", handle, flags, size, 0, 0, 0, domain, 0)

    def create(self, size, flags=0x403, **options):
        handle, _, size, kernel_object, address, *_ = self.describe(size, flags, **options)
        offset = call(self.fd, MEM_MAP, "IIQ", handle, 0, 0)[2]
        return Buffer(self.fd, handle, size, address, offset, kernel_object)

    def destroy(self, buffer):
        call(self.fd, MEM_DESTROY, "IIQ", buffer.handle, 0, buffer.object)

    def sync(self, buffer, flags, offset=0, size=None):
        call(self.fd, MEM_SYNC, "IIQQQ", flags, 0, buffer.object, offset, buffer.size if size is None else size)

    def flush(self, buffer):
        self.sync(buffer, 1)

    def fetch(self, buffer):
        self.sync(buffer, 2)

    def submit(self, flags=5, timeout=6000, number=1, mask=1, slots=None, domain=None, base=0, fence=-1,
               array_flags=0x40B, array_shift=0, interrupt=0x300, extra_words=0, address_shift=0, again=lambda: False):
        domain = self.domain if domain is None else domain
        array = self.create(40 * len(self.counts), array_flags)
        array.write(b"".join(struct.pack("<8IQ", 0, 0, 0, interrupt, 0x1FFFF, 0, count - 4 + extra_words, 0,
                                         self.task_address(i) + address_shift) for i, count in enumerate(self.counts)))
        ranges = [value for slot in (slots or [(0, len(self.counts))]) for value in slot]
        layout = struct.Struct("<5IiQQQqIi10I")
        request = ctypes.create_string_buffer(layout.pack(
            flags, timeout, 0, number, 0, 0, array.object + array_shift, domain, base, 0, mask, fence, *ranges,
            *[0] * (10 - len(ranges))), layout.size)
        # Unlike fcntl's, this call shows the reply to a request that fails.
        ioctl = ctypes.CDLL(None, use_errno=True).ioctl
        while True:
            failed = ioctl(self.fd, ctypes.c_ulong(SUBMIT), request) < 0
            if failed or not again():
                break
        self.reply = layout.unpack(request)
        if failed:
            raise OSError(ctypes.get_errno(), "SUBMIT")
        self.destroy(array)


class Rocket(Client):
    def __init__(self, fd=None):
        self.fd = fd or find_node("/dev/accel/accel*", "rocket")

    def describe(self, size):
        return call(self.fd, CREATE_BO, "IIQQ", size, 0, 0, 0)

    def create(self, size):
        _, handle, address, offset = self.describe(size)
        return Buffer(self.fd, handle, size, address, offset)

    def destroy(self, buffer):
        call(self.fd, GEM_CLOSE, "II", buffer.handle, 0)

    def flush(self, buffer):
        call(self.fd, FINI_BO, "II", buffer.handle, 0)

    def wait(self, buffer, deadline=None):
        deadline = time.monotonic_ns() + 10**10 if deadline is None else deadline
        return fcntl.ioctl(self.fd, PREP_BO, bytearray(struct.pack("<IIq", buffer.handle, 0, deadline)))

    def fetch(self, buffer):
        return until_not_interrupted(self.wait, buffer)

    def sync_ranges(self, request, buffer, *ranges):
        array = ctypes.create_string_buffer(b"".join(struct.pack("<QQ", *pair) for pair in ranges))
        rest = [time.monotonic_ns() + 10**10, 0] if request == PREP_RANGES else [0]
        until_not_interrupted(call, self.fd, request, "IIQ" + "Q" * len(rest), buffer.handle, len(ranges),
                              ctypes.addressof(array), *rest)

    def submit(self, inputs=None, outputs=None, tasks=None, task_size=8, job_size=JOB_BYTES, flags=0, reserved=0,
               task_pointer=None):
        tasks = [(self.task_address(i), count) for i, count in enumerate(self.counts)] if tasks is None else tasks
        inputs = [self.ones.handle, self.commands.handle] if inputs is None else inputs
        outputs = [self.results.handle] if outputs is None else outputs
        arrays = [ctypes.create_string_buffer(data) for data in (
            b"".join(struct.pack("<II", *task).ljust(task_size, b"#") for task in tasks),
            struct.pack(f"<{len(inputs)}I", *inputs), struct.pack(f"<{len(outputs)}I", *outputs))]
        pointers = [ctypes.addressof(array) for array in arrays]
        job = ctypes.create_string_buffer(struct.pack("<3Q6I", task_pointer or pointers[0], *pointers[1:], len(tasks),
                                                      task_size, len(inputs), len(outputs), flags, 0), 64)
        call(self.fd, SUBMIT_JOBS, "QIIQ", ctypes.addressof(job), 1, job_size, reserved)


def during_jobs(client, act):
    """Calls `act` again and again, while another thread has the NPU run long jobs."""
    client.load(4000, linked=True)
    jobs = threading.Thread(target=lambda: [client.submit() for _ in range(3)])
    jobs.start()
    while jobs.is_alive():
        act()
        time.sleep(0.001)


def beside_jobs(act):
    """Calls `act` once, while another thread keeps core 0 of rknpu busy."""
    over, client = threading.Event(), Rknpu().load(100, linked=True)
    jobs = threading.Thread(target=lambda: client.submit(again=lambda: not over.is_set()))
    jobs.start()
    try:
        act()
    finally:
        over.set()
        jobs.join()


def npu():
    return Rknpu() if os.environ["ORK_VNPU"] == "rknpu" else Rocket()


if __name__ == "__main__":
    exec(sys.argv[1])
    time.sleep(0.002)  # So that rocket has freed the last job.
