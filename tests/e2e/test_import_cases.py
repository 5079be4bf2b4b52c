"""The cases in ../shared/cases/import, each of which is rebuilt from a report of a real failure."""

import json
import re
import sys

import numpy as np
import pytest
from imported import TOLERANCE, emitted, refusal

# Each gives the logits of its expected.npy. The words, if any, must be in what orkc says.
LOGITS = {
    "adapter-beside-weights": "adapter",
    "broken-generation-config": "generation_config.json",
    "infinity-in-config": "",
    "is-causal-false": "",
    "mistral-without-window": "",
    "names-without-model-prefix": "",
    "qwen2-large-key-bias": "key bias",
    "reranker-gguf": "",
    "rope-dynamic": "",
    "rope-yarn": "",
    "split-gguf": "",
    "stale-single-file-beside-shards": "model.safetensors",
    "swiglu-past-f16": "",
    "vocab-size-differs-from-table": "vocab_size",
}
WITH_DIGITS_APART = "273 264 270 282 279 220 16 17 18 19 20 21 22 264 270 26 220 266 272 261 220 68 77 67 13"
TOKENS = {
    "folder-has-no-usable-vocabulary": WITH_DIGITS_APART,
    "pre-missing": "273 264 270 282 279 220 258 18 287 21 22 264 270 26 220 266 6 82 261 220 68 77 67 13",
    "pre-smollm": WITH_DIGITS_APART,
    "double-bos": "314 316 257 264 263 317",
}
OTHERS = [
    "activation-outlier-with-groups", "bos-from-generation-config", "end-of-turn-missing-from-meta", "iq3-gguf",
    "memory-hints-contradict", "slow-sentencepiece-prompt", "unfused-attention-overflow", "vocabulary-without-merges",
]


@pytest.fixture
def cases(shared):
    return shared / "cases" / "import"


def model_of(case):
    return next(path for name in ["model", "model.gguf", "part-00001-of-00002.gguf"] if (path := case / name).exists())


def result(tools, case, inputs, output):
    return tools.infer("model.bin", {name: np.load(case / f"{name}.npy") for name in inputs}, [output])[0]


def tokenised(tools, case, prompt, status=0):
    return tools.run("ork-generate", "--tokenize", "--vocab", model_of(case), "--prompt", prompt, status=status)


def test_no_case_is_left_out(cases):
    assert {case.name for case in cases.iterdir()} == {*LOGITS, *TOKENS, *OTHERS}


@pytest.mark.parametrize("name", LOGITS)
def test_logits(tools, cases, name):
    case = cases / name
    assert LOGITS[name] in tools.run("orkc", model_of(case), "-o", "model.bin").stderr
    assert np.abs(result(tools, case, ["ids", "pos"], "logits") - np.load(case / "expected.npy")).max() < TOLERANCE


@pytest.mark.parametrize("name", TOKENS)
def test_tokens(tools, cases, name):
    prompt = (cases / name / "prompt.txt").read_text().rstrip("\n")
    assert tokenised(tools, cases / name, prompt).stdout.split() == TOKENS[name].split()


def test_a_reranker_gives_its_scores(tools, cases):
    case = cases / "reranker-gguf"
    done = tools.run("orkc", case / "model.gguf", "-o", "model.bin", "--verify")
    assert "output scores" in done.stdout + done.stderr
    assert result(tools, case, ["ids", "pos"], "scores").shape == (1, 2)


def test_bos_from_generation_config(tools, cases):
    assert 'meta "bos" = "314"' in emitted(tools, cases / "bos-from-generation-config/model")


def test_end_of_turn_missing_from_meta(tools, cases):
    model = cases / "end-of-turn-missing-from-meta/model.gguf"
    assert 'meta "eos" = "315,316"' in emitted(tools, model)
    done = tools.run("ork-generate", tools.compile(model), "--device", "sim", "--ids", 32, "-n", 8, "--print-ids")
    assert done.stdout.split() == ["33"]


def test_iq3_is_refused_by_name(tools, cases):
    assert "IQ3_S" in refusal(tools, cases / "iq3-gguf/model.gguf")


def test_a_vocabulary_without_merges_is_refused(tools, cases):
    assert "merges" in tokenised(tools, cases / "vocabulary-without-merges", "The boats", status=1).stderr


def test_a_long_sentencepiece_prompt(tools, cases):
    done = tokenised(tools, cases / "slow-sentencepiece-prompt", " ".join(["the user"] * 6000))
    assert len(done.stdout.split()) == 12001


@pytest.mark.parametrize("kind", ["i8", "i8g32"])
def test_an_outlier_among_the_activations(tools, cases, kind):
    case = cases / "activation-outlier-with-groups"
    tools.compile(case / "p.ork", f"-DW={kind}")
    expected = np.load(case / "expected.npy")
    assert np.linalg.norm(result(tools, case, ["x"], "y") - expected) < 0.04 * np.linalg.norm(expected)


def test_attention_written_out_in_f16(tools, cases):
    case = cases / "unfused-attention-overflow"
    inputs = [f"--input={name}={case / name}.npy" for name in "qkv"]
    done = tools.run("ork-run", tools.compile(case / "p.ork"), "--device", "sim", *inputs, "--output", "y=y.npy")
    is_right = np.allclose(np.load(tools.folder / "y.npy"), np.load(case / "expected.npy"), atol=TOLERANCE, rtol=0)
    assert is_right or "NaN" in done.stderr


def test_a_hint_about_working_memory_works_when_followed(tools, cases):
    """One layer of the case's model needs as much working memory as all of them."""
    case = cases / "memory-hints-contradict"
    config = json.loads((case / "config.json").read_text()) | {"num_hidden_layers": 1, "vocab_size": 64}
    tools.write(json.dumps(config), "config.json")
    tools.run(sys.executable, case / "make.py")
    (chunk,) = re.findall(r"hint: .*-D (CHUNK=\d+)", refusal(tools, "model", "-D", "W=i4g32"))
    assert '"npu_bytes"' in tools.run("orkc", "model", "-D", "W=i4g32", "-D", chunk, "--report=json").stdout
