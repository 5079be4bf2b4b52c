"""Compiles a model of a Qwen3's shapes to W8A8, and prints the time and memory that it takes.

    python3 benchmarks/large_model.py [--model 1.7B|8B] [--build build] [--folder DIR] [--layers N]

It decodes a token on the simulator and through both drivers of the virtual kernel, which must agree exactly.
The 8B model takes several address domains, about 26 GB of disk and 10 GB of memory. The 1.7B model is also loaded in
f16, as an old driver and with a fragmented window, and compiled with more and fewer layers.

The weights are random. As a module it gives config() and write_model().
"""

import argparse
import json
import math
import resource
import shutil
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

LAYERS = 28
SCALING_LAYERS = 3
# Where Qwen3-8B differs from Qwen3-1.7B.
QWEN3_8B = {"num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288, "num_attention_heads": 32,
            "tie_word_embeddings": False}


def config(layers: int = LAYERS) -> dict[str, Any]:
    return {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "num_hidden_layers": layers,
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151936,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1000000,
        "tie_word_embeddings": True,
        "bos_token_id": 151643,
        "eos_token_id": 151645,
    }


def tensor_shapes(settings: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    width, feed, head = settings["hidden_size"], settings["intermediate_size"], settings["head_dim"]
    queries, keys = settings["num_attention_heads"] * head, settings["num_key_value_heads"] * head
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "self_attn.q_norm": (head,),
        "self_attn.k_norm": (head,),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (feed, width),
        "mlp.up_proj": (feed, width),
        "mlp.down_proj": (width, feed),
    }
    if settings["model_type"] != "qwen3":
        del layer["self_attn.q_norm"], layer["self_attn.k_norm"]
    shapes = {"model.embed_tokens.weight": (settings["vocab_size"], width), "model.norm.weight": (width,)}
    if not settings["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (settings["vocab_size"], width)
    for index in range(settings["num_hidden_layers"]):
        shapes.update({f"model.layers.{index}.{name}.weight": shape for name, shape in layer.items()})
    return shapes


def as_bf16(values: Any) -> Any:
    return (values.astype("<f4").view("<u4") >> 16).astype("<u2")


def write_model(folder: Path, settings: dict[str, Any]) -> None:
    """Writes config.json and a bf16 model.safetensors, unless the folder has this model already."""
    config_path = folder / "config.json"
    if config_path.exists():
        if json.loads(config_path.read_text()) != settings:
            raise SystemExit(f"{folder} holds another model")
        return
    shapes, header, offset = tensor_shapes(settings), {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [offset, offset + 2 * math.prod(shape)]}
        offset += 2 * math.prod(shape)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    # Drawing every value would take longer than the compile, so tensors are cut from one stock at random places.
    random, piece = np.random.default_rng(0), 1 << 22
    stock = as_bf16(0.02 * random.standard_normal(2 * piece, np.float32))
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for shape in shapes.values():
            if len(shape) == 1:
                # Gains are uneven, as trained ones are. Even ones would save two transforms in each layer.
                file.write(as_bf16(random.lognormal(0, 0.7, shape[0])).data)
                continue
            for left in range(math.prod(shape), 0, -piece):
                file.write(stock[random.integers(piece):][:min(left, piece)].data)
    config_path.write_text(json.dumps(settings, indent=2) + "\n")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    anonymous_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.anonymous_mb:.0f} MB anonymous"


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(*command: str | Path) -> Cost:
    """Anonymous memory is all but the mapped files. The kernel keeps no peak of it, so it is sampled every 10 ms."""
    start, cpu_start, peak_kb = time.monotonic(), children_cpu_seconds(), 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            anonymous_kb = [int(line.split()[1]) for line in lines if line.startswith("RssAnon")]
            peak_kb = max([peak_kb, *anonymous_kb])
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{command[0]} failed")
    return Cost(time.monotonic() - start, children_cpu_seconds() - cpu_start, peak_kb * 1024 / 1e6)


def compile_model(programs: Path, folder: Path, blob: Path) -> Cost:
    return measure(programs / "orkc", folder, "-D", "W=i8", "-o", blob)


def decode(programs: Path, blob: Path, device: str, variant: str = "") -> tuple[Cost, bytes]:
    """Gives the logits too. Only the simulator's buffers count as anonymous memory: a driver's are mapped."""
    scratch = blob.parent
    kernel = ["env", f"LD_PRELOAD={programs.parent}/lib/libork-vnpu.so", f"ORK_VNPU={device}"]
    launcher = [] if device == "sim" else [*kernel, f"ORK_VNPU_FAULT={variant}"]
    np.save(scratch / "ids.npy", [1])
    np.save(scratch / "pos.npy", [0])
    files = [f"--input=ids={scratch}/ids.npy", f"--input=pos={scratch}/pos.npy", f"--output=logits={scratch}/out.npy"]
    cost = measure(*launcher, programs / "ork-run", blob, f"--device={device}", *files)
    logits = np.load(scratch / "out.npy")
    if not (np.isfinite(logits).all() and logits.std() > 0):
        raise SystemExit("the logits are not plausible")
    return cost, logits.tobytes()


def decode_through(programs: Path, blob: Path, expected: bytes, driver: str, variant: str = "") -> None:
    cost, logits = decode(programs, blob, driver, variant)
    name = f"{driver} with {variant}" if variant else driver
    if logits != expected:
        raise SystemExit(f"the logits through {name} differ from the simulator's")
    print(f"  the same logits through {name}", cost)


def in_w8a8(programs: Path, folder: Path, settings: dict[str, Any], scratch: Path) -> None:
    write_model(folder, settings)
    weights, blob = folder / "model.safetensors", scratch / "model.bin"
    print(f"{settings['num_hidden_layers']} layers, {weights.stat().st_size / 1e9:.2f} GB of bf16")
    print("  compile to W8A8  ", compile_model(programs, folder, blob))
    print(f"  the blob has {blob.stat().st_size / 1e9:.2f} GB")
    cost, logits = decode(programs, blob, "sim")
    print("  load, and decode a token on the simulator", cost)
    decode_through(programs, blob, logits, "rknpu", "0.9.6,slow-switch")
    decode_through(programs, blob, logits, "rocket")
    blob.unlink()


def in_f16(programs: Path, folder: Path, scratch: Path) -> None:
    blob = scratch / "model.bin"
    print("  copy the file    ", measure("cp", "--reflink=never", folder / "model.safetensors", blob))
    blob.unlink()
    print("  compile to f16   ", measure(programs / "orkc", folder, "-D", "W=f16", "-o", blob))
    _, logits = decode(programs, blob, "sim")
    for variant in ["0.9.6", "largest=160"]:
        decode_through(programs, blob, logits, "rknpu", variant)
    blob.unlink()


def scaling(programs: Path, scratch: Path) -> None:
    """With a small vocabulary, whose fixed cost would otherwise hide that of the layers."""
    costs = []
    for layers in [SCALING_LAYERS, 10 * SCALING_LAYERS]:
        write_model(scratch / "scaled", {**config(layers), "vocab_size": 1024, "bos_token_id": 1, "eos_token_id": 2})
        costs.append(compile_model(programs, scratch / "scaled", scratch / "scaled" / "model.bin"))
        print(f"{layers:2} layers, 1024 tokens", costs[-1])
        shutil.rmtree(scratch / "scaled")
    few, many = costs
    print(f"ten times the layers: {many.seconds / few.seconds:.1f} times as long "
          f"({many.cpu_seconds / few.cpu_seconds:.1f} in CPU time)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--folder", type=Path, help="keep the model here, and use it again if it is there")
    parser.add_argument("--model", choices=["1.7B", "8B"], default="1.7B")
    parser.add_argument("--layers", type=int, help="instead of the model's own number")
    arguments = parser.parse_args()
    settings = {**config(), **QWEN3_8B} if arguments.model == "8B" else config()
    if arguments.layers:
        settings["num_hidden_layers"] = arguments.layers
    programs = arguments.build.resolve() / "bin"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = arguments.folder or scratch / "model"
        in_w8a8(programs, folder, settings, scratch)
        if arguments.model == "1.7B":
            in_f16(programs, folder, scratch)
            scaling(programs, scratch)


if __name__ == "__main__":
    main()
