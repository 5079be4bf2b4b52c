"""SmolLM2-135M-Instruct, against transformers in fp32 and tokenizers."""

import json

import pytest
import tokenizers
import torch
import transformers
from decoding import TEXT, agreement, compile_for_every_row, in_chunks, logits_of
from gguf_writer import write_gguf
from vnpu import DRIVERS, vnpu_env

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS, CHUNK, NEW_TOKENS = 500, 128, 32
MOST_F16_DIVERGENCE = 0.0005
PROMPT = "<|im_start|>user\nExplain in 3 sentences why the sky is blue.<|im_end|>\n<|im_start|>assistant\n"


@pytest.fixture(scope="module")
def folder(download):
    return download(NAME)


@pytest.fixture(scope="module")
def tokenizer(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture(scope="module")
def model(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def ids(tokenizer):
    return tokenizer.encode(TEXT).ids[:TOKENS]


@pytest.fixture(scope="module")
def reference(model, ids):
    assert len(ids) == TOKENS
    return model(torch.tensor([ids])).logits[0]


@pytest.fixture(scope="module")
def gguf_file(tmp_path_factory, model, tokenizer):
    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    write_gguf(path, model, tokenizer, "smollm")
    return path


def generated_ids(tools, *arguments, **options):
    return [int(line) for line in tools.run("generate", *arguments, **options).stdout.split()]


def test_f16_token_by_token(tools, folder, ids, reference, figure):
    found = agreement(logits_of(tools, tools.compile(folder), in_chunks(ids, 1), reference.shape[1]), reference)
    figure(f"f16, token by token: {found}")
    assert found.divergence < MOST_F16_DIVERGENCE


# The limits for quantised types are not goals. They lie a little above what plain rounding loses on this model.
@pytest.mark.parametrize("kind, limit", [("f16", MOST_F16_DIVERGENCE), ("i8", 0.06), ("i4", 1.3), ("i4g32", 0.5),
                                         ("i4g128", 0.9)])
def test_in_chunks(tools, folder, ids, reference, figure, kind, limit):
    blob = compile_for_every_row(tools, folder, f"-DW={kind}")
    found = agreement(logits_of(tools, blob, in_chunks(ids, CHUNK), reference.shape[1]), reference)
    figure(f"{kind}, in chunks of {CHUNK}: {found}")
    assert found.divergence < limit


@pytest.mark.parametrize("kind", ["f16", "i8"])
def test_verify_passes(tools, folder, figure, kind):
    report = tools.run("orkc", folder, f"-DW={kind}", "-DCONTEXT=256", "--verify", "--report=json").stdout
    (logits,) = json.loads(report)["verify"]["outputs"]
    figure(f"{kind}, --verify: arithmetic error {logits['arithmetic_error']:.2g}, "
           f"loss to quantisation {logits['quantisation_loss']:.2g}")
    assert logits["passed"]


def test_transformers_reads_the_gguf_file_as_the_same_model(gguf_file, ids, reference):
    """So the file's keys and row order are right by another reader than ours."""
    read = transformers.AutoModelForCausalLM.from_pretrained(gguf_file.parent, gguf_file=gguf_file.name,
                                                             dtype=torch.float32).requires_grad_(False)
    torch.testing.assert_close(read(torch.tensor([ids])).logits[0], reference)


def test_the_tokenizer(tools, gguf_file, tokenizer):
    odd = "  It's 2024:  12 cafés,\t3.5%\r\n\n  DON'T  ½ 你好 🙂  \n"
    for text in [TEXT, PROMPT, odd, (tools.root / "README.md").read_text(), (tools.root / "bootstrap").read_text()]:
        assert generated_ids(tools, "--tokenize", "--vocab", gguf_file, "--prompt", text) == tokenizer.encode(text).ids


def test_the_gguf_file_gives_the_same_greedy_tokens_on_every_device(tools, gguf_file, model, tokenizer):
    prompt = tokenizer.encode(PROMPT).ids
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=NEW_TOKENS, do_sample=False)[0, len(prompt):]
    assert len(expected) == NEW_TOKENS
    arguments = [tools.compile(gguf_file), "--vocab", gguf_file, "--prompt", PROMPT, "-n", NEW_TOKENS, "--print-ids"]
    assert generated_ids(tools, *arguments, "--device", "sim") == expected.tolist()
    for driver in DRIVERS:
        assert generated_ids(tools, *arguments, "--device", driver, env=vnpu_env(tools, driver)) == expected.tolist()
