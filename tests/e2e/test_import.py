"""Importing GGUF files and Hugging Face folders. The fixtures' logits come from the real transformers."""

import json
import re
import shutil

import numpy as np
import pytest
from imported import MODELS, TOLERANCE, edited, emitted, read_tensors, refusal, write_tensors
from weight_files import gguf

FORMS = [name + ending for name in ["llama3", "qwen2", "qwen3"] for ending in ["", ".gguf"]]
SMALL = ["-D", "CONTEXT=64", "-D", "CHUNK=40"]
STRIDE = 4


def expected(form):
    return np.load(MODELS / f"{form.removesuffix('.gguf')}.npz")


def logit_error(tools, blob, form, lengths=(4, 24, 40)):
    reference = expected(form)
    errors = []
    for length in lengths:
        (logits,) = tools.infer(blob, {"ids": reference["ids"][:length], "pos": [0]}, ["logits"])
        assert logits.shape == (1, 384) and logits.dtype == np.float32
        errors.append(np.abs(logits[0] - reference["logits"][length // STRIDE - 1]).max())
    return np.max(errors)


@pytest.mark.parametrize("form", FORMS)
def test_logits_and_hidden_states_match_transformers(tools, form):
    blob = tools.compile(MODELS / form, *SMALL, "-D", "HIDDEN=0,1")
    assert logit_error(tools, blob, form) < TOLERANCE
    reference = expected(form)
    hidden = tools.infer(blob, {"ids": reference["ids"][:STRIDE], "pos": [0]}, ["hidden.0", "hidden.1"])
    assert hidden[0].dtype == np.float32 and np.abs(hidden - reference["hidden"]).max() < TOLERANCE


@pytest.mark.parametrize("form, right, wrong", [
    ("llama3", "rope_factors = ROPE_FACTORS", "rope_factors = []"),
    ("llama3.gguf", '"adjacent"', '"half"'),
    ("qwen2", "linear(x, w, bias)", "linear(x, w)"),
    ("qwen3", "k = norm_heads", "unused = norm_heads"),
    ("qwen3.gguf", "EPS = 0.1", "EPS = 1e-6"),
])
def test_the_fixtures_would_show_a_mistake(tools, form, right, wrong):
    blob = tools.compile(tools.write(emitted(tools, MODELS / form).replace(right, wrong)), *SMALL)
    assert logit_error(tools, blob, form) > 10 * TOLERANCE


@pytest.mark.parametrize("form", ["llama3.gguf", "qwen3"])
def test_int8_weights(tools, form):
    assert TOLERANCE < logit_error(tools, tools.compile(MODELS / form, *SMALL, "-D", "W=i8"), form) < 0.6


def test_defaults_and_meta(tools):
    for model in ["llama3", "llama3.gguf"]:
        lines = emitted(tools, MODELS / model).splitlines()
        assert {"type W = f16", "const CONTEXT = 2048", "const CHUNK = 512", 'const HIDDEN = ""'} <= set(lines)
        assert {'meta "context" = CONTEXT', 'meta "bos" = "381"', 'meta "eos" = "382,383"'} <= set(lines)
    folder = edited(tools, "qwen3", bos_token_id=None)
    (folder / "generation_config.json").write_text('{"eos_token_id": [7, 382]}')
    assert {'meta "bos" = "-1"', 'meta "eos" = "382,7"'} <= set(emitted(tools, folder).splitlines())


def test_the_saved_source_means_the_same_from_anywhere(tools):
    awkward = 'a "model" {x} \\ é\n#'
    shutil.copytree(MODELS / "qwen2", tools.folder / awkward)
    flags = [*SMALL, "-D", "W=i8", "-D", "HIDDEN=1"]
    direct = tools.compile(awkward, *flags, blob="direct.bin")
    assert direct.read_bytes() == tools.compile(MODELS / "qwen2", *flags).read_bytes()
    (tools.folder / "elsewhere").mkdir()
    saved = tools.compile(tools.write(emitted(tools, awkward, *flags), "elsewhere/saved.ork"))
    inputs, outputs = {"ids": [5, 6, 7], "pos": [0]}, ["logits", "hidden.1"]
    for a, b in zip(tools.infer(direct, inputs, outputs), tools.infer(saved, inputs, outputs)):
        assert np.array_equal(a, b)


def test_the_saved_source_keeps_every_define(tools):
    defines = ["CONTEXT=4 * 8", "CHUNK=CONTEXT/2", 'HIDDEN="0"', "LAYERS=1", "EPS=0.25", "ROPE_BASE=50", "T=9"]
    flags = [f"-D{define}" for define in defines]
    saved = tools.write(emitted(tools, MODELS / "llama3", *flags))
    graphs = [tools.run("orkc", *source, "--dump-after", "simplify").stdout
              for source in [[saved], [MODELS / "llama3", *flags], [MODELS / "llama3"]]]
    assert graphs[0] == graphs[1] != graphs[2]


@pytest.mark.parametrize("define, message", [("CONTEXT=(", "<command line>:1:"), ("HIDDEN={x", "must list whole")])
def test_a_malformed_define_is_blamed_itself(tools, define, message):
    assert message in refusal(tools, MODELS / "qwen3", "-D", define)


@pytest.mark.parametrize("saved", [False, True])
def test_hidden_gives_the_listed_layers(tools, saved):
    source = tools.write(emitted(tools, MODELS / "qwen3", "-D", "HIDDEN=0")) if saved else MODELS / "qwen3"

    def layers(*flags):
        return sorted(set(re.findall(rb"hidden\.(\d)", tools.compile(source, *SMALL, *flags).read_bytes())))

    assert layers() == ([b"0"] if saved else [])
    assert layers("-D", "HIDDEN=1") == [b"1"]
    assert layers("-D", 'HIDDEN="1, 0"') == [b"0", b"1"]
    assert layers("-D", "HIDDEN=") == []
    assert "has the entry 2, but each must be below 2" in refusal(tools, source, "-D", "HIDDEN=0,2")
    assert "must list whole numbers" in refusal(tools, source, "-D", "HIDDEN=-1")


def test_a_folder_of_links_as_in_the_hugging_face_cache(tools):
    (tools.folder / "snapshot").mkdir()
    for number, file in enumerate((MODELS / "qwen2").iterdir()):
        (tools.folder / "snapshot" / file.name).symlink_to(shutil.copy(file, tools.folder / f"blob{number}"))
    assert logit_error(tools, tools.compile("snapshot/", *SMALL), "qwen2", [8]) < TOLERANCE


def test_the_config_stands_for_its_folder(tools):
    assert emitted(tools, MODELS / "qwen3" / "config.json") == emitted(tools, MODELS / "qwen3")


def test_older_spellings_give_the_same_source(tools):
    def text(folder):
        return re.sub('weights ".*', "", emitted(tools, folder))

    scaling = json.loads((MODELS / "llama3" / "config.json").read_text())["rope_parameters"]
    theta, scaling["type"] = scaling.pop("rope_theta"), scaling.pop("rope_type")
    old = edited(tools, "llama3", ["rope_parameters"], rope_theta=theta, rope_scaling=scaling)
    assert text(old) == text(MODELS / "llama3")
    shutil.rmtree(old)
    old = edited(tools, "qwen2", ["rope_parameters", "layer_types", "rms_norm_eps", "tie_word_embeddings"],
                 rope_theta=200, rope_scaling=None, sliding_window=4096, max_window_layers=0)
    assert text(old) == text(MODELS / "qwen2")


@pytest.mark.parametrize("changes, words", [
    ({"model_type": "mamba"}, "architecture 'mamba' is not supported"),
    ({"model_type": "qwen3_moe"}, "architecture 'qwen3_moe'"),
    ({"architectures": ["Qwen3ForSequenceClassification"]}, "'Qwen3ForSequenceClassification'"),
    ({"rope_scaling": {"rope_type": "proportional"}}, "RoPE type 'proportional'"),
    ({"rope_scaling": {"rope_type": "default", "interleaved": True}}, "'interleaved'"),
    ({"rope_scaling": {"rope_type": "yarn", "factor": 4, "attn_factor": 0.88}}, "'attn_factor'"),
    ({"rope_scaling": {"rope_type": "linear"}}, "factor is missing"),
    ({"partial_rotary_factor": 0.5}, "part of a head"),
    ({"rope_interleaved": True}, "rope_interleaved = true"),
    ({"use_bidirectional_attention": True}, "use_bidirectional_attention = true"),
    ({"is_causal": "false"}, "is_causal must be true or false"),
    ({"layer_types": ["full_attention", "sliding_attention"]}, "sliding_window gives it no whole size"),
    ({"layer_types": ["full_attention", "linear_attention"]}, "layer_types = 'linear_attention'"),
    ({"num_experts": 8}, "experts"),
    ({"mlp_bias": True}, "mlp_bias = true"),
    ({"final_logit_softcapping": 30}, "final_logit_softcapping = 30"),
    ({"residual_multiplier": 0.5}, "residual_multiplier = 0.5"),
    ({"hidden_act": "relu2"}, "activation 'relu2'"),
    ({"auto_map": {"AutoModel": "own.Model"}, "twist": 2}, "may use keys that Qwen3 does not: twist = 2"),
    ({"quantization_config": {"quant_method": "hqq"}}, "hqq"),
    ({"hidden_size": None}, "hidden_size is missing"),
    ({"rms_norm_eps": float("nan")}, "rms_norm_eps is missing, or is not a single number"),
    ({"num_hidden_layers": 10**30}, "from 1 to 4096"),
    ({"num_key_value_heads": 3}, "cannot share"),
    ({"num_hidden_layers": 3, "layer_types": None}, "num_hidden_layers = 3"),
    ({"intermediate_size": 41}, "intermediate_size = 41"),
    ({"hidden_size": 64}, "hidden_size = 64"),
    ({"head_dim": 8}, "head_dim = 8"),
    ({"num_key_value_heads": 4}, "num_key_value_heads = 4"),
])
def test_a_folder_is_refused_by_name(tools, changes, words):
    assert words in refusal(tools, edited(tools, "qwen3", **changes))


def test_a_tensor_that_the_config_leaves_out_is_mentioned(tools):
    assert "no use for the tensor" in tools.run("orkc", edited(tools, "llama3", mlp_bias=False), "--emit-source").stderr


BASE = {"rope_theta": 1000000}


@pytest.mark.parametrize("changes, words", [
    ({"best_metric": 0.5}, "no use for best_metric = 0.5"),
    ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "auto_map names the model's own code"),
    ({"rope_scaling": BASE | {"rope_type": "default", "mrope_section": [2, 3, 3]}}, None),
    ({"rope_scaling": BASE | {"rope_type": "yarn", "factor": 1, "attn_factor": 1, "extrapolation_factor": 1}}, None),
    ({"rope_scaling": BASE | {"rope_type": "linear", "factor": 1, "low_freq_factor": 2}}, "no use for low_freq_factor"),
    ({"rope_scaling": BASE | {"rope_type": "dynamic", "factor": 2}}, None),
    ({"vocab_size": 380}, "vocab_size is 380, but the 384 rows"),
    ({"vocab_size": 400}, "vocab_size is 400, but the 384 rows"),
    ({"_a": float("inf"), "_b": [float("-inf"), float("nan")], "_c": 'NaN " Infinity \\'}, None),
    ({"rope_interleaved": False, "is_causal": True, "num_experts": 0, "clip_qkv": None, "logit_scale": 1.0}, None),
])
def test_keys_that_leave_the_model_as_it_is(tools, changes, words):
    messages = tools.run("orkc", edited(tools, "qwen3", **changes), "-o", "model.bin", *SMALL).stderr
    assert words in messages if words else messages == ""
    assert logit_error(tools, "model.bin", "qwen3", [8]) < TOLERANCE


@pytest.mark.parametrize("name, changes, words", [
    ("llama3", {"sliding_window": 2, "use_sliding_window": False}, None),
    ("llama3", {"sliding_window": 2, "layer_types": ["full_attention"] * 2}, None),
    ("qwen2", {"attention_bias": False}, "the weights have those biases"),
])
def test_keys_that_are_left_from_another_family(tools, name, changes, words):
    messages = tools.run("orkc", edited(tools, name, **changes), "-o", "model.bin", *SMALL).stderr
    assert words in messages if words else messages == ""
    assert logit_error(tools, "model.bin", name, [8]) < TOLERANCE


@pytest.mark.parametrize("modules", [
    '[{"type": "sentence_transformers.models.Dense"}]', '[{"type": "models.Pooling", "path": "gone"}]', "[{},]", "",
])
def test_a_model_keeps_its_logits_where_its_pooling_cannot_be_used(tools, modules):
    folder = edited(tools, "qwen3")
    (folder / "modules.json").write_text(modules)
    assert "gives no embedding" in tools.run("orkc", folder, "-o", "model.bin", *SMALL).stderr
    assert logit_error(tools, "model.bin", "qwen3", [8]) < TOLERANCE


@pytest.mark.parametrize("text, bos, words", [
    ('{"bos_token_id": 5, "top_p": NaN}', 5, None),
    ('\ufeff{"bos_token_id": 5}\r\n', 5, None),
    ('{"bos_token_id": null}', 381, None),
    ('{"bos_token_id": [5]}', 5, None),
    ('{"bos_token_id": "5"}', 381, "a value of bos_token_id is no number"),
    ('{"eos_token_id": [5, "</s>"]}', 381, "a value of eos_token_id is no number"),
    ('{"bos_token_id": 5,}', 381, "generation_config.json' is left out"),
    ("", 381, "generation_config.json' is left out"),
])
def test_generation_config(tools, text, bos, words):
    folder = edited(tools, "qwen3")
    (folder / "generation_config.json").write_text(text)
    done = tools.run("orkc", folder, "--emit-source")
    assert f'meta "bos" = "{bos}"' in done.stdout and (words in done.stderr if words else done.stderr == "")


@pytest.mark.parametrize("name, text", [("quantize_config.json", ""), ("quant_config.json", '{"version": "gemv"}')])
def test_a_quantisers_file_beside_floats_is_not_read(tools, name, text):
    folder = edited(tools, "qwen3")
    (folder / name).write_text(text)
    assert logit_error(tools, tools.compile(folder, *SMALL), "qwen3", [8]) < TOLERANCE


def test_a_scaling_pasted_beside_rope_parameters_keeps_the_base(tools):
    done = tools.run("orkc", edited(tools, "qwen2", rope_scaling={"type": "linear", "factor": 2}), "--emit-source")
    source = done.stdout
    assert "where transformers would take 10000" in done.stderr
    assert "const ROPE_BASE = 200\n" in source and "const ROPE_FACTORS = [\n  2, 2, 2, 2\n]" in source


@pytest.mark.parametrize("count", [2, 12])
def test_logits_for_the_last_rows(tools, count):
    inputs = {"ids": expected("qwen3")["ids"][:count], "pos": [0]}
    (every,) = tools.infer(tools.compile(MODELS / "qwen3", *SMALL, "-D", "LOGITS=40"), inputs, ["logits"])
    (last,) = tools.infer(tools.compile(MODELS / "qwen3", *SMALL, "-D", "LOGITS=5"), inputs, ["logits"])
    assert every.shape == (count, 384) and last.shape == (min(count, 5), 384)
    assert np.abs(last - every[-5:]).max() < TOLERANCE / 10


@pytest.mark.parametrize("defines, kind", [
    (["W=i4"], "i8"), (["W=i4g32"], "i8"), (["W=bf16"], "bf16"), (["W=i4", "W_OUT=i4"], "i4"),
])
def test_the_type_of_the_output_projection(tools, defines, kind):
    saved = tools.write(emitted(tools, MODELS / "qwen2"))
    graph = tools.run("orkc", saved, *SMALL, *[f"-D{define}" for define in defines], "--dump-after", "simplify").stdout
    assert re.findall(r'"lm_head.weight"} : (\w+)', graph) == [kind]


@pytest.mark.parametrize("kind", ["f16", "i8"])
def test_a_tied_embedding_is_one_weight_even_if_it_was_saved_twice(tools, kind):
    folder = edited(tools, "qwen3")
    tensors = read_tensors(folder)
    table = tensors["model.embed_tokens.weight"]
    for head, count in [(table, 1), (-table, 2)]:
        write_tensors(folder, tensors | {"lm_head.weight": head})
        done = tools.run("orkc", folder, *SMALL, f"-DW={kind}", "--dump-after", "simplify")
        assert len(re.findall(r"= weight .*\[384, 32\]", done.stdout)) == count and "no use" not in done.stderr


def test_a_large_key_bias_gets_an_f32_cache(tools):
    folder = edited(tools, "llama3")
    tensors = read_tensors(folder)
    slowest_pair = np.arange(32) % 8 == 7
    tensors["model.layers.0.self_attn.k_proj.bias"][slowest_pair] = 900
    tensors["model.layers.0.self_attn.q_proj.bias"][np.tile(slowest_pair, 2)] = 100
    write_tensors(folder, tensors)
    assert "the keys of layer 0 are kept in f32" in tools.run("orkc", folder, "--emit-source").stderr

    def logits(*flags):
        inputs = {"ids": expected("llama3")["ids"], "pos": [0]}
        return tools.infer(tools.compile(folder, *SMALL, *flags), inputs, ["logits"])[0]

    exact = logits("-D", "KV=f32")
    assert np.abs(logits() - exact).max() < TOLERANCE < np.abs(logits("-D", "KV=f16") - exact).max() / 4


def test_a_gguf_file_with_a_tensor_left_over(tools):
    contents = (MODELS / "qwen3.gguf").read_bytes()
    (tools.folder / "model.gguf").write_bytes(contents.replace(b"qwen3", b"llama"))
    assert "a Llama model with the tensor 'blk.0.attn_k_norm.weight'" in refusal(tools, "model.gguf")


LLAMA_KEYS = {"general.architecture": "llama", "llama.block_count": 1, "llama.embedding_length": 8,
              "llama.attention.head_count": 1, "llama.feed_forward_length": 8,
              "llama.attention.layer_norm_rms_epsilon": 1e-5}


@pytest.mark.parametrize("keys, tensor, words", [
    ({"general.architecture": "mamba"}, None, "architecture 'mamba'"),
    ({"llama.expert_count": 8}, None, "experts"),
    ({"llama.rope.scaling.type": "longrope"}, None, "RoPE type 'longrope'"),
    ({"llama.rope.scaling.type": "yarn", "llama.rope.scaling.factor": 2.0}, None, "llama.context_length is missing"),
    ({"llama.rope.dimension_count": 10}, None, "a head's 8 elements, not 10"),
    ({"llama.attention.max_alibi_bias": 8.0}, None, "llama.attention.max_alibi_bias = 8"),
    ({"llama.attention.value_length": 4}, None, "llama.attention.value_length = 4"),
    ({"llama.logit_scale": 2.0}, None, "llama.logit_scale = 2"),
    ({"llama.block_count": "two"}, None, "llama.block_count is missing, or is not"),
    ({}, "token_embd.weight", "llama.embedding_length = 8"),
    ({}, None, "has no tensor 'token_embd.weight'"),
])
def test_a_gguf_file_is_refused_by_name(tools, keys, tensor, words):
    (tools.folder / "model").write_bytes(gguf(LLAMA_KEYS | keys, [(tensor, (8,), 0, 0)] if tensor else [], bytes(32)))
    assert words in refusal(tools, "model")


PARTS = [f"blk.0.{part}" for part in "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down".split()]
VALUES = np.random.default_rng(0).normal(0, 0.5, 64).astype(np.float32)


def run_small_gguf(tools, output, vectors=(), matrices=(), zeros=()):
    """A Llama of width 8, with more tensors. All but `zeros` hold VALUES. Gives an output and the messages."""
    tensors = [(name, (8, 8), 0, 32) for name in [*matrices, *[f"{part}.weight" for part in [*PARTS, "token_embd"]]]]
    norms = ["blk.0.attn_norm.weight", "blk.0.ffn_norm.weight", "output_norm.weight"]
    tensors += [(name, (8,), 0, 32) for name in [*vectors, *norms]] + [(name, (8,), 0, 0) for name in zeros]
    (tools.folder / "model.gguf").write_bytes(gguf(LLAMA_KEYS, tensors, bytes(32) + VALUES.tobytes()))
    said = tools.run("orkc", "model.gguf", "-o", "model.bin", *SMALL).stderr
    return tools.infer("model.bin", {"ids": [1, 5, 2], "pos": [0]}, [output])[0], said


def test_each_matrix_of_a_gguf_file_may_have_a_bias_or_not(tools):
    biases = [f"{part}.bias" for part in PARTS]
    plain, _ = run_small_gguf(tools, "logits")
    for some, others in [(biases[::2], biases[1::2]), (biases[1::2], biases[::2])]:
        logits, _ = run_small_gguf(tools, "logits", some)
        assert np.abs(logits - run_small_gguf(tools, "logits", some, zeros=others)[0]).max() < TOLERANCE / 10
        assert np.abs(logits - plain).max() > TOLERANCE


def test_the_heads_of_a_rerankers_gguf_file(tools):
    """The classifier is the same matrix as the output projection."""
    plain, _ = run_small_gguf(tools, "logits")
    scores, _ = run_small_gguf(tools, "scores", ["cls.output.bias", "blk.0.attn_rot_embd"], ["cls.output.weight"])
    assert np.abs(scores - plain - VALUES[:8]).max() < TOLERANCE / 10
    logits, said = run_small_gguf(tools, "logits", ["cls.bias"], ["cls.weight", "cls.output.weight"])
    assert np.array_equal(logits, plain) and "gives no scores" in said


def test_what_is_not_a_whole_model(tools):
    assert "no config.json" in refusal(tools, ".")
    assert "give the folder" in refusal(tools, MODELS / "qwen3" / "model.safetensors")
    assert "Git LFS" in refusal(tools, tools.write("version https://git-lfs.github.com/spec/v1\n", "model.gguf"))
    folder = edited(tools, "qwen3")
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(b"\x80\2}q\0.")
    assert "pickle" in refusal(tools, folder)
    (folder / "config.json").write_text('{\n"model_type": }')
    assert "line 2 is not valid JSON" in refusal(tools, folder)
