"""Scores a language model's blob on the simulator against transformers in fp32, as llama-perplexity scores a file.

The text is cut into windows that each start with an empty cache. In each, the predictions from the middle on are
scored, so that every one has half a window of context or more. The last is not, as its answer lies past the window.
"""

import ctypes
from pathlib import Path
from types import TracebackType
from typing import Any, Iterable, NamedTuple, Sequence

import numpy as np
import tokenizers

WINDOW = 512
WINDOWS = 16
SCORED = slice(WINDOW // 2, WINDOW - 1)
CHUNK = 128
# The scored tokens are fed this many at a time. Logits for so few rows add little to the time of a whole chunk, so one
# blob serves for both accuracy and speed.
LOGIT_ROWS = 8
SCORING_FLAGS = [f"-DCONTEXT={WINDOW}", f"-DCHUNK={CHUNK}", f"-DLOGITS={LOGIT_ROWS}"]

Array = np.ndarray[Any, Any]


class Accuracy(NamedTuple):
    divergence: float
    same_best: float
    perplexity: float

    def __str__(self) -> str:
        return f"KL divergence {self.divergence:.3g}, the same best token at {self.same_best:.1%} of positions, " \
               f"perplexity {self.perplexity:.2f}"


class SimulatedModel:
    """A language model's blob on the simulator, through the C interface."""

    def __init__(self, build: Path, blob: Path, vocabulary: int) -> None:
        self.ork = ctypes.CDLL(str(build / "lib" / "libork.so"))
        self.ork.ork_error_message.restype = ctypes.c_char_p
        self.device, self.model, self.vocabulary = ctypes.c_void_p(), ctypes.c_void_p(), vocabulary
        self.check(ctypes.CDLL(str(build / "lib" / "libork-sim.so")).ork_sim_open(ctypes.byref(self.device)))
        self.check(self.ork.ork_model_load_file(self.device, bytes(blob), ctypes.byref(self.model)))

    def __enter__(self) -> "SimulatedModel":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.check(self.ork.ork_model_free(self.model))
        self.check(self.ork.ork_device_close(self.device))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.ork.ork_error_message().decode())

    def pass_array(self, function: Any, name: bytes, array: Array) -> None:
        self.check(function(self.model, name, ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)))

    def run(self, ids: Sequence[int], position: int) -> None:
        self.check(self.ork.ork_set_dim(self.model, b"T", ctypes.c_int64(len(ids))))
        self.pass_array(self.ork.ork_set_input, b"ids", np.array(ids, np.int32))
        self.pass_array(self.ork.ork_set_input, b"pos", np.array([position], np.int32))
        self.check(self.ork.ork_run(self.model))

    def logits(self, ids: Sequence[int], chunk: int, position: int = 0) -> Array:
        """A row for each id. The blob must give that many in a run of `chunk` ids."""
        logits = np.empty((len(ids), self.vocabulary), np.float32)
        for first in range(0, len(ids), chunk):
            self.run(ids[first:first + chunk], position + first)
            self.pass_array(self.ork.ork_get_output, b"logits", logits[first:first + chunk])
        return logits

    def scored_logits(self, window: Sequence[int]) -> Array:
        for position in range(0, SCORED.start, CHUNK):
            self.run(window[position:position + CHUNK], position)
        return self.logits(window[SCORED], LOGIT_ROWS, SCORED.start)


def windows_of(folder: Path, text: Path, count: int = WINDOWS) -> list[list[int]]:
    """The ids of the first windows of a text."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = tokenizer.encode(text.read_text(encoding="utf-8"), add_special_tokens=False).ids
    if len(ids) < count * WINDOW:
        raise ValueError(f"{text} has {len(ids)} tokens, and {count} windows take {count * WINDOW}")
    return [ids[first:first + WINDOW] for first in range(0, count * WINDOW, WINDOW)]


def log_probabilities(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def compare(logits: Array, reference: Array, answers: Sequence[int]) -> Accuracy:
    """Each row of logits predicts one of the answers."""
    ours, theirs = log_probabilities(logits), log_probabilities(reference)
    return Accuracy(float((np.exp(theirs) * (theirs - ours)).sum(-1).mean()),
                    float((ours.argmax(-1) == theirs.argmax(-1)).mean()),
                    float(np.exp(-ours[np.arange(len(ours)), answers].mean())))


def combined(parts: Iterable[Accuracy]) -> Accuracy:
    """The parts must have equally many predictions."""
    divergences, same_bests, perplexities = zip(*parts)
    return Accuracy(float(np.mean(divergences)), float(np.mean(same_bests)), float(np.exp(np.log(perplexities).mean())))


class Reference:
    """The scored logits of transformers for each window. They are computed once, and kept in a folder."""

    def __init__(self, model: Path, windows: list[list[int]], cache: Path) -> None:
        self.windows = windows
        self.files = [cache / f"logits-{index}.npy" for index in range(len(windows))]
        if not all(file.exists() for file in self.files):
            self.compute(model)

    def compute(self, folder: Path) -> None:
        # These take longer to import than a few windows take to score.
        import torch
        import transformers

        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
        for ids, file in zip(self.windows, self.files):
            if not file.exists():
                partial = file.with_suffix(".partial.npy")
                np.save(partial, model(torch.tensor([ids]), logits_to_keep=torch.arange(WINDOW)[SCORED]).logits[0])
                partial.rename(file)

    def score_logits(self, logits_by_window: Iterable[Array]) -> Accuracy:
        return combined(compare(logits, np.load(file), ids[SCORED.start + 1:])
                        for logits, file, ids in zip(logits_by_window, self.files, self.windows))

    def score_itself(self) -> Accuracy:
        return self.score_logits(np.load(file) for file in self.files)

    def score_blob(self, build: Path, blob: Path) -> Accuracy:
        with SimulatedModel(build, blob, np.load(self.files[0], mmap_mode="r").shape[1]) as model:
            return self.score_logits(model.scored_logits(ids) for ids in self.windows)
