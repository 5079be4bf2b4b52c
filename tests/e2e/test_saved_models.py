"""Weights as people save them: in parts, with an adapter, or with an earlier save beside them."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from compiled import normal
from test_checkpoints import FIXTURES, assert_reads, compile_matrix, logits
from weight_files import gguf, load_tensors, save_tensors

MATRIX, OTHER = normal(0, 32, 64, dtype=np.float32), normal(1, 32, 64, dtype=np.float32)


@pytest.mark.parametrize("case, path, message", [
    ("split-gguf", "part-00001-of-00002.gguf", "has a SentencePiece vocabulary"),
    ("split-gguf", "part-00002-of-00002.gguf", "has a SentencePiece vocabulary"),
    ("adapter-beside-weights", "model", "adapter_model.safetensors"),
    ("stale-single-file-beside-shards", "model", "model.safetensors.index.json"),
])
def test_the_shared_cases_give_their_results(tools, shared, case, path, message):
    """The split file's vocabulary is incomplete. The warning of that shows that it was found in the first part."""
    folder = shared / "cases" / "import" / case
    said = tools.run("orkc", folder / path, "-o", "model.bin").stderr
    assert said.count(message) == 1
    got, = tools.infer("model.bin", {name: np.load(folder / f"{name}.npy") for name in ("ids", "pos")}, ["logits"])
    assert np.abs(got - np.load(folder / "expected.npy")).max() < 0.03


def write_part(tools, number, names, count=3, tensors=2, stated_number=None):
    keys = {"split.no": number if stated_number is None else stated_number, "split.count": count,
            "split.tensors.count": struct.pack("<Ii", 5, tensors)}
    path = tools.folder / f"m-{number + 1:05}-of-00003.gguf"
    path.write_bytes(gguf(keys, [(name, MATRIX.shape, 0, 0) for name in names], MATRIX.tobytes()))
    return path


def write_parts(tools):
    """The first has no tensors, as after llama-gguf-split --no-tensor-first-split."""
    return [write_part(tools, 0, []), write_part(tools, 1, ["other"]), write_part(tools, 2, ["m.weight"])]


@pytest.mark.parametrize("given", range(3))
def test_any_part_stands_for_a_split_file(tools, given):
    assert_reads(tools, write_parts(tools)[given], MATRIX)


@pytest.mark.parametrize("damage, message", [
    (lambda tools, parts: parts[1].unlink(), "m-00002-of-00003.gguf' is missing"),
    (lambda tools, parts: parts[2].write_bytes(parts[2].read_bytes()[:-9]), "m-00003-of-00003.gguf' is truncated"),
    (lambda tools, parts: write_part(tools, 1, ["other"], count=4), "split keys disagree"),
    (lambda tools, parts: write_part(tools, 1, ["other"], tensors=9), "split keys disagree"),
    (lambda tools, parts: write_part(tools, 1, ["other"], stated_number=2), "split keys disagree"),
    (lambda tools, parts: write_part(tools, 1, []), "of 2 tensors, but its parts hold 1"),
    (lambda tools, parts: write_part(tools, 1, ["m.weight"]), "lists tensor 'm.weight' twice"),
    (lambda tools, parts: shutil.copy(parts[1], parts[0]), "its name must end in '-00002-of-00003.gguf'"),
])
def test_parts_that_do_not_go_together_are_refused(tools, damage, message):
    parts = write_parts(tools)
    damage(tools, parts)
    assert message in compile_matrix(tools, parts[0], status=1)


def test_an_unsupported_block_type_has_a_way_out(tools):
    (tools.folder / "iq3.gguf").write_bytes(gguf({}, [("m.weight", (32, 256), 21, 0)]))
    said = compile_matrix(tools, "iq3.gguf", shape=(32, 256), status=1)
    assert "unsupported type IQ3_S" in said and "Q8_0 or F16 file" in said


@pytest.mark.parametrize("shard, is_there, wanted, warns", [
    ("model-00001-of-00001.safetensors", True, MATRIX, True),
    ("model-00001-of-00001.safetensors", False, OTHER, True),
    ("model.safetensors", False, OTHER, False),
])
def test_a_single_file_beside_an_index(tools, shard, is_there, wanted, warns):
    save_tensors(tools.folder / "model.safetensors", {"m.weight": OTHER})
    tools.write(json.dumps({"weight_map": {"m.weight": shard}}), "model.safetensors.index.json")
    if is_there:
        save_tensors(tools.folder / shard, {"m.weight": MATRIX})
    said = assert_reads(tools, ".", wanted)
    assert "model.safetensors'" in said and "index.json'" in said if warns else said == ""


def test_shards_need_their_index(tools):
    save_tensors(tools.folder / "model-00001-of-00002.safetensors", {"m.weight": MATRIX})
    assert "shards need their index" in compile_matrix(tools, ".", status=1)


def with_adapter(tools, settings=None, change=None):
    folder = Path(shutil.copytree(FIXTURES / "checkpoints" / "lora-patterns", tools.folder / "model"))
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps({**config, **(settings or {})}))
    tensors = load_tensors(folder / "adapter_model.safetensors")
    save_tensors(folder / "adapter_model.safetensors", change(tensors) if change else tensors)
    return folder


@pytest.mark.parametrize("settings, message", [
    ({"peft_type": "IA3"}, "'IA3'"),
    ({"use_dora": True}, "'use_dora'"),
    ({"bias": "all"}, "bias 'all'"),
    ({"modules_to_save": ["lm_head"]}, "'modules_to_save'"),
    ({"init_lora_weights": "pissa"}, "'pissa'"),
    ({"layer_replication": [[0, 1]]}, "'layer_replication'"),
    ({"some_later_idea": 1}, "'some_later_idea'"),
    ({"alpha_pattern": {"(?!k)m": 2}}, "alpha_pattern '(?!k)m'"),
])
def test_other_adapters_are_refused_by_name(tools, settings, message):
    assert message in compile_matrix(tools, with_adapter(tools, settings) / "config.json", status=1)


@pytest.mark.parametrize("change, message", [
    (lambda t: {name.replace(".m.", ".n."): value for name, value in t.items()}, "adapts 'n', but"),
    (lambda t: {name: value for name, value in t.items() if "lora_A" in name}, "lora_B.weight'"),
    (lambda t: {name: value[:2] for name, value in t.items()}, "not two matrices of one rank"),
    (lambda t: {name: value[:9] for name, value in t.items()}, "is for another model"),
    (lambda t: {**t, "base_model.model.e.lora_embedding_A": MATRIX}, "lora_embedding_A'"),
])
def test_an_adapter_that_does_not_fit_is_refused(tools, change, message):
    assert message in compile_matrix(tools, with_adapter(tools, change=change) / "config.json", status=1)


def test_an_adapter_is_never_left_out_in_silence(tools):
    folder = with_adapter(tools)
    base = load_tensors(folder / "model.safetensors")["m.weight"]
    assert "adapter_config.json' is not applied" in assert_reads(tools, folder, base)
    (folder / "adapter_model.safetensors").rename(folder / "adapter_model.bin")
    (folder / "adapter_model.bin").write_bytes(b"\x80\x02 and so on")
    assert "Python pickle" in compile_matrix(tools, folder / "config.json", status=1)
    (folder / "adapter_model.bin").unlink()
    assert "no adapter is applied" in assert_reads(tools, folder / "config.json", base)


@pytest.mark.parametrize("has_config", [True, False])
def test_an_adapter_alone_is_no_model(tools, has_config):
    folder = with_adapter(tools)
    (folder / "model.safetensors").unlink()
    (folder / "config.json").unlink()
    if has_config:
        shutil.copy(FIXTURES / "models" / "qwen2" / "config.json", folder)
    assert "holds only an adapter" in tools.run("orkc", folder, "-o", "model.bin", status=1).stderr


def test_an_imported_model_is_that_of_the_merged_weights(tools):
    folder = Path(shutil.copytree(FIXTURES / "models" / "qwen2", tools.folder / "adapted"))
    tensors = load_tensors(*folder.glob("*.safetensors"))
    adapter = {}
    for layer, rank, alpha in ((0, 2, 4), (1, 3, 9)):
        module = f"model.layers.{layer}.mlp.down_proj"
        down, up = normal(layer, rank, 40, scale=0.2), normal(layer + 2, 32, rank, scale=0.2)
        adapter |= {f"base_model.model.{module}.lora_A.weight": down, f"base_model.model.{module}.lora_B.weight": up}
        tensors[f"{module}.weight"] += alpha / rank * (up.astype(np.float32) @ down.astype(np.float32))
    save_tensors(tools.folder / "merged.safetensors", tensors)
    plain, _ = logits(tools, folder)
    wanted, _ = logits(tools, folder, "--weights", "merged.safetensors")
    save_tensors(folder / "adapter_model.safetensors", adapter)
    tools.write(json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 4, "rank_pattern": {"1.mlp.down_proj": 3},
                            "alpha_pattern": {"own_proj": 1, r"[1-9]\d*\.mlp\..*": 9}}), "adapted/adapter_config.json")
    got, said = logits(tools, folder)
    assert "applied to 2 matrices" in said
    assert np.abs(got - wanted).max() < 0.01 < np.abs(plain - wanted).max()
