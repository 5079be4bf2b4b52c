"""llama.cpp's own figures for its quantised types, from llama-quantize and llama-perplexity."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import tokenizers
from scoring import WINDOW, Accuracy

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "models"))

# llama.cpp's name for the way in which each family splits a text into words.
PRE_TOKENIZERS = {"llama": "smollm", "gpt2": "gpt-2", "qwen2": "qwen2", "qwen3": "qwen2"}
# A file of stored logits starts with a signature and three sizes. The ids of the text follow.
LOGITS_HEADER_BYTES = 20
# From 32 tokens at once, a build with a BLAS widens the weights and rounds no activations. With fewer, it uses the
# kernels that it decodes with, which round activations to 8 bits.
SMALL_BATCH = 16


def figure(output: str, label: str) -> float:
    found = re.search(rf"^{label}\s*:\s*(-?[\d.]+)", output, re.MULTILINE)
    if not found:
        raise RuntimeError(f"llama-perplexity printed no '{label}':\n{output[-2000:]}")
    return float(found[1])


class LlamaCpp:
    """Scores a model's types against its own F32 file. Files and results are kept in a folder."""

    def __init__(self, programs: Path, model: Path, text: Path, windows: list[list[int]], cache: Path) -> None:
        self.programs, self.model, self.text, self.windows, self.cache = programs, model, text, windows, cache

    def run(self, program: str, *arguments: object) -> str:
        done = subprocess.run([str(self.programs / program), *map(str, arguments)], stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, errors="replace")
        if done.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{done.stdout[-2000:]}")
        return done.stdout

    def write_floats(self, path: Path) -> None:
        import torch
        import transformers
        from gguf_writer import write_gguf

        model = transformers.AutoModelForCausalLM.from_pretrained(self.model, dtype=torch.float32)
        tokenizer = tokenizers.Tokenizer.from_file(str(self.model / "tokenizer.json"))
        write_gguf(path, model, tokenizer, PRE_TOKENIZERS[model.config.model_type], matrix_type="F32")

    def gguf_file(self, kind: str) -> Path:
        path, partial = self.cache / f"{kind}.gguf", self.cache / f"{kind}.partial"
        if not path.exists():
            if kind == "F32":
                self.write_floats(partial)
            else:
                self.run("llama-quantize", self.gguf_file("F32"), partial, kind)
            partial.rename(path)
        return path

    def perplexity(self, kind: str, logits: Path, *flags: object) -> str:
        return self.run("llama-perplexity", "--model", self.gguf_file(kind), "--ctx-size", WINDOW, "--batch-size",
                        WINDOW, "--kl-divergence-base", logits, *flags)

    def stored_logits(self) -> Path:
        path, partial = self.cache / f"F32-{len(self.windows)}.logits", self.cache / "logits.partial"
        if not path.exists():
            self.perplexity("F32", partial, "--file", self.text, "--chunks", len(self.windows), "--no-escape")
            ids = np.ravel(self.windows)
            if not np.array_equal(np.fromfile(partial, np.int32, len(ids), offset=LOGITS_HEADER_BYTES), ids):
                raise RuntimeError("llama.cpp and the model's own tokenizer cut the text into different tokens")
            partial.rename(path)
        return path

    def score(self, kind: str, batch: int = WINDOW) -> Accuracy:
        """Logits are stored in 16 bits, so even F32 differs from them a little. That is the floor of the method."""
        path = self.cache / f"{kind}-{len(self.windows)}-{batch}.json"
        if not path.exists():
            output = self.perplexity(kind, self.stored_logits(), "--kl-divergence", "--ubatch-size", batch)
            path.write_text(json.dumps([figure(output, r"Mean\s+KLD"), figure(output, "Same top p") / 100,
                                        figure(output, r"Mean PPL\(Q\)")]))
        return Accuracy(*json.loads(path.read_text()))
