"""Vocabularies: their ids against those of the tokenizers library, their files, and their way into a blob."""

import copy
import json
import shutil
import struct
from pathlib import Path

import pytest
from weight_files import GGUF_LIST, GGUF_TEXT, gguf, gguf_text

MODELS = Path(__file__).resolve().parents[1] / "fixtures" / "models"
TRAINED = json.loads((MODELS / "tokenizers.json").read_text())
TEXTS, KINDS = TRAINED["texts"], TRAINED["kinds"]
DIALECTS = list(KINDS["byte_level"]["cases"])[:list(KINDS["byte_level"]["cases"]).index("default") + 1]
GGUF_I32, GGUF_F32 = 5, 6
NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
SMALL = "input x : f16[4]\noutput y = x + 1\n"


def tokenize(tools, path, text, *options, status=0):
    return tools.run("ork-generate", "--tokenize", "--vocab", path, "--prompt", text, *options, status=status)


def ids(done):
    return " ".join(done.stdout.split())


def tokenizer_json(kind="byte_level", name="gpt-2"):
    case = KINDS[kind]["cases"][name]
    contents = copy.deepcopy(KINDS[kind]["file"] | case["steps"])
    contents["model"]["ignore_merges"] = case["ignore_merges"]
    return contents


def gguf_list(items):
    if isinstance(items[0], str):
        return struct.pack("<IIQ", GGUF_LIST, GGUF_TEXT, len(items)) + b"".join(map(gguf_text, items))
    kind, letter = (GGUF_F32, "f") if isinstance(items[0], float) else (GGUF_I32, "i")
    return struct.pack(f"<IIQ{len(items)}{letter}", GGUF_LIST, kind, len(items), *items)


def write_gguf(tools, architecture="llama", **keys):
    """A key that is None is left out."""
    keys = {f"tokenizer.ggml.{key}": gguf_list(value) if isinstance(value, list) else value
            for key, value in keys.items() if value is not None}
    (tools.folder / "v.gguf").write_bytes(gguf({"general.architecture": architecture, **keys}))
    return "v.gguf"


def byte_level_keys(pre):
    model = KINDS["byte_level"]["file"]["model"]
    return {"model": "gpt2", "pre": pre, "tokens": sorted(model["vocab"], key=model["vocab"].get),
            "merges": [" ".join(merge) for merge in model["merges"]]}


@pytest.mark.parametrize("kind", KINDS)
def test_a_tokenizer_json_gives_the_librarys_ids(tools, kind):
    for name, case in KINDS[kind]["cases"].items():
        path = tools.write(json.dumps(tokenizer_json(kind, name)), "tokenizer.json")
        runs = [tokenize(tools, path, text) for text in TEXTS] + [tokenize(tools, path, TEXTS[-1], "--plain")]
        assert [ids(done) for done in runs] == case["ids"], name


def test_each_pre_tokenizer_of_gguf_gives_the_librarys_ids(tools):
    for name in DIALECTS:
        path = write_gguf(tools, **byte_level_keys(name))
        expected = KINDS["byte_level"]["cases"][name]["ids"][:2]
        assert [ids(tokenize(tools, path, text)) for text in TEXTS[:2]] == expected, name


def test_the_models_gguf_files_give_the_librarys_ids(tools):
    for case in json.loads((MODELS / "tokens.json").read_text()):
        # The library adds a BOS token to a text that starts with one.
        bos = {"sentencepiece.gguf": "<s>", "llama3.gguf": "<|begin_of_text|>"}.get(case["vocabulary"])
        expected = case["ids"][1:] if bos and case["text"].startswith(bos) else case["ids"]
        assert ids(tokenize(tools, MODELS / case["vocabulary"], case["text"])) == " ".join(map(str, expected)), case


def test_word_piece_from_gguf(tools):
    keys = {"model": "bert", "tokens": ["[UNK]", "[CLS]", "[SEP]", "▁un", "able", "▁!", "▁able"],
            "token_type": [CONTROL] * 3 + [NORMAL] * 4}
    assert ids(tokenize(tools, write_gguf(tools, **keys), "ÙNable able! unx")) == "1 3 4 6 5 0 2"
    cased = keys | {"tokens": keys["tokens"][:-1] + ["▁A"]}
    assert ids(tokenize(tools, write_gguf(tools, **cased), "Un A[SEP]")) == "1 0 6 2"


SENTENCEPIECE = {"model": "llama", "tokens": ["<unk>", "<s>", "<|user|>", "▁", "a", "b", "c", "ab", "bc", "<0x21>"],
                 "token_type": [2, CONTROL, USER_DEFINED] + [NORMAL] * 6 + [6], "scores": [0.0] * 7 + [-2.0, -1.0, 0.0]}


def test_sentencepiece_from_gguf(tools):
    def encoded(text, *options, **changes):
        return tokenize(tools, write_gguf(tools, **SENTENCEPIECE | changes), text, *options)

    assert ids(encoded("abc!?? a")) == "1 3 4 8 9 0 3 4"
    assert ids(encoded("abc", add_bos_token=0, add_space_prefix=0)) == "4 8"
    assert ids(encoded("<|user|> \na")) == "1 2 3 3 0 4"
    assert ids(encoded("<|user|> \na", architecture="phi3")) == "1 2 3 4"
    assert ids(encoded("abc", scores=[0.0] * 10, merges=["b c", "a b"])) == "1 3 4 8"
    assert "the same score" in encoded("abc", scores=[0.0] * 10).stderr
    done = encoded("abc", scores=None)
    assert ids(done) == "1 3 7 6" and "without its scores" in done.stderr


def test_sentencepiece_spells_bytes_that_are_not_utf8(tools):
    keys = SENTENCEPIECE | {"tokens": SENTENCEPIECE["tokens"][:-1] + ["<0xA9>"]}
    assert ids(tokenize(tools, write_gguf(tools, **keys), "\udca9ab\udce2\udc96")) == "1 3 9 7 0"
    assert ids(tokenize(tools, write_gguf(tools, "phi3", **keys), "<|user|> \udca9")) == "1 2 3 9"


@pytest.mark.parametrize("pre, words", [
    ("bloom", ["a1", ",", "Ġ1", "!Ċ"]), ("viking", ["a", "1", ",", "Ġ", "1", "!Ċ"]),
    ("seed-coder", ["a", "1", ",", "Ġ", "1", "!", "Ċ"]), ("lfm2", ["a", "1", ",", "Ġ", "1", "!Ċ"]),
])
def test_where_the_rarer_pre_tokenizers_cut(tools, pre, words):
    """Any two neighbours in the text can merge, so a pair that stays apart was cut."""
    text = "a1,Ġ1!Ċ"
    pairs = [text[at:at + 2] for at in range(len(text) - 1)]
    tokens = sorted(set(text)) + pairs
    path = write_gguf(tools, model="gpt2", pre=pre, tokens=tokens, merges=[" ".join(pair) for pair in pairs])
    assert [tokens[int(token)] for token in tokenize(tools, path, "a1, 1!\n").stdout.split()] == words


def test_what_a_text_has_already_is_not_added_again(tools):
    path = write_gguf(tools, **SENTENCEPIECE, eos_token_id=2, add_eos_token=1)
    assert ids(tokenize(tools, path, "<s>a<|user|>")) == ids(tokenize(tools, path, "a")) == "1 3 4 2"
    assert ids(tokenize(tools, path, "<s><s>")) == "1 1 2"


def test_a_missing_pre_tokenizer_gets_a_warning_and_can_be_given(tools):
    cases = KINDS["byte_level"]["cases"]
    path = write_gguf(tools, **byte_level_keys(None))
    done = tokenize(tools, path, TEXTS[0])
    assert ids(done) == cases["default"]["ids"][0] and "does not name its pre-tokenizer" in done.stderr
    done = tokenize(tools, path, TEXTS[0], "--pre-tokenizer", "tekken")
    assert ids(done) == cases["tekken"]["ids"][0] and not done.stderr


def test_a_byte_with_no_token_is_left_out_with_a_warning(tools):
    path = write_gguf(tools, model="gpt2", pre="gpt-2", tokens=["!", "?", "!?"], merges=["! ?"])
    done = tokenize(tools, path, "!\4?")
    assert ids(done) == "2" and "no token for the byte 0x04" in done.stderr


def test_a_bad_gguf_vocabulary_is_named(tools):
    good = byte_level_keys("gpt-2")
    for keys, message in [
        ({}, "has no vocabulary"), (good | {"pre": "kimi-k2"}, "pre-tokenizer 'kimi-k2'"),
        (good | {"model": "t5"}, "tokenizer 't5'"),
        (good | {"merges": None}, "without its merges"), (good | {"merges": ["a"]}, "'a' is not a pair"),
        (good | {"merges": ["q q"]}, "no token for the result"), (good | {"merges": [1]}, "not a list of texts"),
        (good | {"token_type": [1]}, "token_type has 1 items"),
        (SENTENCEPIECE | {"scores": [float("nan")] * 10}, "not a number"),
        (good | {"tokens": ["a" * 5000]}, "limit of 4096 bytes"),
    ]:
        assert message in tokenize(tools, write_gguf(tools, **keys), "a", status=1).stderr
    for contents, message in [
        (b"<html></html>", "not a GGUF file"), (b"", "not a GGUF file"), (b'{"model": {"vo', "truncated"),
        ((MODELS / "llama3.gguf").read_bytes()[:3000], "truncated"), (b"{}", "not a tokenizer.json"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ]:
        (tools.folder / "bad").write_bytes(contents)
        assert message in tokenize(tools, "bad", "a", status=1).stderr
    assert "not UTF-8 at byte 1" in tokenize(tools, MODELS / "llama3.gguf", "a\udcff", status=1).stderr


def split(pattern):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}}


def test_what_a_tokenizer_json_cannot_have_is_named(tools):
    model = tokenizer_json()["model"]
    doubling = {"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"}
    for changes, message in [
        ({"model": {"vocab": [["a", 0.0]]}}, "model 'Unigram'"),
        ({"model": model | {"merges": []}}, "without its merges"),
        ({"model": model | {"dropout": 0.1}}, "dropout"),
        ({"model": model | {"end_of_word_suffix": "</w>"}}, "end_of_word_suffix"),
        ({"model": model | {"vocab": {"a": 1, "b": 1}}}, "two tokens have the id 1"),
        ({"model": model | {"vocab": {"a": 1e9}}}, "not a whole number below"),
        ({"normalizer": {"type": "Precompiled"}}, "normalizer 'Precompiled'"),
        ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "UnicodeScripts"}]}}, "'UnicodeScripts'"),
        ({"post_processor": {"type": "BertProcessing", "cls": ["x", 9999]}}, "adds a token that it lacks"),
        (split(r"\p{N}{1,3}+"), "'}+' is not supported"), (split(r"[a[b]]"), "'[b' is not supported"),
        (split(r"\w+"), r"'\w' is not supported"), (split("(a"), "missing closing parenthesis"),
        (split("(a|a?)+[bc]"), "cannot cut this text"),
        ({"normalizer": {"type": "Sequence", "normalizers": [doubling] * 30}}, "times as long"),
    ]:
        path = tools.write(json.dumps(tokenizer_json() | changes), "tokenizer.json")
        assert message in tokenize(tools, path, "a" * 60 + "!b", status=1).stderr


def test_files_as_they_are_saved(tools):
    """An old tokenizer.json with a byte-order mark, and one whose token is a zero byte."""
    contents = tokenizer_json()
    contents["model"]["merges"] = [" ".join(merge) for merge in contents["model"]["merges"]]
    del contents["model"]["type"]
    path = tools.write("\ufeff" + json.dumps(contents, indent=1).replace("\n", "\r\n"), "tokenizer.json")
    assert ids(tokenize(tools, path, TEXTS[0])) == KINDS["byte_level"]["cases"]["gpt-2"]["ids"][0]
    tools.write(json.dumps({"model": {"vocab": {"\\u0000": 0, "\0": 1, "a": 2, "aa": 3}, "merges": [["a", "a"]],
                                      "ignore_merges": True}}), "tokenizer.json")
    assert ids(tokenize(tools, path, "\\u0000")) == "0"


@pytest.fixture
def folder(tools):
    """A model of 384 tokens, with a tokenizer of 8."""
    folder = Path(shutil.copytree(MODELS / "qwen3", tools.folder / "model"))
    special = ["<s>", "</s>", "<|im_end|>", "<stop>"]
    added = [{"id": 3 + index, "content": text, "special": True} for index, text in enumerate(special)]
    model = {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
    tools.write(json.dumps({"model": model, "added_tokens": added}), "model/tokenizer.json")
    return folder


def test_the_files_beside_a_tokenizer_json(tools, folder):
    def template():
        return tools.run("ork-generate", "--print-template", tools.compile(folder, "-D", "CONTEXT=8")).stdout

    config = {"eos_token": {"content": "</s>"}, "model_max_length": 10 ** 30, "limit": float("inf"),
              "added_tokens_decoder": {"7": {"content": "<late>"}},
              "chat_template": [{"name": "tools", "template": "no"}, {"name": "default", "template": "{{ é }}"}]}
    tools.write(json.dumps(config), "model/tokenizer_config.json")
    tools.write('{"eos_token_id": [382, 6]}', "model/generation_config.json")
    assert template() == "{{ é }}" and ids(tokenize(tools, folder, "ab<late>")) == "2 7"
    (ends,) = [line for line in tools.run("orkc", folder, "--emit-source").stdout.splitlines() if '"eos"' in line]
    assert sorted(ends.split('"')[-2].split(",")) == ["382", "4", "5", "6"]
    tools.write("{{ own file }}\n", "model/chat_template.jinja")
    assert template() == "{{ own file }}\n"
    tools.write("{,}", "model/tokenizer_config.json")
    assert "tokenizer_config.json' is left out" in tokenize(tools, folder, "a").stderr


@pytest.mark.parametrize("name", ["</s>", "<eos>"])
@pytest.mark.parametrize("is_special, ends", [(True, "382,3"), (False, "382")])
def test_an_unlisted_end_of_text_counts_if_it_is_special(tools, folder, name, is_special, ends):
    contents = json.loads((folder / "tokenizer.json").read_text())
    contents["added_tokens"] = [{"id": 3, "content": name, "special": is_special}]
    tools.write(json.dumps(contents), "model/tokenizer.json")
    tools.write("{}", "model/generation_config.json")
    assert f'meta "eos" = "{ends}"' in tools.run("orkc", folder, "--emit-source").stdout


def test_the_ends_are_found_without_a_tokenizer_json(tools, folder):
    (folder / "tokenizer.json").unlink()
    tokens = {str(index): {"content": text, "special": True} for index, text in [(7, "<stop>"), (9, "<end_of_turn>")]}
    tools.write(json.dumps({"eos_token": "<stop>", "added_tokens_decoder": tokens}), "model/tokenizer_config.json")
    tools.write("{}", "model/generation_config.json")
    done = tools.run("orkc", folder, "--emit-source")
    assert 'meta "eos" = "382,7,9"' in done.stdout and done.stderr == ""


def test_a_model_compiles_without_a_usable_vocabulary(tools, folder):
    def warning():
        said = tools.run("orkc", folder, "-o", "model.bin", "-D", "CONTEXT=8").stderr
        assert "has no vocabulary" in tools.run("ork-generate", "model.bin", "--prompt", "a", status=2).stderr
        return said

    tools.write('{"model": {"vocab": {"a": 400}, "merges": []}}', "model/tokenizer.json")
    assert "will have no vocabulary" in warning() and "the model has only 384" in warning()
    tools.write('{"model": {"type": "Unigram", "vocab": []}}', "model/tokenizer.json")
    assert "model 'Unigram'" in warning()
    (folder / "tokenizer.json").rename(folder / "tokenizer.model")
    assert "only a tokenizer.json is read" in warning()
    (folder / "tokenizer.model").unlink()
    assert warning() == ""


def test_a_saved_source_keeps_the_vocabulary(tools, folder):
    def encoded(*flags):
        blob = tools.compile("saved.ork", *flags)
        return ids(tools.run("ork-generate", blob, "--tokenize", "--prompt", "abb</s>"))

    tools.write(tools.run("orkc", folder, "--emit-source", "-D", "CONTEXT=8").stdout, "saved.ork")
    assert encoded("--depfile", "model.d") == "2 1 4" and "tokenizer.json" in (tools.folder / "model.d").read_text()
    folder.rename(tools.folder / "moved")
    assert encoded("--weights", "moved") == "2 1 4"


def test_the_statement(tools):
    def refusal(source):
        return tools.run("orkc", tools.write(source + SMALL), "-o", "model.bin", status=1).stderr

    statement = f'vocabulary "{MODELS / "qwen3.gguf"}"\n'
    assert "\nvocabulary: " in tools.run("orkc", tools.write(statement + SMALL), "--dump").stdout
    assert "has a vocabulary already" in refusal(statement * 2)
    assert "model.ork:1:12: error: cannot open" in refusal('vocabulary "none.json"\n')
    assert "must be a string" in refusal("vocabulary 3\n")
    tools.compile(tools.write("fn vocabulary(n) { return n }\nvocabulary(1)\nvocabulary = 2\n" + SMALL))
