"""Running a language model's blob on the simulator through the C interface, and judging its logits."""

import ctypes
import pydoc_data.topics
from typing import NamedTuple

import numpy as np
import torch

# Real prose that every Python installation has: the chapter "Execution model" of the language reference.
TEXT = " ".join(pydoc_data.topics.topics["execmodel"].split())


def logits_of(tools, blob, runs, vocabulary):
    """Each run is a list of ids that follows the last. The blob must give a row of logits for each id."""
    ork = ctypes.CDLL(tools.build / "lib" / "libork.so")
    simulator = ctypes.CDLL(tools.build / "lib" / "libork-sim.so")
    ork.ork_error_message.restype = ctypes.c_char_p
    device, model, rows = ctypes.c_void_p(), ctypes.c_void_p(), []

    def check(status):
        assert status == 0, ork.ork_error_message().decode()

    def pass_array(function, name, array):
        check(function(model, name, ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)))

    check(simulator.ork_sim_open(ctypes.byref(device)))
    check(ork.ork_model_load_file(device, bytes(blob), ctypes.byref(model)))
    for ids in runs:
        logits = np.empty((len(ids), vocabulary), np.float32)
        check(ork.ork_set_dim(model, b"T", ctypes.c_int64(len(ids))))
        pass_array(ork.ork_set_input, b"ids", np.array(ids, np.int32))
        pass_array(ork.ork_set_input, b"pos", np.array([len(rows)], np.int32))
        check(ork.ork_run(model))
        pass_array(ork.ork_get_output, b"logits", logits)
        rows.extend(logits)
    check(ork.ork_model_free(model))
    check(ork.ork_device_close(device))
    return torch.from_numpy(np.stack(rows))


def compile_for_every_row(tools, model, *flags):
    return tools.compile(model, "-D", "LOGITS=CHUNK", *flags)


def in_chunks(ids, size):
    return [ids[first:first + size] for first in range(0, len(ids), size)]


class Agreement(NamedTuple):
    divergence: float
    same_best: float

    def __str__(self):
        return f"mean KL divergence {self.divergence:.2g}, the same best token at {self.same_best:.1%} of positions"


def agreement(logits, reference):
    ours, theirs = logits.double().log_softmax(-1), reference.double().log_softmax(-1)
    return Agreement((theirs.exp() * (theirs - ours)).sum(-1).mean().item(),
                     (ours.argmax(-1) == theirs.argmax(-1)).double().mean().item())
