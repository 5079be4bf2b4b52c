"""threads_client.py LIBORK BLOB MASK...: a thread for each mask runs its own model of the blob, on one NPU device.

The input "x" comes from x.bin, and the output "y" is as long as y.bin. Prints a digest of each distinct result.
"""

import concurrent.futures
import ctypes
import hashlib
import sys
import threading

RUNS = 6

libork = ctypes.CDLL(sys.argv[1])
libork.ork_error_message.restype = ctypes.c_char_p
all_loaded = threading.Barrier(len(sys.argv[3:]), timeout=60)


class ModelOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("core_mask", ctypes.c_uint64)]


def check(status):
    assert status == 0, libork.ork_error_message()


def run_model(device, mask, x, y_bytes):
    model, y, digests = ctypes.c_void_p(), ctypes.create_string_buffer(y_bytes), set()
    options = ModelOptions(ctypes.sizeof(ModelOptions), mask)
    check(libork.ork_model_load_file_with(device, sys.argv[2].encode(), ctypes.byref(options), ctypes.byref(model)))
    check(libork.ork_set_input(model, b"x", x, ctypes.c_size_t(len(x))))
    all_loaded.wait()
    for _ in range(RUNS):
        check(libork.ork_run(model))
        check(libork.ork_get_output(model, b"y", y, ctypes.c_size_t(y_bytes)))
        digests.add(hashlib.sha256(y.raw).hexdigest())
    check(libork.ork_model_free(model))
    return digests


def main():
    with open("x.bin", "rb") as given, open("y.bin", "rb") as expected:
        x, y_bytes = given.read(), len(expected.read())
    device = ctypes.c_void_p()
    check(libork.ork_device_open(None, ctypes.byref(device)))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda mask: run_model(device, int(mask), x, y_bytes), sys.argv[3:]))
    check(libork.ork_device_close(device))
    print(*set().union(*results))


if __name__ == "__main__":
    main()
