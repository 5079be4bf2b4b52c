"""From a name to a blob: what is downloaded, which type is picked, and when it is compiled again."""

import json
import os
import shutil
import sys
import threading

import filelock
import huggingface_hub
import numpy as np
import ork
import pytest
from ork import cache
from vnpu import vnpu_env
from weight_files import load_tensors, save_tensors


def identity(blob):
    return blob, blob.stat().st_ino, blob.stat().st_mtime_ns


def test_a_model_is_compiled_again_only_when_something_changes(tools, chat_folder):
    folder = shutil.copytree(chat_folder, tools.folder / "model")
    first = identity(ork.cached_blob(folder))
    assert first[0].is_relative_to(tools.folder / "cache")
    assert first[0].read_bytes() == tools.compile(folder, "-DW=i8").read_bytes()
    other = ork.cached_blob(folder, {"W": "f16"})
    assert identity(ork.cached_blob(f"{folder}/")) == first and other != first[0]
    assert ork.cached_blob(other) == other
    os.utime(folder / "tokenizer_config.json", (1, 1))
    (first[0].parent / "killed.bin.partial").touch()
    newer = ork.cached_blob(folder)
    assert {path.name for path in newer.parent.iterdir()} - {"lock"} == {newer.name} != {first[0].name}


def test_only_the_files_that_the_compiler_reads_count_wherever_they_are(tools, chat_folder):
    folder = shutil.copytree(chat_folder, tools.folder / ("語" * 80))
    (folder / "shards").mkdir()
    shard = (folder / "model.safetensors").rename(folder / "shards/all.safetensors")
    index = {"weight_map": dict.fromkeys(load_tensors(shard), "shards/all.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    blobs = [ork.cached_blob(folder)]
    (folder / "answers.txt").touch()
    assert ork.cached_blob(folder) == blobs[0]
    os.utime(shard, (1, 1))
    blobs.append(ork.cached_blob(folder))
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 1, "lora_alpha": 1}')
    for rank in [1, 2]:
        ones = np.ones((rank, 64), np.float16)
        save_tensors(folder / "adapter_model.safetensors", {
            "base_model.model.model.layers.0.mlp.up_proj.lora_A.weight": ones,
            "base_model.model.model.layers.0.mlp.up_proj.lora_B.weight": ones.T.copy()})
        blobs.append(ork.cached_blob(folder))
    assert len(set(blobs)) == 4


def test_a_second_compile_waits_for_the_first_ones_blob(chat_folder, monkeypatch):
    blob = ork.cached_blob(chat_folder)
    blob.unlink()
    first = filelock.FileLock(blob.parent / "lock")
    first.acquire()

    def finish_first(message):
        assert "waiting" in message
        blob.write_text("the first one's")
        first.release()

    monkeypatch.setattr(cache.log, "info", finish_first)
    assert ork.cached_blob(chat_folder).read_text() == "the first one's"


def test_a_cache_that_cannot_be_written_is_named(tools, chat_folder):
    tools.write("a file in the folder's place", "cache")
    with pytest.raises(ork.Error, match="cannot write to .*XDG_CACHE_HOME"):
        ork.cached_blob(chat_folder)


def test_the_type_suits_the_model_and_the_memory(tools, chat_folder, monkeypatch, caplog):
    bert = tools.root / "tests/fixtures/models/families/bert"
    assert ork.cached_blob(bert).read_bytes() == tools.compile(bert, "-DW=f16").read_bytes()
    monkeypatch.setattr(cache, "memory_bytes", lambda: 100_000)
    assert ork.cached_blob(chat_folder).read_bytes() == tools.compile(chat_folder, "-DW=i4").read_bytes()
    assert "less accurate" in caplog.text


@pytest.mark.parametrize("name", ["missing", "models/missing.gguf", "./a/b", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name):
    with pytest.raises(ork.Error, match=f"there is no file or folder '{name}'"):
        ork.cached_blob(name)


@pytest.fixture
def hub(tools, monkeypatch):
    """A repository: a dict from each file's name to a file here, or None. `fetched` lists what was downloaded."""
    class Hub(dict):
        fetched = []

        def describe(self, repository):
            return huggingface_hub.ModelInfo(id=repository, sha="c0ffee", siblings=[{"rfilename": x} for x in self])

        def download(self, repository, name, revision):
            assert threading.current_thread() is threading.main_thread(), "Ctrl-C would not stop this download"
            self.fetched.append(name)
            (tools.folder / revision / name).parent.mkdir(parents=True, exist_ok=True)
            return shutil.copy(self[name], tools.folder / revision / name)

    repository = Hub()
    monkeypatch.setattr(huggingface_hub, "model_info", repository.describe)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", repository.download)
    return repository


def test_a_hub_name_fetches_only_what_is_read_and_only_once(chat_folder, hub):
    wanted = {path.name: path for path in chat_folder.iterdir()}
    hub.update(wanted | dict.fromkeys(["pytorch_model.bin", "onnx/model.onnx", "original/params.json", "README.md",
                                       "consolidated.safetensors", "model-Q8_0.gguf"]))
    blob = ork.cached_blob("owner/name")
    assert ork.cached_blob("owner/name") == blob and hub.fetched == ["config.json", *wanted]
    ork.cached_blob("owner/name", refresh=True)
    assert hub.fetched == ["config.json", *wanted] * 2


@pytest.mark.parametrize("choice, wanted", [("", "m-Q8_0.gguf"), (":q4_k_m", "m-Q4_K_M.gguf"), (":F16", "m.f16.gguf"),
                                            (":m-BF16.gguf", "m-BF16.gguf")])
def test_one_gguf_file_is_chosen(tools, hub, choice, wanted):
    names = ["mmproj-Q8_0.gguf", "m-BF16.gguf", "m-Q4_K_M.gguf", "m-Q8_0.gguf", "m.f16.gguf"]
    hub.update(dict.fromkeys(names, tools.root / "tests/fixtures/models/qwen3.gguf"))
    ork.cached_blob(f"owner/name{choice}")
    assert hub.fetched == [wanted]
    with pytest.raises(ork.Error, match="It has m-BF16.gguf, m-Q4_K_M.gguf"):
        ork.cached_blob("owner/name:Q2_K")


def test_a_model_of_another_family_is_refused_before_its_weights_are_fetched(tools, chat_folder, hub):
    hub.update({"config.json": tools.write('{"model_type": "mamba"}', "config.json"),
                "model.safetensors": chat_folder / "model.safetensors"})
    with pytest.raises(ork.CompileError, match="mamba"):
        ork.cached_blob("owner/name")
    assert "model.safetensors" not in hub.fetched


def test_a_blob_is_compiled_for_this_machines_chip(tools, chat_folder):
    program = f"import ork; blob = ork.cached_blob({str(chat_folder)!r}); ork.Model(blob); print(blob)"
    for tools.chip in ("rk3588", "rk3576"):
        blob = tools.run(sys.executable, "-c", program, env=vnpu_env(tools, "rocket")).stdout.strip()
        assert (tools.folder / blob).read_bytes() == tools.compile(chat_folder, "-DW=i8").read_bytes()
