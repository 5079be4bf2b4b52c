"""ork-generate: whole models to text, sampling, saved prefixes, and vocabularies that do not match."""

import json
import resource
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
from vnpu import DRIVERS, vnpu_env

MODELS = Path(__file__).resolve().parents[1] / "fixtures" / "models"
SIM = ["--device", "sim"]


@pytest.fixture
def generate(tools):
    return lambda *arguments, **options: tools.run("ork-generate", *arguments, **options)


def ids(done):
    return [int(line) for line in done.stdout.split()]


def listed(numbers):
    return ",".join(map(str, numbers))


def table_model(tools, count, lines=""):
    """Its logits depend on the last token alone."""
    return tools.compile(tools.write(f"{lines}\ndim T <= 8\ninput ids : i32[T]\ninput pos : i32[1]\n"
                                     f"weight t : f16[{count}, {count}] = random(1)\noutput logits = embed(t, ids)\n"))


@pytest.mark.parametrize("arguments", [
    [], ["--tokenize"], ["a", "--ids", "1,x"], ["a", "-n", "-1"], ["--no"], ["a", "--top-p", "1.5"],
    ["a", "--top-k", "0.5"], ["a", "--repeat-penalty", "0"], ["a", "--prompt", "x", "--ids", "1"],
    ["a", "--pre-tokenizer", "qwen2"], ["a", "--device", "gpu"], ["a", "--tokenize", "--save-prefix", "b"],
    ["a", "--tokenize", "--vocab", "b"]])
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

    vocabulary = ["--vocab", stories / "model-f32.gguf"] if form == "." else []
    done = generate(blob, *vocabulary, "--prompt", "Once upon a time", "-n", 40)
    assert len(done.stdout) > 100 and (stories / "greedy.txt").read_text().startswith(done.stdout[:-1])


def test_one_file_reaches_text(tools, generate):
    shutil.copy(MODELS / "llama3.gguf", tools.folder / "gone.gguf")
    blob = tools.compile("gone.gguf", "-D", "CONTEXT=32")
    (tools.folder / "gone.gguf").unlink()
    asked = [blob, *SIM, "--prompt", "Déjà <|eot_id|>vu", "-n", 6]
    text = generate(*asked).stdout
    assert text.startswith("Déjà vu") and len(text) > len("Déjà vu\n")
    assert text == generate(*asked, "--vocab", MODELS / "llama3.gguf").stdout == tools.run("generate", *asked).stdout
    assert generate(*asked, "--plain", "-n", 0).stdout == "Déjà <|eot_id|>vu\n"
    prompt = ids(generate(blob, "--tokenize", "--prompt", "Déjà <|eot_id|>vu"))
    assert ids(generate(*asked, "--print-ids")) == ids(generate(blob, *SIM, "--ids", listed(prompt), "-n", 6))


def test_tokens_give_the_text_back(tools, generate):
    blob = table_model(tools, 420)
    for case in json.loads((MODELS / "tokens.json").read_text()):
        text = unicodedata.normalize("NFC", case["text"])
        if text and not set("<\r") & set(text):
            done = generate(blob, *SIM, "--vocab", MODELS / case["vocabulary"], "--prompt", text, "-n", 0)
            assert done.stdout == text + "\n"


def test_a_blob_that_cannot_give_text_says_why(tools, generate):
    assert "has no vocabulary" in generate(table_model(tools, 8), "--prompt", "a", status=2).stderr
    assert "no BOS token" in generate(table_model(tools, 8), status=1).stderr
    assert "reads each text whole" in generate(table_model(tools, 8, 'meta "whole_texts" = 1'), status=1).stderr
    blob = tools.compile(tools.write("input x : f16[4]\noutput y = x + 1\n"))
    assert "no output 'logits'" in generate(blob, status=1).stderr


def test_a_vocabulary_that_does_not_match_is_refused(tools, generate):
    def refusal(blob, vocabulary):
        done = generate(blob, *SIM, "--vocab", vocabulary, "--prompt", "a", status=1)
        assert not done.stdout and "does not match the blob" in done.stderr
        return done.stderr

    llama = MODELS / "llama3.gguf"
    assert "it has 384 tokens, and the model has 300" in refusal(table_model(tools, 300), llama)
    assert "it has 384 tokens, and the model has 512" in refusal(table_model(tools, 512), llama)
    assert "ends a text with token 2" in refusal(table_model(tools, 384, 'meta "eos" = 2'), llama)
    assert "and the blob's is" in refusal(table_model(tools, 384, f'vocabulary "{MODELS / "qwen3.gguf"}"'), llama)
    padded = table_model(tools, 416, 'meta "eos" = 382')
    assert generate(padded, *SIM, "--vocab", llama, "--prompt", "a", "-n", 0).stdout == "a\n"


def test_a_released_blob_takes_a_vocabulary(tools, generate, shared):
    arguments = [shared / "released/aedc8fc/llama-i8/model.bin", *SIM, "-n", 4]
    vocabulary = shared / "models/stories260K/model-f32.gguf"
    assert generate(*arguments, "--vocab", vocabulary).stdout == "Once upon a time\n"
    assert "does not match" in generate(*arguments, "--vocab", MODELS / "sentencepiece.gguf", status=1).stderr
    assert "compile it again" in generate(*arguments, "--save-prefix", "prefix", status=1).stderr


def test_each_sampling_option_acts(tools, generate):
    arguments = [table_model(tools, 40), *SIM, "--ids", 1, "-n", 30]
    best = ids(generate(*arguments))
    assert len(set(best[:14])) < 14 == len(set(ids(generate(*arguments, "--repeat-penalty", 1000, "-n", 14))))
    assert ids(generate(*arguments, "--temperature", 9)) != best
    for option in [["--top-k", 1], ["--top-p", 0], ["--min-p", 1]]:
        assert ids(generate(*arguments, "--temperature", 9, *option)) == best
    assert "without a --temperature" in generate(*arguments, "--top-k", 5).stderr


@pytest.fixture
def saved(tools, generate):
    """The arguments for a blob that has saved a prefix of 20 tokens."""
    arguments = [tools.compile(MODELS / "qwen3.gguf", "-D", "CONTEXT=512", "-D", "CHUNK=8"), *SIM]
    generate(*arguments, "--ids", listed(range(100, 120)), "-n", 0, "--save-prefix", "prefix")
    return arguments


def test_a_saved_prefix_is_small_and_is_not_run_again(tools, generate, saved):
    def continued(prompt, *options):
        shutil.rmtree(tools.folder / "submits", ignore_errors=True)
        done = generate(*saved, *prompt, "-n", 1, *options, env={"ORK_RECORD": "submits"})
        return ids(generate(*saved, *prompt, "-n", 6, *options)), len(list(tools.folder.glob("submits/*"))), done.stderr

    longer = ["--ids", listed(range(100, 124))]
    (whole, all_submits, _), (kept, fewer_submits, _) = continued(longer), continued(longer, "--load-prefix", "prefix")
    assert kept == whole and fewer_submits < all_submits / 2
    other = ["--ids", listed([*range(100, 110), 7])]
    kept, _, said = continued(other, "--load-prefix", "prefix")
    assert kept == continued(other)[0] and "only 10 of the prefix's 20 tokens" in said
    kept, _, _ = continued([], "--load-prefix", "prefix", "--print-ids")
    assert kept == continued(["--ids", listed(range(100, 120))])[0]

    generate(*saved, "--ids", listed(range(100, 140)), "-n", 0, "--save-prefix", "twice")
    header_and_checksum = 40
    sizes = [(tools.folder / name).stat().st_size - header_and_checksum for name in ["prefix", "twice"]]
    assert sizes[1] == 2 * sizes[0]


def test_a_wrong_prefix_is_refused(tools, generate, saved):
    def refusal(contents):
        (tools.folder / "bad").write_bytes(contents)
        return generate(*saved, "--load-prefix", "bad", status=1).stderr

    good = (tools.folder / "prefix").read_bytes()
    assert "not a saved prefix" in refusal(b"") and "not a saved prefix" in refusal(b"Once upon a time" * 9)
    assert all("truncated" in refusal(good[:size]) for size in [20, 50, 1000, len(good) - 1])
    assert "damaged" in refusal(good + b"\0") and "damaged" in refusal(good[:500] + bytes([good[500] ^ 1]) + good[501:])
    assert "format version is 9" in refusal(good[:8] + b"\x09" + good[9:])
    assert "more ids than the context" in refusal(good[:12] + b"\xff" * 12 + good[24:])
    assert "not a regular file" in generate(*saved, "--load-prefix", ".", status=1).stderr
    tools.compile(MODELS / "qwen3.gguf", "-D", "CONTEXT=512", "-D", "CHUNK=8", "-D", "W=i8")
    assert "saved from another blob" in refusal(good)


def test_saving_a_prefix_loses_nothing(tools, generate, saved):
    def files():
        return {path.name: path.read_bytes() for path in tools.folder.iterdir()}

    before = files()
    arguments = [*saved, "--ids", listed(range(100, 140)), "-n", 0, "--save-prefix"]
    assert "another kind of file" in generate(*arguments, "model.bin", status=1).stderr
    assert "No such file" in generate(*arguments, "no/prefix", status=1).stderr
    done = subprocess.run([tools.build / "bin/ork-generate", *map(str, arguments), "prefix"], cwd=tools.folder,
                          text=True, capture_output=True,
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900)))
    assert done.returncode == 1 and "File too large" in done.stderr and files() == before

    (tools.folder / "link").symlink_to("prefix")
    generate(*arguments, "link")
    assert (tools.folder / "link").is_symlink() and len(files()["prefix"]) > len(before["prefix"])
