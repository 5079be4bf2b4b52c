"""ork-generate --draft, and the equal logits from runs of 1 to 4 rows that it rests on."""

import re
from pathlib import Path

import pytest
from vnpu import DRIVERS, vnpu_env

MODELS = Path(__file__).resolve().parents[1] / "fixtures" / "models"
SMALL = ["-DCONTEXT=40", "-DCHUNK=8"]
PROMPT = ["--ids", "5,6,7,8,5,6,9,7,8,5,6"]


def generate(tools, blob, *arguments, device="sim", **options):
    return tools.run("ork-generate", blob, "--device", device, *arguments, **options)


def counters(done):
    found = re.search(r"(\d+) runs, (\d+) with a draft; (\d+) tokens drafted, (\d+) accepted", done.stderr)
    return dict(zip(["runs", "drafts", "drafted", "accepted"], map(int, found.groups())))


@pytest.mark.parametrize("arguments", [["--draft-tokens", 2], ["--draft", "lookup", "--draft-tokens", 0],
                                       ["--draft", "lookup", "--draft-tokens", 1.5], ["--draft", "b", "--tokenize"]])
def test_bad_usage(tools, arguments):
    assert "--help" in tools.run("ork-generate", "a", *arguments, status=2).stderr


def test_stories_gives_its_reference_in_fewer_runs(tools, shared):
    stories = shared / "models" / "stories260K"
    blob = tools.compile(stories, "-DLOGITS=4", "-DCHUNK=8")
    draft = tools.compile(stories / "model-f32.gguf", "-DW=i4", "-DCHUNK=8", blob="draft.bin")
    expected = (stories / "greedy_ids.txt").read_text().split()[:120]
    for source, most_runs in [("lookup", 118), (draft, 70)]:
        done = generate(tools, blob, "-n", 120, "--draft", source)
        found = counters(done)
        assert done.stdout.split() == expected
        assert found["runs"] + found["accepted"] == 119 and found["runs"] <= most_runs
    for driver in DRIVERS:
        done = generate(tools, blob, "-n", 20, "--draft", draft, device=driver, env=vnpu_env(tools, driver))
        assert done.stdout.split() == expected[:20]


@pytest.mark.parametrize("sampling", [["--repeat-penalty", 9], ["--temperature", 1, "--top-k", 4, "--seed", 3]])
def test_a_model_with_rings_gives_the_same_text_from_a_prefix(tools, sampling):
    model = MODELS / "families" / "gemma3"
    blob = tools.compile(model, *SMALL, "-DW=i8", "-DLOGITS=4")
    draft = tools.compile(model, *SMALL, "-DLAYERS=1", blob="draft.bin")
    plain = generate(tools, blob, *PROMPT, *sampling, "--save-prefix", "prefix")
    assert len(plain.stdout.split()) > 16
    done = generate(tools, blob, *PROMPT, *sampling, "--load-prefix", "prefix", "--draft", draft)
    assert done.stdout == plain.stdout and plain.stderr in done.stderr
    assert 0 < counters(done)["accepted"] < counters(done)["drafted"]


def test_the_length_of_a_draft_follows_the_option_and_the_blob(tools):
    def tokens_in_a_draft(rows, *options):
        blob = tools.compile(MODELS / "qwen3", *SMALL, f"-DLOGITS={rows}")
        found = counters(generate(tools, blob, *PROMPT, "-n", 13, "--draft", blob, *options))
        return found["drafted"] / found["drafts"]

    assert [tokens_in_a_draft(2), tokens_in_a_draft(8), tokens_in_a_draft(8, "--draft-tokens", 5)] == [1, 3, 5]


def test_a_draft_that_cannot_serve_says_why(tools):
    def refusal(blob, draft):
        done = generate(tools, blob, "--prompt", "a", "--draft", draft, status=1)
        assert not done.stdout
        return done.stderr

    blob = tools.compile(MODELS / "qwen3.gguf", *SMALL, "-DLOGITS=4")
    other = tools.compile(MODELS / "llama3.gguf", *SMALL, blob="other.bin")
    assert "compile it with -D LOGITS=4" in refusal(other, "lookup")
    assert re.search("draft must be compiled from a model with the blob's vocabulary.*its token", refusal(blob, other))
    assert re.search("cannot use the draft.*gone.bin", refusal(blob, "gone.bin"))
    brief = tools.compile(MODELS / "qwen3.gguf", "-DCONTEXT=8", "-DCHUNK=8", blob="brief.bin")
    done = generate(tools, blob, *PROMPT, "-n", 4, "--draft", brief)
    assert re.search("draft is not used.*its context of 8", done.stderr) and counters(done)["drafts"] == 0


def test_a_draft_whose_rings_cannot_go_back_is_refused(tools):
    model = MODELS / "families" / "gemma3"
    blob = tools.compile(model, *SMALL, "-DLOGITS=4")
    draft = tools.compile(model, "-DCONTEXT=40", "-DCHUNK=1", blob="draft.bin")
    assert "a larger CHUNK" in generate(tools, blob, *PROMPT, "--draft", draft, status=1).stderr
