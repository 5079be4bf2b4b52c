"""SmolLM2-135M-Instruct and GPT-2, against transformers in fp32 and tokenizers."""

import json
import re

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from gguf_writer import write_gguf
from llama_scores import PRE_TOKENIZERS
from sample_text import TEXT
from scoring import SimulatedModel, compare
from vnpu import DRIVERS, vnpu_env

TOKENS, NEW_TOKENS = 200, 32
MOST_F16_DIVERGENCE = 0.0005
PROMPTS = {
    "smollm2": "<|im_start|>user\nExplain in 3 sentences why the sky is blue.<|im_end|>\n<|im_start|>assistant\n",
    "gpt2": "The sky is blue because",
}


@pytest.fixture(scope="module")
def tokenizer(decoder_folder):
    return tokenizers.Tokenizer.from_file(str(decoder_folder / "tokenizer.json"))


@pytest.fixture(scope="module")
def model(decoder_folder):
    return transformers.AutoModelForCausalLM.from_pretrained(decoder_folder, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def ids(tokenizer):
    """Those that are fed, and the one that follows them."""
    return tokenizer.encode(TEXT).ids[:TOKENS + 1]


def predict(model, ids):
    return model(torch.tensor([ids])).logits[0].numpy()


@pytest.fixture(scope="module")
def reference(model, ids):
    assert len(ids) == TOKENS + 1
    return predict(model, ids[:-1])


@pytest.fixture(scope="module")
def gguf_file(tmp_path_factory, model, tokenizer):
    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    write_gguf(path, model, tokenizer, PRE_TOKENIZERS[model.config.model_type], matrix_type="F32")
    return path


def generated_ids(tools, *arguments, **options):
    return [int(line) for line in tools.run("ork-generate", *arguments, **options).stdout.split()]


def test_f16_token_by_token(tools, decoder_folder, ids, reference, figure):
    with SimulatedModel(tools.build, tools.compile(decoder_folder), reference.shape[1]) as blob:
        found = compare(blob.logits(ids[:-1], chunk=1), reference, ids[1:])
    figure(f"f16, token by token: {found}")
    assert found.divergence < MOST_F16_DIVERGENCE


def test_verify_passes_in_f16(tools, decoder_folder, figure):
    report = tools.run("orkc", decoder_folder, "-DCONTEXT=256", "--verify", "--report=json").stdout
    (logits,) = json.loads(report)["verify"]["outputs"]
    figure(f"f16, --verify: arithmetic error {logits['arithmetic_error']:.2g}")
    assert logits["passed"]


def test_verify_scores_a_text_as_transformers_does(tools, decoder_folder, model, tokenizer, ids, figure):
    context, flags = 128, ["-DW=i8", "-DCONTEXT=128", "-DCHUNK=48"]
    text = tools.write(tokenizer.decode(ids), "text.txt")
    report = tools.run("orkc", decoder_folder, *flags, "--verify", "--text", text, "--report=json").stdout
    found = json.loads(report)["verify"]["text"]
    figure(f"i8, --verify --text: {found}")

    windows = ids[:context], ids[context:-1]
    reference = np.concatenate([predict(model, window) for window in windows])
    with SimulatedModel(tools.build, tools.compile(decoder_folder, *flags, "-DLOGITS=48"), reference.shape[1]) as blob:
        expected = compare(np.concatenate([blob.logits(window, chunk=48) for window in windows]), reference, ids[1:])
    assert (found["tokens"], found["windows"]) == (TOKENS, len(windows))
    assert found["reference_perplexity"] == pytest.approx(compare(reference, reference, ids[1:]).perplexity, rel=1e-4)
    assert found["perplexity"] == pytest.approx(expected.perplexity, rel=1e-4)
    assert found["kl_divergence"] == pytest.approx(expected.divergence, rel=1e-2)
    assert found["top1_agreement"] == pytest.approx(expected.same_best)


def test_transformers_reads_the_gguf_file_as_the_same_model(gguf_file, ids, reference):
    """So the file's keys and row order are right by another reader than ours."""
    read = transformers.AutoModelForCausalLM.from_pretrained(gguf_file.parent, gguf_file=gguf_file.name,
                                                             dtype=torch.float32).requires_grad_(False)
    torch.testing.assert_close(predict(read, ids[:-1]), reference)


def test_the_tokenizer(tools, decoder, gguf_file, tokenizer):
    odd = "  It's 2024:  12 cafés,\t3.5%\r\n\n  DON'T  ½ 你好 🙂  \n"
    files = [(tools.root / name).read_text() for name in ("README.md", "bootstrap")]
    for text in [TEXT, PROMPTS[decoder], odd, *files]:
        assert generated_ids(tools, "--tokenize", "--vocab", gguf_file, "--prompt", text) == tokenizer.encode(text).ids


def test_the_gguf_file_gives_the_same_greedy_tokens_on_every_device(tools, decoder, gguf_file, model, tokenizer):
    prompt = tokenizer.encode(PROMPTS[decoder]).ids
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=NEW_TOKENS, do_sample=False)[0, len(prompt):]
    assert len(expected) == NEW_TOKENS
    arguments = [tools.compile(gguf_file), "--prompt", PROMPTS[decoder], "-n", NEW_TOKENS, "--print-ids"]
    assert generated_ids(tools, *arguments, "--device", "sim") == expected.tolist()
    for driver in DRIVERS:
        assert generated_ids(tools, *arguments, "--device", driver, env=vnpu_env(tools, driver)) == expected.tolist()


def test_a_draft_by_look_up_gives_the_plain_text_in_fewer_runs(tools, decoder, decoder_folder, figure):
    """In i8, where one changed bit would soon change the text."""
    sentence = "The ferry leaves the harbour at seven, and reaches the island before nine."
    prompt = {"smollm2": f"<|im_start|>user\nRepeat this exactly: {sentence}<|im_end|>\n<|im_start|>assistant\n",
              "gpt2": f"{sentence} {sentence} The ferry"}[decoder]
    blob = tools.compile(decoder_folder, "-DW=i8", "-DLOGITS=4", "-DCHUNK=64", "-DCONTEXT=128")
    arguments = [blob, "--device", "sim", "--prompt", prompt, "-n", 24, "--print-ids"]
    done = tools.run("ork-generate", *arguments, "--draft", "lookup")
    figure(f"i8, --draft lookup: {done.stderr.strip()}")
    assert done.stdout == tools.run("ork-generate", *arguments).stdout
    assert float(re.search(r"([\d.]+) tokens a run", done.stderr)[1]) > 1.5
