"""Each family against transformers, on the tiny models that tests/fixtures/models/make_families.py makes."""

import json
import re

import numpy as np
import pytest
from imported import MODELS, TOLERANCE, edited, emitted, in_pieces, read_tensors, refusal, write_tensors

FAMILIES = MODELS / "families"
EXPECTED = np.load(FAMILIES / "expected.npz")
IDS = EXPECTED["ids"]
VARIANTS = json.loads((FAMILIES / "variants.json").read_text())
DECODERS = ["mistral", "qwen2-yarn", "smollm3", "granite", "gemma2", "gemma3", "phi3", "gpt2"]
SMALL = ["-D", "CONTEXT=40", "-D", "CHUNK=40"]
PIECES = [12, 1, 1, 12, 3, 11]  # Some are longer than any model's window.


def output_of(tools, model, name, *flags, count=len(IDS)):
    return tools.infer(tools.compile(model, *SMALL, *flags), {"ids": IDS[:count], "pos": [0]}, [name])[0]


def error_of_last_logits(tools, model, expected):
    return np.abs(output_of(tools, model, "logits")[0] - expected).max()


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("ending", ["", ".gguf"])
@pytest.mark.parametrize("name", DECODERS)
def test_every_row_of_a_text_in_pieces(tools, name, ending):
    flags = ["-D", "CONTEXT=40", "-D", "CHUNK=12", "-D", "LOGITS=12"]
    assert tools.run("orkc", FAMILIES / f"{name}{ending}", "-o", "model.bin", *flags).stderr == ""
    logits = in_pieces(tools, "model.bin", IDS, PIECES).reshape(EXPECTED[name].shape)
    assert np.abs(logits - EXPECTED[name]).max() < TOLERANCE


@pytest.mark.parametrize("name", [*DECODERS, "bert"])
def test_int8_weights_keep_the_function(tools, name):
    output = "embedding" if name == "bert" else "logits"
    flags = ["-D", "POOLING=none", "-D", "NORMALISE=0"] if name == "bert" else ["-D", "LOGITS=40"]

    def error(*more):
        result = output_of(tools, FAMILIES / name, output, "-D", "W=i8", *flags, *more)
        return np.linalg.norm(result - EXPECTED[name]) / np.linalg.norm(EXPECTED[name])

    # Random weights have no outliers, so rotating them should lose about as much as plain rounding.
    assert error() < 1.25 * error("--no-precondition") < 0.1


def test_a_window_bounds_the_cache(tools):
    def cache_rows(name):
        graph = tools.run("orkc", FAMILIES / name, "-D", "CONTEXT=60", "-D", "CHUNK=4", "--dump-after", "simplify")
        return [int(rows) for rows in re.findall(r"= state.* : f16\[(\d+),", graph.stdout)]

    assert cache_rows("gemma2") == [10, 10, 60, 60] and cache_rows("gemma3.gguf") == [10] * 10 + [60] * 2


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_key_is_applied(tools, variant):
    name, changes = VARIANTS[variant]
    assert np.abs(EXPECTED[variant] - EXPECTED[name][-1]).max() > 2 * TOLERANCE, "the key must matter"
    assert error_of_last_logits(tools, edited(tools, FAMILIES / name, **changes), EXPECTED[variant]) < TOLERANCE


@pytest.mark.parametrize("name", ["gemma3", "phi3.gguf", "gpt2", "bert"])
def test_the_saved_source_needs_no_other_file(tools, name):
    source = emitted(tools, FAMILIES / name, *SMALL, "-D", "W=i4", "-D", "POOLING=last")
    assert "include" not in source
    saved = output_of(tools, tools.write(source), "embedding")
    assert np.array_equal(saved, output_of(tools, FAMILIES / name, "embedding", "-D", "W=i4", "-D", "POOLING=last"))


def test_a_family_compiles_as_a_source_of_its_own(tools):
    sizes = ["LAYERS=2", "D=32", "F=24", "HEADS=4", "KV_HEADS=2", "HEAD=12", "VOCAB=48", "EPS=0.05", "ROPE_BASE=200"]
    source = tools.root / "frontend/models/families/mistral.ork"
    logits = output_of(tools, source, "logits", "--weights", FAMILIES / "mistral", *[f"-D{size}" for size in sizes])
    assert np.abs(logits - EXPECTED["mistral"][-1]).max() < TOLERANCE


@pytest.mark.parametrize("text, vision", [("language_model.model.", ""), ("model.language_model.", "model.")])
def test_the_text_part_of_a_multimodal_gemma(tools, text, vision):
    folder = edited(tools, FAMILIES / "gemma3", ["architectures", "tie_word_embeddings", "eos_token_id"])
    config = {"model_type": "gemma3", "architectures": ["Gemma3ForConditionalGeneration"], "eos_token_id": [2, 9],
              "text_config": json.loads((folder / "config.json").read_text()), "vision_config": {"hidden_size": 8},
              "mm_tokens_per_image": 256, "image_token_index": 47}
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {name.replace("model.", text): tensor for name, tensor in read_tensors(folder).items()}
    write_tensors(folder, tensors | {f"{vision}vision_tower.encoder.layers.0.layer_norm1.weight": np.ones(8)})
    done = tools.run("orkc", folder, "--emit-source")
    assert done.stderr == "" and 'meta "eos" = "2,9"' in done.stdout
    assert error_of_last_logits(tools, folder, EXPECTED["gemma3"][-1]) < TOLERANCE


@pytest.mark.parametrize("name, old, new", [
    ("gpt2", "transformer.", ""),
    ("mistral", "model.", ""),
    ("mistral", "", "_orig_mod."),
    ("granite", "", "base_model.model."),
])
def test_tensors_with_another_prefix(tools, name, old, new):
    folder = edited(tools, FAMILIES / name)
    write_tensors(folder, {new + key.removeprefix(old): tensor for key, tensor in read_tensors(folder).items()})
    assert error_of_last_logits(tools, folder, EXPECTED[name][-1]) < TOLERANCE


def test_two_models_in_one_file_are_refused(tools):
    folder = edited(tools, FAMILIES / "mistral")
    tensors = read_tensors(folder)
    write_tensors(folder, {f"{role}.{key}": tensors[key] for key in tensors for role in ["student", "teacher"]})
    assert "more than one model" in refusal(tools, folder)


@pytest.mark.parametrize("ending", ["", ".gguf"])
@pytest.mark.parametrize("count", [1, 40])
def test_bert_embeds_as_its_files_say(tools, ending, count):
    embedding = output_of(tools, FAMILIES / f"bert{ending}", "embedding", count=count)
    assert embedding.shape == (1, 32) and abs(np.linalg.norm(embedding) - 1) < 1e-5
    if count == len(IDS):
        assert np.abs(embedding - unit(EXPECTED["bert"].mean(0))).max() < TOLERANCE / 10


@pytest.mark.parametrize("name", ["bert", "bert.gguf", "qwen3-embedding", "qwen3-embedding.gguf"])
@pytest.mark.parametrize("pooling", ["none", "mean", "cls", "last"])
def test_a_define_chooses_the_pooling(tools, name, pooling):
    rows = EXPECTED[name.removesuffix(".gguf")]
    expected = {"none": rows, "mean": rows.mean(0, keepdims=True), "cls": rows[:1], "last": rows[-1:]}[pooling]
    embedding = output_of(tools, FAMILIES / name, "embedding", "-D", f"POOLING={pooling}", "-D", "NORMALISE=0")
    assert embedding.shape == expected.shape and np.abs(embedding - expected).max() < TOLERANCE


@pytest.mark.parametrize("name, flags", [("qwen3-embedding", []), ("qwen3-embedding.gguf", ["-D", "LOGITS=0"])])
def test_qwen3_embeds_a_text_in_pieces(tools, name, flags):
    blob = tools.compile(FAMILIES / name, "-D", "CONTEXT=40", "-D", "CHUNK=12", *flags)
    embedding = in_pieces(tools, blob, IDS, PIECES).reshape(len(PIECES), 32)[-1]
    assert np.abs(embedding - unit(EXPECTED["qwen3-embedding"][-1])).max() < TOLERANCE / 10


def test_an_untied_model_without_its_head_gives_an_embedding(tools):
    folder = edited(tools, FAMILIES / "qwen3-embedding", architectures=["Qwen3ForCausalLM"])
    (folder / "modules.json").unlink()
    assert "no tensor 'lm_head.weight'" in tools.run("orkc", folder, "--emit-source").stderr
    assert np.abs(output_of(tools, folder, "embedding") - EXPECTED["qwen3-embedding"][-1]).max() < TOLERANCE
    assert "no output projection" in refusal(tools, folder, "-D", "LOGITS=1")
    assert "with LOGITS=0" in refusal(tools, MODELS / "qwen3", "-D", "LOGITS=0")


def test_bert_as_it_was_first_saved(tools):
    folder = edited(tools, FAMILIES / "bert", architectures=["BertForMaskedLM"], position_embedding_type="absolute")
    (folder / "modules.json").unlink()
    tensors = {"bert." + key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
               for key, tensor in read_tensors(folder).items()}
    write_tensors(folder, tensors | {"cls.predictions.bias": np.zeros(48)})
    assert tools.run("orkc", folder, "--emit-source").stderr == ""
    assert np.abs(output_of(tools, folder, "embedding") - EXPECTED["bert"].mean(0)).max() < TOLERANCE


def test_the_files_of_sentence_transformers(tools):
    folder = edited(tools, FAMILIES / "bert")
    pooling = folder / "1_Pooling/config.json"
    pooling.write_text('{"pooling_mode": "cls"}')
    assert np.abs(output_of(tools, folder, "embedding") - unit(EXPECTED["bert"][0])).max() < TOLERANCE / 10
    pooling.write_text('{"pooling_mode_max_tokens": true}')
    assert "'pooling_mode_max_tokens'" in refusal(tools, folder)
    pooling.write_text('{"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": true}')
    assert "exactly one pooling_mode" in refusal(tools, folder)
    pooling.unlink()
    assert "1_Pooling/config.json, which is missing" in refusal(tools, folder)
    (folder / "modules.json").write_text('[{"type": "sentence_transformers.models.Dense"}]')
    assert "models.Dense' of modules.json is not supported" in refusal(tools, folder)
    tools.compile(folder, "-D", "POOLING=mean")
    (folder / "modules.json").write_text("[{},]")
    assert "modules.json beside it cannot be used: line 1" in refusal(tools, folder)
    assert "NORMALISE is 0" in tools.run("orkc", folder, "--emit-source", "-D", "POOLING=mean").stderr


@pytest.mark.parametrize("name, bias, keys, output", [
    ("gpt2", "transformer.h.0.attn.c_attn.bias", slice(32, 64), "logits"),
    ("bert", "encoder.layer.0.attention.self.key.bias", slice(None), "embedding"),
])
def test_without_rope_a_key_bias_changes_nothing(tools, name, bias, keys, output):
    folder = edited(tools, FAMILIES / name)
    tensors = read_tensors(folder)
    tensors[bias][keys] = 3000
    write_tensors(folder, tensors)
    flags = ["-DLOGITS=40"] if name == "gpt2" else ["-DPOOLING=none", "-DNORMALISE=0"]
    rows = output_of(tools, folder, output, *flags)
    assert np.abs(rows - EXPECTED[name]).max() < TOLERANCE


def test_bert_takes_each_tokens_type(tools):
    """With the two types' rows swapped, the second gives what the first did."""
    folder = edited(tools, FAMILIES / "bert")
    tensors, name = read_tensors(folder), "embeddings.token_type_embeddings.weight"
    write_tensors(folder, tensors | {name: tensors[name][::-1]})
    blob = tools.compile(folder, *SMALL, "-D", "TYPE_IDS=1", "-D", "POOLING=none", "-D", "NORMALISE=0")

    def error(types):
        (rows,) = tools.infer(blob, {"ids": IDS, "pos": [0], "type_ids": types}, ["embedding"])
        return np.abs(rows - EXPECTED["bert"]).max()

    assert error([1] * 40) < TOLERANCE < error([1] * 39 + [0])


@pytest.mark.parametrize("name, flags", [("bert", []), ("mistral", ["-DCAUSAL=0"]), ("gpt2", ["-DPOOLING=mean"])])
def test_a_model_of_whole_texts_takes_no_later_piece(tools, name, flags):
    blob = tools.compile(FAMILIES / name, *SMALL, *flags)
    np.save(tools.folder / "ids.npy", IDS[:4])
    np.save(tools.folder / "pos.npy", np.int32([4]))
    done = tools.run("ork-run", blob, "--device=sim", "--input=ids=ids.npy", "--input=pos=pos.npy", status=1)
    assert "position 4" in done.stderr


@pytest.mark.parametrize("model, flags, chunk", [
    ("mistral", ["-DW=i4"], 512), ("mistral", ["-DW=i4g32"], 128), ("gpt2", ["-DW=i8g32"], 128),
    ("bert", ["-DW=i4g32"], 512), ("qwen3-embedding.gguf", ["-DW=i4g32", '-DPOOLING="mean"'], 512)])
def test_weights_with_groups_get_a_smaller_chunk_unless_texts_are_whole(tools, model, flags, chunk):
    assert f"const CHUNK = {chunk}\n" in emitted(tools, FAMILIES / model, *flags)


@pytest.mark.parametrize("name", ["phi3", "phi3.gguf"])
def test_by_default_longrope_stays_within_its_short_factors(tools, name):
    assert "CONTEXT is 64" in tools.run("orkc", FAMILIES / name, "-o", "model.bin").stderr
    (logits,) = tools.infer("model.bin", {"ids": IDS, "pos": [0]}, ["logits"])
    assert np.abs(logits - EXPECTED["phi3"][-1]).max() < TOLERANCE


def test_phi3_has_a_default_original_context(tools):
    def rope(without=(), **changes):
        folder = edited(tools, FAMILIES / "phi3", without, max_position_embeddings=131072, **changes)
        done = tools.run("orkc", folder, "--emit-source")
        return re.findall(r"const ROPE_(?:SCALE|CONTEXT) = (.*)", done.stdout), done.stderr

    key = "original_max_position_embeddings"
    parameters = json.loads((FAMILIES / "phi3/config.json").read_text())["rope_parameters"]
    inner = {name: parameters[name] for name in parameters if name != key}
    assert rope([key], rope_parameters=inner) == (["1.1902381", "4096"], "")
    values, said = rope([key])
    assert values == ["1.1902381", "4096"] and f"{key} is 64 among RoPE's keys" in said


def test_layer_types_alone_turn_on_the_windows_of_smollm3(tools):
    folder = edited(tools, FAMILIES / "smollm3", sliding_window=3,
                    layer_types=["full_attention"] * 3 + ["sliding_attention"])
    assert error_of_last_logits(tools, folder, EXPECTED["windows-without-rope"]) < TOLERANCE


def test_one_rope_for_gemma3_is_that_of_its_full_layers(tools):
    folder = edited(tools, FAMILIES / "gemma3", rope_parameters={"rope_theta": 777})
    done = tools.run("orkc", folder, "--emit-source")
    assert "const ROPE_BASE = 777\n" in done.stdout and "applied to full_attention" in done.stderr


def test_ministral_is_mistral(tools):
    folder = edited(tools, FAMILIES / "mistral", model_type="ministral", architectures=["MinistralForCausalLM"],
                    **VARIANTS["window-in-one-layer"][1])
    assert error_of_last_logits(tools, folder, EXPECTED["window-in-one-layer"]) < TOLERANCE


@pytest.mark.parametrize("name, changes, flags, words", [
    ("gemma2", {"use_bidirectional_attention": True}, [], "use_bidirectional_attention = true"),
    ("gemma3", {"attn_logit_softcapping": 50}, [], "attn_logit_softcapping = 50"),
    ("gemma3", {"sliding_window": None}, [], "sliding_window gives it no whole size"),
    ("gemma3", {"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}}, [], "for sliding_attention"),
    ("granite", {"layer_types": ["full_attention", "sliding_attention"]}, [], "layer_types"),
    ("granite", {"sliding_window": 8}, [], "sliding_window = 8"),
    ("mistral", {"attention_bias": True}, [], "attention_bias = true"),
    ("mistral", {"rope_scaling": {"type": "dynamic", "factor": 2}}, ["-D", "CONTEXT=65"], "up to -D CONTEXT=64"),
    ("smollm3", {"no_rope_layers": [1]}, [], "no_rope_layers must be a list with an entry for each of 4"),
    ("phi3", {"rope_scaling": {"type": "su", "long_factor": [1], "short_factor": [1]}}, [], "for each of 3 pairs"),
    ("gpt2", {"add_cross_attention": True}, [], "add_cross_attention"),
    ("gpt2", {"n_positions": 32}, [], "n_positions = 32"),
    ("gpt2", {}, ["-D", "CONTEXT=65"], "only 64 positions"),
    ("bert", {"position_embedding_type": "relative_key"}, [], "position_embedding_type = 'relative_key'"),
    ("bert", {"is_decoder": True}, [], "is_decoder"),
    ("bert", {"architectures": ["BertForSequenceClassification"]}, [], "'BertForSequenceClassification'"),
    ("bert", {}, ["-D", "POOLING=max"], "POOLING must be"),
])
def test_a_key_is_refused_by_name(tools, name, changes, flags, words):
    assert words in refusal(tools, edited(tools, FAMILIES / name, **changes), *flags)
