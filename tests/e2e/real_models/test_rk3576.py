"""SmolLM2-135M and ResNet-18 on the RK3576: as accurate as on the RK3588, on every device, and on its own CPU."""

import functools
import subprocess

import cnns
import numpy as np
import pytest
from accuracy import MODELS, Bench
from compiled import report
from scoring import compare
from test_cnns import Case, cosines
from vnpu import DRIVERS, vnpu_env

# A KL divergence over one window moves by about a tenth when any rounding changes.
NOISE = 1.15
PUBLISHED_RESNET_US = 6600
PROMPT_TOKENS = 16


@pytest.fixture(scope="module")
def bench(download, build):
    return Bench(download(MODELS[0]), build, windows=1)


@pytest.fixture(scope="module")
def resnet(download, tmp_path_factory):
    return Case("resnet18", download, tmp_path_factory.mktemp("resnet18"))


@pytest.fixture
def infer_on_a72(tools):
    """As `tools.infer` on the simulator, with the AArch64 build. Any newer instruction than an A72's stops it."""
    program = tools.root / "build-aarch64" / "bin" / "ork-run"
    if not program.exists():
        pytest.skip(f"{program} is missing; .ci/aarch64 builds it")

    def infer(blob, inputs, output):
        command = ["qemu-aarch64", "-cpu", "cortex-a72", program, blob, "--device=sim", f"--output={output}=a72.npy"]
        for name, value in inputs.items():
            np.save(tools.folder / f"{name}.npy", value)
            command.append(f"--input={name}={name}.npy")
        subprocess.run(command, cwd=tools.folder, check=True)
        return np.load(tools.folder / "a72.npy")
    return infer


def prompt_of(bench):
    return {"ids": np.array(bench.windows[0][:PROMPT_TOKENS]), "pos": np.array([0])}


def compile_for_prompt(tools, bench, kind, *flags):
    sizes = [f"-D{name}={PROMPT_TOKENS}" for name in ("CONTEXT", "CHUNK", "LOGITS")]
    return tools.compile(bench.folder, f"-DW={kind}", *sizes, *flags)


@pytest.mark.parametrize("kind", ["i8", "i4"])
def test_smollm2_is_as_accurate_as_on_the_rk3588(bench, figure, kind):
    ours, theirs = (bench.measure(f"-DW={kind} --target={chip}").accuracy for chip in ("rk3576", "rk3588"))
    figure(f"SmolLM2 in {kind}, on the text's start: {ours}; the RK3588 has {theirs.divergence:.3g}")
    assert ours.divergence < NOISE * theirs.divergence


@pytest.mark.parametrize("kind, cores", [("i8", 1), ("i4", 2)])
def test_smollm2_gives_the_same_logits_through_the_drivers(tools, bench, kind, cores):
    tools.chip = "rk3576"
    infer = functools.partial(tools.infer, compile_for_prompt(tools, bench, kind, f"--cores={cores}"),
                              prompt_of(bench), ["logits"])
    wanted, = infer()
    for driver in DRIVERS:
        assert (infer(driver, env=vnpu_env(tools, driver))[0] == wanted).all(), driver


@pytest.mark.parametrize("kind", ["i8", "i4"])
def test_smollm2_under_qemu(tools, bench, infer_on_a72, figure, kind):
    import torch
    import transformers

    prompt = prompt_of(bench)
    model = transformers.AutoModelForCausalLM.from_pretrained(bench.folder, dtype=torch.float32).requires_grad_(False)
    reference = model(torch.tensor(prompt["ids"][None])).logits[0].numpy()
    answers = bench.windows[0][1:PROMPT_TOKENS + 1]
    theirs = compare(tools.infer(compile_for_prompt(tools, bench, kind), prompt, ["logits"])[0], reference, answers)
    tools.chip = "rk3576"
    ours = compare(infer_on_a72(compile_for_prompt(tools, bench, kind), prompt, "logits"), reference, answers)
    figure(f"SmolLM2 in {kind} as a Cortex-A72, {PROMPT_TOKENS} tokens: {ours}; the RK3588 has {theirs.divergence:.3g}")
    # So few tokens are noisier.
    assert ours.divergence < 1.5 * theirs.divergence


def test_resnet18_in_int8(tools, resnet, figure):
    tools.compile(resnet.onnx, *resnet.int8_flags)
    theirs = resnet.error(resnet.run(tools))
    tools.chip = "rk3576"
    facts = report(tools, resnet.onnx, *resnet.int8_flags)
    results = resnet.run(tools)
    (output, logits), = results.items()
    totals = facts["schedules"][0]["totals"]
    figure(f"ResNet-18: relative error {resnet.error(results):.4f}, against the RK3588's {theirs:.4f}; least cosine "
           f"{cosines(logits, resnet.wanted[output]).min():.4f}; modelled at {totals['modelled_us'] / 1000:.2f} ms")
    assert resnet.error(results) < NOISE * theirs
    assert facts["cores"] == 1 and totals["modelled_us"] <= PUBLISHED_RESNET_US

    for driver in DRIVERS:
        got = resnet.run(tools, 2, device=driver, env=vnpu_env(tools, driver))
        assert resnet.error(got) < NOISE * resnet.error({output: logits[:2]}), driver


def test_resnet18_under_qemu(tools, resnet, infer_on_a72):
    tools.chip = "rk3576"
    blob = tools.compile(resnet.onnx, *resnet.int8_flags)
    (output, wanted), = resnet.run(tools, 1).items()
    got = infer_on_a72(blob, {cnns.INPUT: resnet.images[0]}, output)
    assert resnet.error({output: got[None]}) < NOISE * resnet.error({output: wanted})
