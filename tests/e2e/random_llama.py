"""A Llama with random weights and a tied table: large enough to outgrow a small target, and quick to write."""

import json

import numpy as np
from compiled import normal
from weight_files import save_tensors

WIDTH, FEED, VOCABULARY = 256, 512, 320


def write_llama(folder, layers):
    matrices = {**{f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"},
                "mlp.gate_proj": (FEED, WIDTH), "mlp.up_proj": (FEED, WIDTH), "mlp.down_proj": (WIDTH, FEED)}
    gain = np.ones(WIDTH, np.float16)
    tensors = {"model.embed_tokens.weight": normal(0, VOCABULARY, WIDTH), "model.norm.weight": gain}
    for layer in range(layers):
        for name in ["input_layernorm", "post_attention_layernorm"]:
            tensors[f"model.layers.{layer}.{name}.weight"] = gain
        for name, shape in matrices.items():
            tensors[f"model.layers.{layer}.{name}.weight"] = normal(len(tensors), *shape, scale=0.04)
    folder.mkdir()
    save_tensors(folder / "model.safetensors", tensors)
    (folder / "config.json").write_text(json.dumps({
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": layers,
        "hidden_size": WIDTH, "intermediate_size": FEED, "num_attention_heads": 4, "vocab_size": VOCABULARY,
        "max_position_embeddings": 65536, "rms_norm_eps": 1e-5, "tie_word_embeddings": True}))
    return folder
