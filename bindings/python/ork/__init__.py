"""Compiles models for Rockchip's NPU, and runs them.

    ork.compile("network.onnx", "network.bin")
    outputs = ork.Model("network.bin").run({"image": array})
"""

from ._native import library_version
from .cache import cached_blob
from .compiler import compile
from .conversation import Conversation
from .embedding import EmbeddingModel
from .errors import (BlobError, CompileError, CompileWarning, ContextError, DeviceError, Error, InputError,
                     SimulatorWarning, TemplateError)
from .generation import Generation, Sampling
from .language import LanguageModel
from .model import Model, TensorInfo

__version__ = library_version()

__all__ = [
    "BlobError", "CompileError", "CompileWarning", "ContextError", "Conversation", "DeviceError", "EmbeddingModel",
    "Error", "Generation", "InputError", "LanguageModel", "Model", "Sampling", "SimulatorWarning", "TemplateError",
    "TensorInfo", "cached_blob", "compile",
]
