"""Compiles and runs many models with one start of tests/run_models."""

import io
import subprocess
from dataclasses import dataclass, field, replace

import numpy as np

# By ork_type.
DTYPES = {0: np.float32, 1: np.float16, 3: np.int32, 4: np.int8, 8: np.uint8, 9: np.bool_, 10: np.int64}


@dataclass
class Job:
    model: object  # A path, or the file's bytes.
    inputs: dict = field(default_factory=dict)
    defines: tuple = ()
    shapes: tuple = ()
    dims: tuple = ()
    emits_source: bool = False  # The model is printed as a source, and that is compiled.


@dataclass
class Outcome:
    status: str  # "ran", "refused" by the importer, or "failed" after that.
    message: str
    outputs: dict


def read_outcome(path):
    stream = io.BytesIO(path.read_bytes())
    status = stream.readline().decode().strip()
    if status != "ran":
        return Outcome(status, stream.read().decode(errors="replace"), {})
    outputs = {}
    while name := stream.readline():
        kind, size, *shape = map(int, stream.readline().split())
        outputs[name[:-1].decode()] = np.frombuffer(stream.read(size), DTYPES[kind]).reshape(shape)
    return Outcome(status, "", outputs)


def run_jobs(tools, jobs):
    """Takes a dict of jobs, and gives one of their outcomes."""
    lines = []
    for index, job in enumerate(jobs.values()):
        model = job.model
        if isinstance(model, bytes):
            model = tools.folder / f"{index}.onnx"
            model.write_bytes(job.model)
        records = (f"{array.nbytes} {name}\n".encode() + array.tobytes() for name, array in job.inputs.items())
        (tools.folder / f"{index}.in").write_bytes(b"".join(records))
        kinds = {"D": job.defines, "S": job.shapes, "V": job.dims, "E": [""] * job.emits_source, "T": [tools.chip]}
        settings = [letter + setting for letter, listed in kinds.items() for setting in listed]
        lines.append("\t".join([str(model), f"{index}.in", f"{index}.out", *settings]) + "\n")
    done = subprocess.run([tools.build / "tests" / "run_models"], input="".join(lines), cwd=tools.folder,
                          capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0 and not done.stderr, f"after {len(list(tools.folder.glob('*.out')))} jobs: {done}"
    return {name: read_outcome(tools.folder / f"{index}.out") for index, name in enumerate(jobs)}


def source_faults(tools, jobs, outcomes):
    """How the models that ran differ from their printed sources, whose results must be the very same."""
    ran = {name: replace(job, emits_source=True) for name, job in jobs.items() if outcomes[name].status == "ran"}
    return [f"{name}, as a source: {fault}" for name, outcome in run_jobs(tools, ran).items()
            if (fault := fault_of(outcome, outcomes[name].outputs, tolerance=0))]


def fault_of(outcome, wanted, tolerance=0.01):
    """Why the outputs are wrong, or None. Floats may be off by a share of the output's largest magnitude."""
    if outcome.status != "ran":
        return f"{outcome.status}: {outcome.message}"
    if outcome.outputs.keys() != wanted.keys():
        return f"it has the outputs {list(outcome.outputs)}"
    for name, expected in wanted.items():
        got = outcome.outputs[name]
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            return f"{name} is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
        allowed = 0
        if expected.dtype.kind == "f":
            allowed = tolerance * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        if not np.allclose(got.astype(np.float64), expected.astype(np.float64), rtol=0, atol=allowed, equal_nan=True):
            return f"{name} starts {got.ravel()[:8]}, not {expected.ravel()[:8]}"
    return None
