"""Small random models through libllama: their logits, what is resident, the cache, and every way back to the CPU."""

import re

import numpy as np
import pytest
from compiled import relative_error
from gguf_models import CHOICES, EXPERTS, FEED, VOCABULARY, WIDTH, write_adapter, write_random
from llama_programs import DEVICES
from vnpu import vnpu_stats

LAYERS = 2
# Q, K and V; the attention's output; the feed-forward block. Then the output projection.
SUBGRAPHS = 3 * LAYERS + 1
ATTENTION_MACS, FEED_MACS = 3 * WIDTH * WIDTH, 3 * WIDTH * FEED
# Of logits, against the CPU's, which rounds its activations to 8 bits too.
MOST_ERROR = 0.04


@pytest.fixture
def model(tmp_path):
    return write_random(tmp_path / "model.gguf")


@pytest.fixture
def run(llama, client):
    """These models are so small that the cost model would leave them to the CPU."""
    return lambda *words, **settings: llama.run(client("llama_client"), *words, **{"MIN_ROWS": 1, **settings})


@pytest.fixture
def compare(run):
    def checked(*words, **settings):
        found = run(*words, **settings)
        assert relative_error(found.floats, run(*words, device="cpu").floats) < MOST_ERROR
        return found
    return checked


def cached_files(llama):
    return sorted(path for path in llama.cache.rglob("*") if path.is_file())


@pytest.mark.parametrize("style, kind, device", [("plain", "Q8_0", "sim"), ("biases", "Q4_0", "rknpu"),
                                                 ("biases", "BF16", "rocket")])
def test_each_subgraph_is_compiled_once_for_all_batches(compare, tmp_path, style, kind, device):
    model = write_random(tmp_path / "model.gguf", style, kind=kind)
    found = compare(model, 70, 1, 1, 9, device=device)
    assert found.messages == []
    assert (found.totals["compiled"], found.totals["runs"]) == (SUBGRAPHS, 4 * SUBGRAPHS)
    assert found.totals["submits"] == 4 * (4 * LAYERS + 1)
    assert found.totals["macs"] == 81 * (LAYERS * (ATTENTION_MACS + FEED_MACS) + VOCABULARY * WIDTH)


@pytest.mark.parametrize("device", ["rknpu", "rocket"])
def test_an_rk3576_gets_blobs_of_its_own(compare, model, device):
    for chip in ("rk3588", "rk3576"):
        found = compare(model, 20, 1, device=device, chip=chip)
        assert found.messages == [] and (found.totals["compiled"], found.totals["runs"]) == (SUBGRAPHS, 2 * SUBGRAPHS)


def test_a_batch_beyond_the_compiled_rows_runs_in_parts(compare, model):
    assert compare(model, 600).totals["runs"] == 2 * SUBGRAPHS


def test_f16_is_closer_to_the_floats_than_i8(run, tmp_path):
    model = write_random(tmp_path / "model.gguf", kind="F32")
    exact = run(model, 40, device="cpu").floats
    f16, i8 = (relative_error(run(model, 40, WEIGHTS=weights).floats, exact) for weights in ["f16", "i8"])
    assert f16 < 0.002 and 5 * f16 < i8 < MOST_ERROR


@pytest.mark.parametrize("device", DEVICES)
def test_a_mixture_of_experts_gives_the_cpus_logits(run, tmp_path, record_property, device):
    """Rounding flips a close choice of experts now and then, on the CPU too, so tokens are judged one by one."""
    def errors(found, expected):
        pairs = zip(found.floats.reshape(-1, VOCABULARY), expected.floats.reshape(-1, VOCABULARY))
        return np.array([relative_error(*pair) for pair in pairs])

    model, floats = (write_random(tmp_path / f"{kind}.gguf", "experts", kind=kind) for kind in ["Q8_0", "F32"])
    found, on_cpu = run(model, 200, 1, 1, device=device), run(model, 200, 1, 1, device="cpu")
    ours, rounding = errors(found, on_cpu), errors(on_cpu, run(floats, 200, 1, 1, device="cpu"))
    record_property("figure", f"experts on {device}: median error {np.median(ours):.4f} from the CPU's logits, "
                              f"which are {np.median(rounding):.4f} from the floats'")
    assert np.median(ours) < 2 * np.median(rounding) and np.mean(ours < MOST_ERROR) > 0.9
    assert found.totals["compiled"] == LAYERS * (2 + EXPERTS) + 1
    assert found.totals["macs"] == 202 * (LAYERS * (ATTENTION_MACS + CHOICES * FEED_MACS) + VOCABULARY * WIDTH)


def test_the_cost_model_takes_large_batches_and_leaves_small_ones(compare, tmp_path):
    model = write_random(tmp_path / "wide.gguf", layers=1, kind="Q4_0", width=512, feed=1024)
    assert compare(model, 128, MIN_ROWS="").totals["runs"] == 4
    assert compare(model, 1, MIN_ROWS="").totals["runs"] == 0
    assert compare(model, 7, 8, MIN_ROWS=8).totals["runs"] == 4


def test_two_contexts_share_the_subgraphs_and_run_at_once(compare, model):
    assert compare(model, "threads").totals["compiled"] == SUBGRAPHS


def test_an_adapter_is_applied(compare, run, model, tmp_path):
    adapted = compare(model, 30, f"lora={write_adapter(tmp_path / 'adapter.gguf')}", 30)
    assert relative_error(adapted.floats, run(model, 30, 30).floats) > 5 * MOST_ERROR
    # The CPU's work now parts each feed-forward block in two.
    assert adapted.totals["runs"] == 2 * SUBGRAPHS + LAYERS


def test_switching_an_adapter_loads_nothing_again(compare, model, tmp_path):
    adapter = f"lora={write_adapter(tmp_path / 'adapter.gguf')}"
    found = compare(model, *3 * [adapter, 5, "plain", 5])
    assert found.messages == [] and found.totals["runs"] == 6 * (SUBGRAPHS + LAYERS)
    assert (found.totals["compiled"], found.totals["cached"]) == (SUBGRAPHS + 2 * LAYERS, 0)


def test_a_program_that_watches_the_nodes_sees_their_inputs(compare, model):
    found = compare(model, "watch", 30)
    assert found.floats.size == 30 * (LAYERS * (6 * WIDTH + FEED) + VOCABULARY)
    (message,) = found.messages
    assert "watches each node" in message and found.totals["compiled"] == SUBGRAPHS


def test_a_model_in_the_place_of_a_freed_one_has_its_own_weights(compare, model, tmp_path):
    other = write_random(tmp_path / "other.gguf", seed=1)
    totals = compare(model, 5, f"model={other}", 5, f"model={model}", 5).totals
    assert (totals["compiled"], totals["cached"]) == (2 * SUBGRAPHS, SUBGRAPHS)


def test_layers_share_their_working_memory(run, tmp_path):
    few, many = (run(write_random(tmp_path / f"{layers}.gguf", layers=layers), 1).totals["resident_mib"]
                 for layers in [2, 8])
    # A layer's weights and commands take half a MiB, and its working memory would take 5.
    assert many - few <= 4


def test_a_second_start_compiles_nothing(run, model, tmp_path):
    first = run(model, 20)
    second = run(model.rename(tmp_path / "renamed.gguf"), 20)
    assert (second.totals["compiled"], second.totals["cached"]) == (0, SUBGRAPHS)
    assert second.stdout == first.stdout and "compiling the model" not in second.log


def test_only_a_changed_subgraph_is_compiled_again(compare, model):
    compare(model, 5)
    changed = bytearray(model.read_bytes())
    changed[-1] ^= 0x40
    model.write_bytes(changed)
    assert compare(model, 5).totals["compiled"] == 1
    assert compare(model, 5, WEIGHTS="f16").totals["cached"] == 0
    assert compare(model, 5, device="rocket").totals["cached"] == 0


def test_a_damaged_cache_is_rebuilt(llama, run, model):
    first = run(model, 20)
    files = cached_files(llama)
    good = [file.read_bytes() for file in files]

    def flipped(content, at):
        return content[:at] + bytes([content[at] ^ 1]) + content[at + 1:]

    damaged = [b"", good[1][:-1], good[2][:10], flipped(good[3], 20), flipped(good[4], len(good[4]) // 2), good[0]]
    for file, content in zip(files, damaged):
        file.write_bytes(content)
    second = run(model, 20)
    assert second.stdout == first.stdout and second.totals["compiled"] == len(damaged)
    assert ["is damaged" in message for message in second.messages] == len(damaged) * [True]
    assert [file.read_bytes() for file in cached_files(llama)] == good


def test_a_cache_that_cannot_be_written_is_only_a_warning(llama, compare, model):
    llama.cache.write_text("a file in the folder's place")
    found = compare(model, 5)
    (message,) = found.messages
    assert "cannot write to" in message and "Not a directory" in message and found.totals["runs"] == SUBGRAPHS


@pytest.mark.parametrize("settings", [{"MEMORY": 6}, {"device": "rknpu", "fault": "full=70"},
                                      {"device": "rocket", "fault": "full=250"},
                                      {"device": "rknpu", "fault": "no-domains,taken=4092"}], ids=str)
def test_layers_past_the_npus_memory_stay_on_the_cpu(compare, tmp_path, settings):
    found = compare(write_random(tmp_path / "deep.gguf", layers=8, seed=2), 20, **settings)
    (message,) = found.messages
    layer = int(re.search(r"memory is full.* 'blk\.(\d+)\..*' and the layers after it stay on the CPU", message)[1])
    assert 3 <= 3 * layer <= found.totals["runs"] < 3 * (layer + 1)
    assert found.totals["compiled"] == found.totals["runs"] + 1


def test_a_freed_model_gives_its_memory_back(compare, model, tmp_path):
    deep = write_random(tmp_path / "deep.gguf", layers=8, seed=2)
    found = compare(deep, f"model={deep}", f"model={model}", 5, MEMORY=7)
    assert len(found.messages) == 2 and found.totals["runs"] == SUBGRAPHS


def test_a_full_address_domain_is_followed_by_the_next(compare, tmp_path, monkeypatch):
    monkeypatch.setenv("ORK_VNPU_STATS", "1")
    found = compare(write_random(tmp_path / "deep.gguf", layers=8, seed=2), 20, device="rknpu", fault="taken=4092")
    assert found.messages == [] and found.totals["runs"] == 3 * 8 + 1 and vnpu_stats(found.log)["switches"] > 0


def test_a_signal_that_ends_the_program_waits_for_the_npu(run, model):
    """The virtual kernel aborts a program that closes rocket during a job."""
    assert run(model, "catch", 20, device="rocket", fault="interrupt=4").stdout == b""


@pytest.mark.parametrize("driver", ["rknpu", "rocket"])
def test_the_cpu_takes_over_from_an_npu_that_fails(compare, model, driver):
    found = compare(model, 20, 20, device=driver, fault="timeout=7")
    (message,) = found.messages
    assert re.search(r"the NPU failed at 'blk.*, so the CPU does all work", message)
    assert 0 < found.totals["runs"] < SUBGRAPHS


@pytest.mark.parametrize("settings, words", [
    ({"device": "rknpu", "fault": "absent"}, "GGML_ORK_DEVICE=sim asks for the simulator"),
    ({"device": "rknpu", "fault": "denied"}, "no permission"),
    ({"device": "rknpu", "fault": "chip=3568"}, "this NPU is not supported"),
    ({"DEVICE": "gpu"}, "GGML_ORK_DEVICE is 'gpu', but it must be npu or sim"),
    ({"WEIGHTS": "i4"}, "GGML_ORK_WEIGHTS is 'i4', but it must be i8 or f16"),
    ({"MEMORY": "2G"}, "GGML_ORK_MEMORY is '2G', but it must be a whole number"),
    ({"MIN_ROWS": 0}, "GGML_ORK_MIN_ROWS is '0', but it must be a whole number from 1"),
])
def test_no_device_is_offered(run, model, settings, words):
    found = run(model, 5, **settings)
    (message,) = found.messages
    assert words in message and "ORK model buffer" not in found.log
    assert found.stdout == run(model, 5, device="cpu").stdout
