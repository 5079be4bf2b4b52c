"""Writes GGUF files for llama.cpp: small models with random weights, and a Hugging Face Llama."""

import json

import gguf
import numpy as np
from weight_files import load_tensors

WIDTH, FEED, VOCABULARY, HEADS, KV_HEADS = 128, 256, 192, 4, 2
EXPERTS, CHOICES = 6, 2


def write(writer, tensors, kind):
    """Matrices get the type `kind`, as from llama-quantize, and all else stays in floats."""
    for name, values in tensors.items():
        is_matrix = values.ndim > 1 and "ffn_gate_inp" not in name
        stored = gguf.GGMLQuantizationType[kind if is_matrix else "F32"]
        writer.add_tensor(name, gguf.quantize(np.float32(values), stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def start(path, architecture, layers, width, feed, heads, kv_heads):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(feed)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    return writer


def layer_shapes(style, width, feed):
    kv_width = width * KV_HEADS // HEADS
    shapes = {"attn_q.weight": (width, width), "attn_k.weight": (kv_width, width), "attn_v.weight": (kv_width, width),
              "attn_output.weight": (width, width)}
    if style == "biases":
        shapes |= {"attn_q.bias": (width,), "attn_k.bias": (kv_width,), "attn_v.bias": (kv_width,)}
    block = {"gate": (feed, width), "up": (feed, width), "down": (width, feed)}
    if style == "experts":
        return shapes | {"ffn_gate_inp.weight": (EXPERTS, width)} | {
            f"ffn_{name}_exps.weight": (EXPERTS, *shape) for name, shape in block.items()}
    return shapes | {f"ffn_{name}.weight": shape for name, shape in block.items()}


def write_random(path, style="plain", layers=2, kind="Q8_0", seed=0, width=WIDTH, feed=FEED):
    """A Llama. The style "biases" makes it a Qwen2, and "experts" a Mixtral."""
    random = np.random.default_rng(seed)
    writer = start(path, "qwen2" if style == "biases" else "llama", layers, width, feed, HEADS, KV_HEADS)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(VOCABULARY)
    if style == "experts":
        writer.add_expert_count(EXPERTS)
        writer.add_expert_used_count(CHOICES)
    tensors = {"token_embd.weight": random.normal(size=(VOCABULARY, width)), "output_norm.weight": np.ones(width),
               "output.weight": random.normal(size=(VOCABULARY, width)) / width ** 0.5}
    for layer in range(layers):
        for name in ["attn_norm", "ffn_norm"]:
            tensors[f"blk.{layer}.{name}.weight"] = np.ones(width)
        for name, shape in layer_shapes(style, width, feed).items():
            tensors[f"blk.{layer}.{name}"] = random.normal(size=shape) / (shape[-1] ** 0.5 if shape[1:] else 2)
    write(writer, tensors, kind)
    return path


def write_adapter(path, layers=2, rank=8):
    """A LoRA for each matrix of a plain random model."""
    random = np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, rank)
    tensors = {}
    for layer in range(layers):
        for name, (filters, channels) in layer_shapes("plain", WIDTH, FEED).items():
            tensors[f"blk.{layer}.{name}.lora_a"] = random.normal(size=(rank, channels)) / channels ** 0.5
            tensors[f"blk.{layer}.{name}.lora_b"] = random.normal(size=(filters, rank)) / 8
    write(writer, tensors, "F32")
    return path


def convert_smollm(folder, path):
    """To floats, as llama-quantize wants. llama.cpp's own converter would need PyTorch."""
    config = json.loads((folder / "config.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    writer = start(path, "llama", layers, config["hidden_size"], config["intermediate_size"], heads,
                   config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(ids))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    head = config["hidden_size"] // heads
    tensors = {}
    for name, values in load_tensors(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp turns neighbouring rows together, and not rows that are half a head apart.
            values = values.reshape(-1, 2, head // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        tensors[names.get_name(name, [".weight"])] = values
    write(writer, tensors, "F32")
    return path
