"""The prompts of ork.LanguageModel against those of transformers, with each family's real chat template."""

import json
import shutil

import gguf
import jinja2
import ork
import pytest
import transformers
import vocabularies
from chat_templates import TEMPLATES, read_template
from conversations import CONVERSATIONS, with_text
from gguf_writer import add_byte_level_vocabulary, finish
from safetensors.numpy import load_file
from test_tokenizers import from_scores, sentencepiece_parts
from tiny_models import write_chat_model
from tokenizers import AddedToken, decoders

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Some templates remove these from a message, which joins the two halves of a name that they split.
SPLITTERS = ["", "/think", "/no_think", "/system_override", "<think></think>", "</think>", " ", "\n"]


def load(source):
    blob = source.with_name(f"{source.name}.bin")
    ork.compile(source, blob, {"CONTEXT": 16384, "CHUNK": 1})
    return ork.LanguageModel(blob, "sim")


def prompt_ids(model, conversation):
    """The model runs nothing until its answer is read."""
    return model.chat(conversation["messages"], tools=conversation.get("tools"),
                      variables=conversation.get("variables", {})).prompt


def prompt_text(model, conversation):
    return "".join(model.template.render(**conversation))


def reference_text(reference, conversation):
    """None if transformers refuses the conversation."""
    try:
        return apply_template(reference, conversation, tokenize=False)
    except (jinja2.TemplateError, TypeError, ValueError):
        return None


def apply_template(reference, conversation, tokenize):
    variables = {"add_generation_prompt": True, **conversation.get("variables", {})}
    return reference.apply_chat_template(conversation["messages"], tools=conversation.get("tools"), tokenize=tokenize,
                                         return_dict=False, **variables)


def check_prompts(model, reference):
    rendered = set()
    for name, conversation in CONVERSATIONS.items():
        text = reference_text(reference, conversation)
        if text is None:
            with pytest.raises(ork.TemplateError):
                prompt_ids(model, conversation)
            continue
        assert prompt_text(model, conversation) == text, name
        assert prompt_ids(model, conversation) == apply_template(reference, conversation, tokenize=True), name
        rendered.add(name)
    assert rendered >= {"question", "turns", "unicode", "whitespace", "tools"}


def check_that_text_stays_text(model, reference, comparable=str):
    """Each name goes into every message and tool, whole or split. The prompt must have the control tokens that it has
    for harmless text. That text has the splitter too, since a template may react to it."""
    controls = model.vocabulary.controls
    for splitter in SPLITTERS:
        names = "".join(name[:2] + splitter + name[2:] for name in controls.values())
        harmless = "".join("(" + name[1:2] + splitter + name[2:-1] + ")" for name in controls.values())
        for title in ["turns", "system", "system and tools", "tool results", "parts"]:
            hostile, innocent = (with_text(CONVERSATIONS[title], text) for text in [names, harmless])
            text = reference_text(reference, hostile)
            if text is None:
                continue
            ids = prompt_ids(model, hostile)
            expected = apply_template(reference, innocent, tokenize=True)
            assert [id for id in ids if id in controls] == [id for id in expected if id in controls], (title, splitter)
            assert prompt_text(model, hostile) == text, (title, splitter)
            assert comparable(reference.decode(ids)) == comparable(text), (title, splitter)


@pytest.fixture(scope="module", params=TEMPLATES)
def family(request, tmp_path_factory):
    """A tiny model with a real template and a vocabulary of bytes, and the same folder as transformers loads it."""
    tokens = TEMPLATES[request.param][2]._asdict()
    folder = write_chat_model(tmp_path_factory.mktemp("family"), template=read_template(request.param), **tokens)
    reference = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    reference.backend_tokenizer.decoder = decoders.ByteLevel()
    return load(folder), reference


def test_prompts_equal_those_of_transformers(family):
    check_prompts(*family)


def test_text_stays_text(family):
    check_that_text_stays_text(*family)


def write_large_model(folder, size):
    """Its vocabulary is about to be replaced by one of this size."""
    return write_chat_model(folder, special=[], added=[f"<{id}>" for id in range(256, size)])


def write_as_gguf(folder, reference):
    """The folder's model, with a byte-level vocabulary and its template."""
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_byte_level_vocabulary(writer, reference.backend_tokenizer, "smollm")
    writer.add_bos_token_id(reference.bos_token_id)
    writer.add_eos_token_id(reference.eos_token_id)
    writer.add_chat_template(reference.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in load_file(folder / "model.safetensors").items():
        writer.add_tensor(names.get_name(name, [".weight"]), values)
    finish(writer)
    return folder / "model.gguf"


def test_smollm2s_own_tokenizer_from_a_folder_and_from_gguf(download, tmp_path):
    original = download(SMOLLM2, ["*.json"])
    reference = transformers.AutoTokenizer.from_pretrained(original)
    folder = write_large_model(tmp_path / "smollm2", len(reference))
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copyfile(original / name, folder / name)
    for source in [folder, write_as_gguf(folder, reference)]:
        model = load(source)
        check_prompts(model, reference)
        check_that_text_stays_text(model, reference)


@pytest.mark.parametrize("template, style", [("mistral-7b-v0.3", "first"), ("phi-3", "prepend"), ("gemma-3", "gemma")])
def test_sentencepiece_with_the_tokens_of_mistral(mistral, tmp_path, template, style):
    """Each style has its own rule for the space after a control token. Phi-3's tokens also strip what follows."""
    tokens = TEMPLATES[template][2]
    tokenizer = from_scores(*sentencepiece_parts(mistral))
    vocabularies.set_sentencepiece(tokenizer, style)
    tokenizer.add_special_tokens([AddedToken(name, rstrip=template == "phi-3", normalized=False)
                                  for name in tokens.special])
    folder = write_large_model(tmp_path / "model", tokenizer.get_vocab_size())
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=read_template(template),
                                         bos_token=tokens.bos, eos_token=tokens.eos).save_pretrained(folder)
    model, reference = load(folder), transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    check_prompts(model, reference)
    # These tokenizers add or strip whitespace beside a control token, so decoding does not give that back.
    check_that_text_stays_text(model, reference, comparable=lambda text: "".join(text.split()))
