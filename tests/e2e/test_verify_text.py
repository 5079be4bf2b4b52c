"""--verify --text, against NumPy and against the blob's own logits."""

import json
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "models"
TOKENS, WIDTH, CONTEXT = 1024, 32, 20
TEXT = "The quick brown fox jumps over the lazy dog.\nIt wakes, and runs off.\n"
LAST_ROW = "slice(h, axis = 0, start = -1)"
SOURCE = f"""weights "weights.npz"
vocabulary "{FIXTURES}/smollm.gguf"
meta "context" = {CONTEXT}
type W = f16
dim T <= 8
input ids : i32[T]
input pos : i32[1]
weight table : f16[{TOKENS}, {WIDTH}] = "table"
weight out : W[{TOKENS}, {WIDTH}] = "out"
state cache : f16[{CONTEXT}, {WIDTH}]
x = embed(table, ids)
seen = store(cache, x, pos)
h = cast(x, f32) + attention(x, seen, seen, head = {WIDTH}, causal = pos)
output logits = linear({LAST_ROW}, out) * 0.5
"""
generator = np.random.default_rng(1)
WEIGHTS = {"table": generator.normal(size=(TOKENS, WIDTH)).astype(np.float16),
           "out": (generator.normal(size=(TOKENS, WIDTH)) / 2).astype(np.float16)}


@pytest.fixture(autouse=True)
def files(tools):
    np.savez(tools.folder / "weights.npz", **WEIGHTS)
    tools.write(TEXT, "text.txt")


def scores(tools, model, *flags, text="text.txt"):
    report = tools.run("orkc", model, "--verify", "--text", text, "--report=json", *flags).stdout
    return json.loads(report)["verify"]["text"]


def ids_of(tools, vocabulary):
    done = tools.run("ork-generate", "--tokenize", "--vocab", FIXTURES / vocabulary, "--prompt", TEXT)
    return [int(word) for word in done.stdout.split()]


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def predict(ids):
    x = WEIGHTS["table"][ids].astype(np.float64)
    shares = np.exp(log_softmax(np.where(np.tri(len(ids)), x @ x.T / WIDTH**0.5, -np.inf)))
    return log_softmax((x + shares @ x) @ WEIGHTS["out"].T * 0.5)


def perplexity(predictions, answers):
    return np.exp(-predictions[np.arange(len(answers)), answers].mean())


@pytest.mark.parametrize("edits", [
    {},
    {LAST_ROW: "h"},
    {LAST_ROW: f"reshape(reshape({LAST_ROW}, [2, 16]), [1, 32])"},
    {"dim T <= 8": "const T = 1", LAST_ROW: "h"},
], ids=["last row", "every row", "token by token", "no dim"])
def test_every_token_but_the_first_is_predicted_once(tools, edits):
    source = SOURCE
    for old, new in edits.items():
        source = source.replace(old, new)
    ids = ids_of(tools, "smollm.gguf")
    windows = [ids[:-1][first:first + CONTEXT] for first in range(0, len(ids) - 1, CONTEXT)]
    expected = perplexity(np.concatenate([predict(window) for window in windows]), ids[1:])
    found = scores(tools, tools.write(source))
    assert (found["tokens"], found["windows"]) == (len(ids) - 1, len(windows)) and len(windows) > 1
    assert found["reference_perplexity"] == pytest.approx(expected, rel=1e-5)
    assert found["perplexity"] == pytest.approx(expected, rel=2e-3)
    assert found["kl_divergence"] < 1e-5


def test_the_reference_follows_a_capped_window_round_its_ring(tools):
    source = SOURCE.replace(f"{CONTEXT}, {WIDTH}]", f"{CONTEXT}, {WIDTH}] = ring(11)").replace(LAST_ROW, "h")
    found = scores(tools, tools.write(source.replace("causal = pos", "causal = pos, window = 4, softcap = 1")))
    assert found["kl_divergence"] < 1e-5
    assert found["perplexity"] != pytest.approx(scores(tools, tools.write(SOURCE))["perplexity"], rel=0.01)


def test_each_window_starts_with_the_bos_token(tools):
    bos, *ids = ids_of(tools, "sentencepiece.gguf")
    windows = [[bos, *ids[first:first + CONTEXT][:-1]] for first in range(0, len(ids), CONTEXT)]
    expected = perplexity(np.concatenate([predict(window) for window in windows]), ids)
    found = scores(tools, tools.write(SOURCE.replace("smollm", "sentencepiece")))
    assert found["tokens"] == len(ids) and found["reference_perplexity"] == pytest.approx(expected, rel=1e-5)


def test_the_figures_are_those_of_the_quantised_blob(tools):
    ids = ids_of(tools, "smollm.gguf")
    source = SOURCE.replace(f"= {CONTEXT}", "= 200").replace(f"[{CONTEXT},", "[200,")
    found = scores(tools, tools.write(source), "-DW=i4")
    blob = tools.compile(tools.write(source.replace(LAST_ROW, "h")), "-DW=i4", "-DT=200")
    logits, = tools.infer(blob, {"ids": np.array(ids[:-1]), "pos": np.array([0])}, ["logits"])
    ours, theirs = log_softmax(logits.astype(np.float64)), predict(ids[:-1])
    assert found["kl_divergence"] == pytest.approx((np.exp(theirs) * (theirs - ours)).sum(-1).mean(), rel=0.02)
    assert found["top1_agreement"] == pytest.approx((ours.argmax(-1) == theirs.argmax(-1)).mean())
    assert found["perplexity"] == pytest.approx(perplexity(ours, ids[1:]), rel=0.002)
    assert found["kl_divergence"] > 0.005 and found["top1_agreement"] < 1


def test_an_import_and_its_saved_source_agree_and_the_blob_is_unchanged(tools):
    flags = [FIXTURES / "qwen3.gguf", "-DW=i8", "-DCONTEXT=32"]
    found = scores(tools, *flags, "-o", "scored.bin")
    assert 0 < found["kl_divergence"] < 0.05
    assert (tools.folder / "scored.bin").read_bytes() == tools.compile(*flags).read_bytes()
    assert scores(tools, tools.write(tools.run("orkc", *flags, "--emit-source").stdout)) == found
    for rows in ("3", "CHUNK"):
        assert scores(tools, *flags, f"-DLOGITS={rows}") == pytest.approx(found, rel=1e-3)


def test_the_figures_are_those_of_the_calibrated_weights(tools):
    flags = [FIXTURES / "qwen3.gguf", "-DW=i4", "-DCONTEXT=32"]
    plain, calibrated = scores(tools, *flags), scores(tools, *flags, "--calibrate", "text.txt")
    assert calibrated["reference_perplexity"] == plain["reference_perplexity"]
    assert calibrated["kl_divergence"] < plain["kl_divergence"] / 2


def test_the_text_report_has_the_same_figures(tools):
    source = tools.write(SOURCE)
    found = scores(tools, source, "-DW=i4")
    printed = tools.run("orkc", source, "-DW=i4", "--verify", "--text", "text.txt").stdout
    assert f"perplexity: {found['perplexity']:.5g}," in printed
    assert f"KL divergence: {found['kl_divergence']:.4g}\n" in printed
    assert f"top-1 agreement: {found['top1_agreement']:.2%}\n" in printed


def test_a_text_saved_on_windows_scores_the_same(tools):
    (tools.folder / "windows.txt").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    source = tools.write(SOURCE)
    assert scores(tools, source, text="windows.txt") == scores(tools, source)


def refusal(tools, source, text="text.txt"):
    message = tools.run("orkc", tools.write(source), "--verify", "--text", text, "-o", "model.bin", status=1).stderr
    assert not (tools.folder / "model.bin").exists()
    return message


@pytest.mark.parametrize("content, cause", [
    (b"", "holds no text"),
    (b"\xef\xbb\xbf", "holds no text"),
    (b"a", "a single token"),
    ("caf\xe9 au lait".encode("latin-1"), "UTF-8"),
    (TEXT.encode("utf-16"), "UTF-16"),
])
def test_a_bad_text_is_refused(tools, content, cause):
    (tools.folder / "bad.txt").write_bytes(content)
    message = refusal(tools, SOURCE, "bad.txt")
    assert "bad.txt" in message and cause in message


@pytest.mark.parametrize("old, new, cause", [
    ("vocabulary", "# vocabulary", "no vocabulary"),
    ("ids", "words", "no input 'ids'"),
    ("output logits", "output y", "no output 'logits'"),
    ("pos", "at", "no input 'pos'"),
    ("meta", "# meta", 'no meta "context"'),
    ("type W", 'meta "whole_texts" = 1\ntype W', "it takes whole texts"),
    ("type W", "input image : f16[4]\ntype W", "besides 'ids' and 'pos'"),
    ("* 0.5", "* 1e38 * 1e38", "the reference's logits for token 2 of the text are NaN or infinite"),
    ("cast(x, f32)", "cast(x * 60000 * 2, f32) / 120000", "the blob's logits for token 2"),
])
def test_a_model_that_cannot_be_scored_is_refused(tools, old, new, cause):
    assert cause in refusal(tools, SOURCE.replace(old, new))


def test_it_needs_verify_and_never_overwrites_the_text(tools):
    source = tools.write(SOURCE)
    assert "--text is for --verify" in tools.run("orkc", source, "--text", "text.txt", status=2).stderr
    tools.run("orkc", source, "--verify", "--text", "text.txt", "-o", "text.txt", status=1)
    assert (tools.folder / "text.txt").read_text() == TEXT
