"""Hugging Face folders with random weights and a vocabulary of bytes: quick to write, compile and run."""

import json

import numpy as np
from compiled import normal
from weight_files import save_tensors

CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
END_OF_TEXT, START, END = 256, 257, 258
CHAT_TEMPLATE = ("{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
                 "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}")


def byte_names():
    """How byte-level BPE spells each byte."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    return [chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in range(256)]


def write_vocabulary(folder, template=CHAT_TEMPLATE, special=CONTROLS, added=(), eos="<|im_end|>", bos=None):
    """A byte's id is its value. The special tokens follow, and then the other added ones. Returns how many."""
    folder.mkdir(exist_ok=True)
    names = [*special, *added]
    (folder / "tokenizer.json").write_text(json.dumps({
        "version": "1.0",
        "added_tokens": [{"id": 256 + index, "content": name, "special": name in special, "normalized": False,
                          "single_word": False, "lstrip": False, "rstrip": False} for index, name in enumerate(names)],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
        "model": {"type": "BPE", "vocab": {name: id for id, name in enumerate(byte_names())}, "merges": []}}))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"bos_token": bos, "eos_token": eos, "chat_template": template}))
    return 256 + len(names)


def write_chat_model(folder, seed=0, width=64, **vocabulary):
    """A Llama that answers with lower-case letters for as long as it is let, and differently to each prompt.

    From a width of 128, attention past 500 tokens moves to the NPU, so logits depend on how a prompt is cut into runs.
    """
    size = write_vocabulary(folder, **vocabulary)
    gain = np.ones(width, np.float16)
    head = np.zeros((size, width), np.float16)
    head[ord("a"):ord("z") + 1] = normal(seed, 26, width)
    tensors = {"model.embed_tokens.weight": normal(seed + 1, size, width), "model.norm.weight": gain,
               "lm_head.weight": head}
    for layer in range(2):
        for name in ["input_layernorm", "post_attention_layernorm"]:
            tensors[f"model.layers.{layer}.{name}.weight"] = gain
        for name in [*(f"self_attn.{x}" for x in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]:
            tensors[f"model.layers.{layer}.{name}_proj.weight"] = normal(seed + len(tensors), width, width, scale=0.2)
    save_tensors(folder / "model.safetensors", tensors)
    (folder / "config.json").write_text(json.dumps({
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 2, "hidden_size": width,
        "intermediate_size": width, "num_attention_heads": 2, "vocab_size": size, "max_position_embeddings": 65536,
        "rms_norm_eps": 1e-5, "tie_word_embeddings": False, "eos_token_id": END}))
    return folder
