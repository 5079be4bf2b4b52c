"""libork-text against the tokenizers library, on real vocabularies, as tokenizer.json and as GGUF."""

import base64
import json
import random
from pathlib import Path

import gguf
import pytest
import vocabularies
from gguf_writer import finish
from tokenizers import Tokenizer, models
from tokenizing import AFTER, AWKWARD, BEFORE, SPECIAL, Vocabulary, random_texts
from transformers.convert_slow_tokenizer import bytes_to_unicode

BYTE_LEVEL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "FacebookAI/roberta-base"]
WORD_PIECE = ["google-bert/bert-base-uncased", "google-bert/bert-base-cased",
              "google-bert/bert-base-multilingual-cased", "sentence-transformers/all-MiniLM-L6-v2"]
RANDOM_TEXTS = 1000
PROSE = (Path(__file__).resolve().parents[3] / "docs" / "architecture.md").read_text()


def load(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def saved(tools, tokenizer):
    tokenizer.save(str(tools.folder / "tokenizer.json"))
    return tools.folder / "tokenizer.json"


def compare(vocabulary, tokenizer, wraps=False):
    """With special tokens recognised and not; and, if it `wraps`, with what goes around a text."""
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    texts = [*AWKWARD, PROSE, *random_texts(RANDOM_TEXTS, added)]
    for flags in [0, SPECIAL]:
        tokenizer.encode_special_tokens = not flags
        for text in texts:
            assert vocabulary.encode(text, flags) == tokenizer.encode(text, add_special_tokens=False).ids, ascii(text)
    for text in AWKWARD if wraps else []:
        assert vocabulary.encode(text, BEFORE | AFTER) == tokenizer.encode(text).ids, ascii(text)


def compare_texts(vocabulary, tokenizer):
    for text in [*AWKWARD, PROSE]:
        ids = tokenizer.encode(text).ids
        assert vocabulary.decode(ids) == tokenizer.decode(ids), ascii(text)


@pytest.mark.parametrize("name", BYTE_LEVEL)
def test_byte_level_folders(tools, download, name):
    folder = download(name, ["*.json"])
    vocabulary, tokenizer = Vocabulary(tools, folder), load(folder)
    compare(vocabulary, tokenizer, wraps=True)
    compare_texts(vocabulary, tokenizer)
    chance = random.Random(2)
    for _ in range(RANDOM_TEXTS):  # The first tokens are single bytes, so these are seldom UTF-8.
        ids = [chance.randrange(400) for _ in range(8)]
        assert vocabulary.decode(ids) == tokenizer.decode(ids), ids


@pytest.mark.parametrize("name", WORD_PIECE)
def test_word_piece_folders_and_gguf(tools, download, name):
    folder = download(name, ["*.json"])
    tokenizer = load(folder)
    for path in [folder, vocabularies.write_word_piece(tools.folder / "bert.gguf", tokenizer)]:
        vocabulary = Vocabulary(tools, path)
        compare(vocabulary, tokenizer, wraps=True)
        ids = tokenizer.encode("Unaffable readers, tokenised! Isn't it (3.5%)?").ids
        assert vocabulary.decode(ids) == tokenizer.decode(ids)


@pytest.mark.parametrize("name, pre_tokenizer", list(zip(BYTE_LEVEL, ["smollm", "gpt-2"])))
def test_byte_level_gguf(tools, download, name, pre_tokenizer):
    tokenizer = load(download(name, ["*.json"]))
    path = vocabularies.write_byte_level(tools.folder / "model.gguf", tokenizer, pre_tokenizer)
    compare(Vocabulary(tools, path), tokenizer, wraps=True)


def compare_both_forms(tools, tokenizer, pre_tokenizer):
    vocabularies.set_byte_level(tokenizer, pre_tokenizer)
    converted = vocabularies.write_byte_level(tools.folder / "model.gguf", tokenizer, pre_tokenizer)
    for path in [saved(tools, tokenizer), converted]:
        vocabulary = Vocabulary(tools, path)
        compare(vocabulary, tokenizer)
        compare_texts(vocabulary, tokenizer)


@pytest.mark.parametrize("pre_tokenizer", vocabularies.PATTERNS)
def test_each_pre_tokenizer_with_the_tokens_of_gpt2(tools, download, pre_tokenizer):
    """For the families whose own vocabulary cannot be downloaded freely."""
    compare_both_forms(tools, load(download("openai-community/gpt2", ["*.json"])), pre_tokenizer)


def from_ranked_bytes(encoded_tokens):
    characters = bytes_to_unicode()
    ranks = {"".join(characters[byte] for byte in base64.b64decode(token)): rank
             for rank, token in enumerate(encoded_tokens)}
    tokenizer = Tokenizer(models.BPE(ranks, vocabularies.merges_of(ranks)))
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>", "[INST]"])
    return tokenizer


@pytest.mark.parametrize("model, pre_tokenizer", [("llama3", "llama-bpe"), ("llama4", "gpt-4o")])
def test_llama(tools, wheel, model, pre_tokenizer):
    lines = wheel("llama-models==0.3.0", f"llama_models/{model}/tokenizer.model").splitlines()
    compare_both_forms(tools, from_ranked_bytes(line.split()[0] for line in lines), pre_tokenizer)


def test_tekken(tools, wheel):
    tekken = json.loads(wheel("mistral-common==1.13.1", "mistral_common/data/tekken_240718.json"))
    assert [tekken["config"]["pattern"]] == vocabularies.PATTERNS["tekken"]
    count = tekken["config"]["default_vocab_size"] - tekken["config"]["default_num_special_tokens"]
    compare_both_forms(tools, from_ranked_bytes(token["token_bytes"] for token in tekken["vocab"][:count]), "tekken")


def from_scores(tokens, scores, types):
    ranks = {token: -score for token, score, kind in zip(tokens, scores, types) if kind == gguf.TokenType.NORMAL}
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, vocabularies.merges_of(ranks), unk_token=tokens[0], byte_fallback=True,
                                     fuse_unk=True))
    special = [gguf.TokenType.CONTROL, gguf.TokenType.UNKNOWN]
    tokenizer.add_special_tokens([token for token, kind in zip(tokens, types) if kind in special])
    return tokenizer


def sentencepiece_parts(model):
    def kind(index):
        kinds = [(model.is_unknown, "UNKNOWN"), (model.is_control, "CONTROL"), (model.is_byte, "BYTE")]
        return gguf.TokenType[next((name for holds, name in kinds if holds(index)), "NORMAL")]

    return [[part(index) for index in range(model.vocab_size())] for part in [model.id_to_piece, model.get_score, kind]]


@pytest.mark.parametrize("style", vocabularies.SENTENCEPIECE_STYLES)
def test_mistral_as_tokenizer_json(tools, mistral, style):
    tokenizer = from_scores(*sentencepiece_parts(mistral))
    vocabularies.set_sentencepiece(tokenizer, style)
    vocabulary = Vocabulary(tools, saved(tools, tokenizer))
    compare(vocabulary, tokenizer)
    compare_texts(vocabulary, tokenizer)


def test_mistral_as_gguf_matches_sentencepiece(tools, mistral):
    """Where scores are equal, as for runs of spaces, a list of merges cannot say what SentencePiece does."""
    tokens, scores, types = sentencepiece_parts(mistral)
    writer = gguf.GGUFWriter(tools.folder / "model.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores(scores)
    writer.add_token_types(types)
    finish(writer)
    vocabulary = Vocabulary(tools, tools.folder / "model.gguf")
    for text in [*AWKWARD, PROSE, *random_texts(RANDOM_TEXTS, ["<s>", "</s>"])]:
        ids = vocabulary.encode(text, BEFORE)
        assert ids == mistral.encode(text, add_bos=True), ascii(text)
        assert vocabulary.decode(ids) == mistral.decode(ids), ascii(text)


def test_stories(tools, shared):
    path = shared / "models" / "stories260K" / "model-f32.gguf"
    fields = gguf.GGUFReader(path).fields
    tokenizer = from_scores(*[fields[f"tokenizer.ggml.{key}"].contents() for key in ["tokens", "scores", "token_type"]])
    vocabularies.set_sentencepiece(tokenizer, "prepend")
    vocabulary = Vocabulary(tools, path)
    compare(vocabulary, tokenizer)
    compare_texts(vocabulary, tokenizer)
