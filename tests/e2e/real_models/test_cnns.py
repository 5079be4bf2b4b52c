"""Convolutional networks from ONNX files, against ONNX Runtime, on real photographs."""

import functools

import cnns
import numpy as np
import pytest
from compiled import relative_error, report

CLASSIFIERS = ["mobilenetv2", "resnet18", "resnet50"]
# Frames a second that the vendor's runtime reaches on one core of a board, in int8.
VENDOR_RATES = {"mobilenetv2": 451, "resnet50": 110, "yolov8n": 73.5}


class Case:
    """One network's files and ONNX Runtime's results, each made when it is first wanted."""

    def __init__(self, name, download, folder):
        self.network = cnns.NETWORKS[name]
        self.folder = folder
        self.onnx = folder / "float.onnx"
        cnns.export(self.network, download, self.onnx)
        is_small = self.network.side <= 224
        # Other parts of the same photographs, so that no test image is a sample.
        self.samples = self.network.images(32 if is_small else 8, seed=1)
        self.images = self.network.images(8 if is_small else 2, seed=2)
        self.wanted = cnns.run_onnx(self.onnx, self.images)
        np.savez(folder / "samples.npz", **{cnns.INPUT: self.samples})
        self.int8_flags = ["-D", "W=i8", "--calibrate", folder / "samples.npz"]

    @functools.cached_property
    def qdq(self):
        cnns.quantise_with_onnx_runtime(self.onnx, self.samples, self.folder / "qdq.onnx")
        return self.folder / "qdq.onnx"

    def run(self, tools, count=None, **device):
        """What model.bin gives, as run_onnx does."""
        results = [tools.infer("model.bin", {cnns.INPUT: image}, list(self.wanted), **device)
                   for image in self.images[:count]]
        return dict(zip(self.wanted, map(np.stack, zip(*results))))

    def error(self, results):
        """The largest of any output."""
        return max(relative_error(got, self.wanted[name][:len(got)]) for name, got in results.items())


@pytest.fixture(scope="module")
def case_of(download, tmp_path_factory):
    return functools.cache(lambda name: Case(name, download, tmp_path_factory.mktemp(name)))


def cosines(a, b):
    a, b = (values.reshape(len(values), -1).astype(np.float64) for values in (a, b))
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize("name", cnns.NETWORKS)
def test_fp16(tools, figure, case_of, name):
    case = case_of(name)
    tools.compile(case.onnx)
    results = case.run(tools)
    worst = max(relative_error(got, wanted) for output, values in results.items()
                for got, wanted in zip(values, case.wanted[output]))
    figure(f"{name} in fp16: relative error {case.error(results):.4f}, and {worst:.4f} on the worst image")
    assert worst < 0.01


@pytest.mark.parametrize("name", [*CLASSIFIERS, "yolov8n"])
def test_int8(tools, figure, case_of, name):
    case = case_of(name)
    facts = report(tools, case.onnx, *case.int8_flags, "--cores", 1)
    results = case.run(tools)
    theirs = cnns.run_onnx(case.qdq, case.images)
    least = min(cosines(got, case.wanted[output]).min() for output, got in results.items())
    totals = facts["schedules"][0]["totals"]
    rate = 1e6 / totals["modelled_us"]
    figure(f"{name} in int8: least cosine {least:.4f}; relative error {case.error(results):.4f}, against ONNX "
           f"Runtime's {case.error(theirs):.4f}; modelled at {rate:.1f} frames a second on one core")
    assert case.error(results) <= case.error(theirs)
    assert name not in CLASSIFIERS or least > 0.99
    assert totals["submits"] == 1
    assert rate >= VENDOR_RATES.get(name, 0)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_quantised_model_is_as_accurate_as_in_onnx_runtime(tools, figure, case_of, name):
    """Two right runs round some values apart, and those differences grow. So each is measured against the floats."""
    case = case_of(name)
    tools.compile(case.qdq)
    ours, theirs = case.error(case.run(tools)), case.error(cnns.run_onnx(case.qdq, case.images))
    figure(f"{name} from its QDQ file: relative error {ours:.4f}, against ONNX Runtime's {theirs:.4f}")
    assert ours == pytest.approx(theirs, rel=0.15)
