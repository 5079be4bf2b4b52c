"""examples/generate: its tokenizers against ids from the real tokenizers library, and whole models to text."""

import json
import subprocess
import unicodedata
from pathlib import Path

import pytest
from vnpu import DRIVERS, vnpu_env
from weight_files import gguf

MODELS = Path(__file__).resolve().parents[1] / "fixtures" / "models"
CASES = json.loads((MODELS / "tokens.json").read_text())


@pytest.fixture
def generate(tools):
    if not (tools.build / "bin" / "generate").exists():
        pytest.skip("generate is built only with PCRE2")
    return lambda *arguments, **options: tools.run("generate", *arguments, **options)


def ids(done):
    return [int(line) for line in done.stdout.split()]


def check_tokens(generate, cases):
    assert cases
    for case in cases:
        done = generate("--tokenize", "--vocab", MODELS / case["vocabulary"], "--prompt", case["text"])
        assert ids(done) == case["ids"], case


def needs_nfc(case):
    return case["vocabulary"] == "qwen3.gguf" and not unicodedata.is_normalized("NFC", case["text"])


def test_tokens_match_the_tokenizers_library(generate):
    check_tokens(generate, [case for case in CASES if not needs_nfc(case)])


def test_qwen_text_is_normalised(generate):
    if subprocess.run(["pkg-config", "--exists", "libutf8proc"]).returncode:
        pytest.skip("generate normalises only with utf8proc")
    check_tokens(generate, [case for case in CASES if needs_nfc(case)])


def test_tokens_give_the_text_back(tools, generate):
    source = 'dim T <= 8\ninput ids : i32[T]\ninput pos : i32[1]\nweight t : f16[420, 4] = random(1)\n'
    blob = tools.compile(tools.write(source + "output logits = embed(t, ids)\n"))
    for case in CASES:
        if case["text"] and not needs_nfc(case) and not set("<\r") & set(case["text"]):
            done = generate(blob, "--vocab", MODELS / case["vocabulary"], "--prompt", case["text"], "-n", 0)
            assert done.stdout == case["text"] + "\n"


def test_a_bad_vocabulary_is_named(tools, generate):
    def refusal(contents):
        (tools.folder / "bad.gguf").write_bytes(contents)
        return generate("--tokenize", "--vocab", "bad.gguf", "--prompt", "a", status=1).stderr

    whole = (MODELS / "llama3.gguf").read_bytes()
    assert "not a GGUF file" in refusal(b"<html></html>")
    assert "no vocabulary" in refusal(gguf({}))
    assert "truncated" in refusal(whole[:3000])
    assert "pre-tokenizer 'starcoder'" in refusal(whole.replace(b"llama-bpe", b"starcoder"))
    assert "tokenizer 'bert'" in refusal(whole.replace(b"gpt2", b"bert"))


@pytest.mark.parametrize("arguments", [[], ["a", "--prompt", "x"], ["a", "--ids", "1,x"], ["a", "-n", "-1"], ["--no"]])
def test_bad_usage(generate, arguments):
    assert "--help" in generate(*arguments, status=2).stderr


def test_lost_help_is_a_failure(tools, generate):
    with open("/dev/full", "w") as full:
        done = subprocess.run([tools.build / "bin/generate", "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output" in done.stderr


def test_chunks_ends_and_a_full_context(tools, generate):
    prompt = ["--device", "sim", "--ids", ",".join(map(str, range(100, 111)))]
    whole = tools.compile(MODELS / "qwen2", "-D", "CONTEXT=32", "-D", "CHUNK=16", blob="whole.bin")
    text = ids(generate(whole, *prompt, "-n", 8))
    assert len(text) == 8

    pieces = tools.compile(MODELS / "qwen2", "-D", "CONTEXT=16", "-D", "CHUNK=4")
    done = generate(pieces, *prompt)
    assert ids(done) == text[:6] and "context of 16 tokens is full" in done.stderr
    assert "the prompt has 17 tokens" in generate(pieces, "--ids", "1," * 17, status=1).stderr

    source = tools.run("orkc", MODELS / "qwen2", "--emit-source", "-D", "CONTEXT=32").stdout
    ending = tools.compile(tools.write(source.replace('"eos" = "382', f'"eos" = "382,{text[4]}')))
    assert ids(generate(ending, *prompt)) == text[:text.index(text[4])]

    sampled = [ids(generate(whole, *prompt, "-n", 8, "--temperature", 2, "--seed", seed)) for seed in [1, 1, 2]]
    assert sampled[0] == sampled[1] != sampled[2]


@pytest.mark.parametrize("form", [".", "model-f32.gguf"])
def test_stories_generates_its_reference_on_every_device(tools, generate, shared, form):
    stories = shared / "models" / "stories260K"
    blob = tools.compile(stories / form)
    expected = [int(line) for line in (stories / "greedy_ids.txt").read_text().split()][:180]
    assert ids(generate(blob, "--device", "sim", "-n", 180)) == expected
    for driver in DRIVERS:
        assert ids(generate(blob, "--device", driver, "-n", 180, env=vnpu_env(tools, driver))) == expected

    done = generate(blob, "--vocab", stories / "model-f32.gguf", "--prompt", "Once upon a time", "-n", 40)
    assert len(done.stdout) > 100 and (stories / "greedy.txt").read_text().startswith(done.stdout[:-1])
