"""Fetches a model from the Hugging Face hub, and only the files that the compiler reads."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from .errors import Error

# OWNER/NAME, perhaps followed by :CHOICE, which picks one of a repository's GGUF files.
HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(.+))?")

# The weights are quantised again, so a finer file is better. Q8_0 loses next to nothing, at half the size of F16.
GGUF_PREFERENCE = ["Q8_0", "F16", "BF16", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]
LATER_SHARD = re.compile(r"-(?!0*1-of-)\d+-of-\d+\.gguf$")


def download(name: str, check_config: Callable[[Path], None]) -> Path:
    """The model's folder or GGUF file, in the cache of Hugging Face's library.

    `check_config` gets a folder as soon as it has its config.json, and may raise to save fetching the weights.
    """
    import huggingface_hub  # It is slow to import, and most programs never need it.

    match = HUB_NAME.fullmatch(name)
    assert match
    repository, choice = match.groups()
    try:
        info = huggingface_hub.model_info(repository)
        files = [sibling.rfilename for sibling in info.siblings or []]

        # One at a time, since snapshot_download makes Ctrl-C wait until its threads have finished their files.
        def fetch(wanted: list[str]) -> list[Path]:
            return [Path(huggingface_hub.hf_hub_download(repository, file, revision=info.sha)) for file in wanted]

        folder_files = [file for file in files if _is_part_of_folder(PurePosixPath(file))]
        if not choice and any(file.endswith(".safetensors") for file in folder_files):
            folder = fetch(["config.json"])[0].parent
            check_config(folder)
            fetch(folder_files)
            return folder
        whole = _without_shard(_choose_gguf(name, files, choice))
        return fetch([file for file in files if _without_shard(file) == whole])[0]
    except Error:
        raise
    except Exception as error:  # The library raises those of its HTTP client as well as its own.
        raise Error(f"'{name}' is no file or folder here, and could not be downloaded: {error}") from error


def _is_part_of_folder(file: PurePosixPath) -> bool:
    if len(file.parts) > 1:
        # A step of sentence-transformers, such as 1_Pooling/config.json.
        return file.parts[0][0].isdigit() and file.suffix == ".json"
    # Mistral's repositories hold the weights twice.
    return file.suffix in (".json", ".jinja", ".safetensors") and not file.name.startswith("consolidated")


def _without_shard(file: str) -> str:
    return re.sub(r"-\d+-of-\d+\.gguf$", ".gguf", file)


def _choose_gguf(name: str, files: list[str], choice: str | None) -> str:
    # An mmproj file is the vision part of a multimodal model.
    models = [file for file in files
              if file.endswith(".gguf") and "mmproj" not in file.lower() and not LATER_SHARD.search(file)]
    if not models:
        raise Error(f"'{name}' has no GGUF file" if choice else f"'{name}' has neither safetensors nor GGUF weights")
    for wanted in [choice] if choice else GGUF_PREFERENCE:
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted)}(\.gguf)?$", re.IGNORECASE)
        for file in models:
            if file == wanted or ending.search(_without_shard(file)):
                return file
    if len(models) == 1 and not choice:
        return models[0]
    raise Error(f"choose a file of '{name}' as OWNER/NAME:FILE. It has {', '.join(models)}")
