"""all-MiniLM-L6-v2, a BERT embedding model, against transformers in fp32."""

import numpy as np
import pytest
import torch
import transformers
from sample_text import TEXT
from gguf_writer import write_gguf

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A cat sits on the mat.", "The kitten is lying on a rug.", "Quarterly revenue fell by 3%.", TEXT]
MOST_TOKENS = 256


@pytest.fixture(scope="module")
def folder(download):
    return download(NAME)


@pytest.fixture(scope="module")
def model(folder):
    return transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def texts(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer(SENTENCES, truncation=True, max_length=MOST_TOKENS).input_ids


@pytest.fixture(scope="module")
def reference(model, texts):
    """As the model's card computes it: the mean over the tokens, normalised."""
    means = torch.stack([model(torch.tensor([ids])).last_hidden_state[0].mean(0) for ids in texts])
    return torch.nn.functional.normalize(means).numpy()


@pytest.mark.parametrize("form, kind, least_cosine", [
    ("folder", "f16", 0.9999), ("GGUF", "f16", 0.9999), ("folder", "i8", 0.99),
])
def test_embeddings(tools, figure, folder, model, texts, reference, form, kind, least_cosine):
    source = folder
    if form == "GGUF":
        source = tools.folder / "model.gguf"
        write_gguf(source, model, None, "", matrix_type="F32", pooling="mean")
    blob = tools.compile(source, "-D", f"W={kind}")
    ours = np.concatenate([tools.infer(blob, {"ids": ids, "pos": [0]}, ["embedding"])[0] for ids in texts])
    cosine = (ours.astype(np.float64) * reference).sum(1).min()
    figure(f"{kind} from its {form}: least cosine {cosine:.6f}, largest error {np.abs(ours - reference).max():.2g}")
    assert cosine > least_cosine and np.allclose(np.linalg.norm(ours, axis=1), 1, atol=1e-5)
