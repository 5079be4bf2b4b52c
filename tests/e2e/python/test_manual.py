"""The manual's Python examples run as they are written, on tiny models under the names that they use."""

import shutil

import numpy as np
import pytest
from onnx_writer import model, node
from test_docs import blocks
from tiny_models import write_chat_model

IMAGES = np.random.default_rng(0).random((4, 1, 3, 8, 8), np.float32)


@pytest.mark.filterwarnings("ignore::ork.SimulatorWarning")
@pytest.mark.parametrize("page", ["README.md", "python.md", "from-rknn.md"])
def test_a_pages_examples_run_in_order(tools, chat_folder, monkeypatch, page):
    monkeypatch.chdir(tools.folder)
    (tools.folder / "network.onnx").write_bytes(model(
        [node("Conv", ["image", "w"], "y")], {"image": (np.float32, [1, 3, 8, 8])},
        constants={"w": IMAGES[:, 0, :, :3, :3].copy()}))
    # A folder comes before a hub name, so nothing is downloaded.
    shutil.copytree(chat_folder, "HuggingFaceTB/SmolLM2-135M-Instruct")
    (tools.folder / "sentence-transformers").mkdir()
    embedder = write_chat_model(tools.folder / "sentence-transformers/all-MiniLM-L6-v2") / "config.json"
    embedder.write_text(embedder.read_text().replace("LlamaForCausalLM", "LlamaModel"))
    (embedder.parent / "1_Pooling").mkdir()
    tools.write('{"pooling_mode_mean_tokens": true}', "sentence-transformers/all-MiniLM-L6-v2/1_Pooling/config.json")
    tools.write('[{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]',
                "sentence-transformers/all-MiniLM-L6-v2/modules.json")
    names = {"images": IMAGES}
    for block in blocks("python"):
        if block.id.startswith(page):
            exec(compile(block.values[0], block.id, "exec"), names)
    assert names["outputs"]["y"].shape == (1, 4, 6, 6)
