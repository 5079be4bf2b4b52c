"""The objects of libork-text: a vocabulary, a detokenizer, a sampler and a session."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Handle, check, ffi, info_of, libork, libtext, new_struct, result_of
from .errors import BlobError, InputError
from .model import Model

Logits = NDArray[np.float32]


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the text is not valid Unicode: it holds {text[error.start]!r}") from None


def _id_list(pointer: Any, count: int) -> list[int]:
    return list(ffi.unpack(pointer, count)) if count else []


def check_id_range(what: str, ids: Sequence[int], token_count: int) -> None:
    for id in (min(ids), max(ids)):
        if not 0 <= id < token_count:
            raise InputError(f"{what} has the token {id}, but the model has {token_count}")


class Vocabulary:
    """The vocabulary that a blob carries."""

    def __init__(self, model: Model) -> None:
        data, size = ffi.new("const void **"), ffi.new("size_t *")
        with model._handle as pointer:
            check(libork.ork_get_vocabulary(pointer, data, size))
            if not size[0]:
                raise BlobError("the blob has no vocabulary; compile it from a GGUF file, or from a Hugging Face "
                                "folder that has a tokenizer.json")
            loaded = result_of("ork_vocabulary *", libtext.ork_vocabulary_load, data[0], size[0])
        self._handle = Handle(loaded, libtext.ork_vocabulary_free)
        info = info_of("ork_vocabulary_info", libtext.ork_vocabulary_describe, loaded)
        self.size: int = info.token_count
        self.bos: int = info.bos  # These two are -1 if there is none.
        self.eos: int = info.eos
        self.ends = _id_list(info.ends, info.end_count)
        self.controls = {id: self.name(id) for id in _id_list(info.controls, info.control_count)}
        self.chat_template = ffi.string(info.chat_template).decode(errors="replace") if info.chat_template else None

    def name(self, id: int) -> str:
        """The token as the vocabulary's file spells it."""
        name, size = ffi.new("const char **"), ffi.new("size_t *")
        with self._handle as vocabulary:
            check(libtext.ork_token_name(vocabulary, id, name, size))
            return str(ffi.unpack(name[0], size[0]), errors="replace")

    def tokenize(self, text: str, *, special: bool = False, before: bool = False, after: bool = False) -> list[int]:
        """With `special`, special tokens' names give those tokens. The others add the ids that go around a text."""
        flags = ((libtext.ORK_TOKENIZE_SPECIAL if special else 0) | (libtext.ORK_TOKENIZE_BEFORE if before else 0)
                 | (libtext.ORK_TOKENIZE_AFTER if after else 0))
        encoded = _encode(text)
        return self._take_ids(libtext.ork_tokenize, encoded, len(encoded), flags)

    def tokenize_chat(self, pieces: Sequence[str]) -> list[int]:
        """Tokenises the pieces as one text. A control token can start only where a piece after the first does."""
        encoded = [_encode(piece) for piece in pieces]
        places = np.cumsum([len(piece) for piece in encoded]).tolist()
        return self._take_ids(libtext.ork_tokenize_chat, b"".join(encoded), places[-1], places, len(places), 0)

    def token_bytes(self) -> list[bytes]:
        """What each token stands for within a text. A special token has its name."""
        detokenizer = Detokenizer(self, special=True, continues=True, whole_characters=False)
        return [detokenizer.spell(id) for id in range(self.size)]

    def _take_ids(self, function: Any, *arguments: Any) -> list[int]:
        ids, count = ffi.new("int32_t **"), ffi.new("size_t *")
        with self._handle as vocabulary:
            check(function(vocabulary, *arguments, ids, count))
        owned = ffi.gc(ids[0], libtext.ork_ids_free)
        return _id_list(owned, count[0])


class Detokenizer:
    """Turns one text's ids into UTF-8, an id at a time."""

    def __init__(self, vocabulary: Vocabulary, *, special: bool, continues: bool, whole_characters: bool = True):
        flags = ((libtext.ORK_DETOKENIZE_SPECIAL if special else 0)
                 | (libtext.ORK_DETOKENIZE_CONTINUE if continues else 0)
                 | (0 if whole_characters else libtext.ORK_DETOKENIZE_BYTES))
        with vocabulary._handle as pointer:
            created = result_of("ork_detokenizer *", libtext.ork_detokenizer_create, pointer, flags)
        self._handle = Handle(created, libtext.ork_detokenizer_free, vocabulary._handle)

    def spell(self, id: int) -> bytes:
        return self._take_piece(libtext.ork_detokenize, id)

    def end(self) -> bytes:
        """U+FFFD if the last character was left unfinished."""
        return self._take_piece(libtext.ork_detokenize_end)

    def _take_piece(self, function: Any, *arguments: int) -> bytes:
        text, size = ffi.new("const char **"), ffi.new("size_t *")
        with self._handle as detokenizer:
            check(function(detokenizer, *arguments, text, size))
            return bytes(ffi.unpack(text[0], size[0]))


class Sampler:
    """Picks tokens. `options` are members of ork_sampler_options."""

    def __init__(self, **options: float) -> None:
        created = result_of("ork_sampler *", libtext.ork_sampler_create, new_struct("ork_sampler_options", **options))
        self._handle = Handle(created, libtext.ork_sampler_free)

    def pick(self, logits: Logits, history: Sequence[int]) -> int:
        with self._handle as sampler:
            row = ffi.from_buffer("float[]", logits)
            return int(result_of("int32_t", libtext.ork_sample, sampler, row, len(logits), history, len(history)))


class Session:
    """Runs a language model, and remembers the ids that its KV cache holds."""

    def __init__(self, model: Model) -> None:
        with model._handle as pointer:
            try:
                created = result_of("ork_session *", libtext.ork_session_create, pointer)
            except InputError as error:
                raise BlobError(str(error)) from None
        self._handle = Handle(created, libtext.ork_session_free, model._handle)
        self._model = model
        self._mark = object()
        info = self._describe()
        self.context: int = info.context
        self.chunk: int = info.chunk
        self.logit_count: int = info.logit_count
        self.ends = _id_list(info.ends, info.end_count)

    @property
    def ids(self) -> list[int]:
        with self._using():
            info = self._describe()
            return _id_list(info.ids, info.count)

    @property
    def ids_run(self) -> int:
        """How many ids the model has run since it was loaded."""
        return int(self._describe().ids_run)

    def run(self, ids: Sequence[int]) -> Logits:
        """Runs the ids past those that it holds already, and returns the logits of the next token."""
        with self._using() as session:
            check(libtext.ork_session_run(session, ids, len(ids)))
            info = self._describe()
            rows = np.frombuffer(ffi.buffer(info.logits, info.logit_rows * info.logit_count * 4), np.float32)
            return rows[-info.logit_count:].copy()

    def truncate(self, count: int) -> int:
        """Forgets the ids after the first `count`. Returns how many are kept, which may be none."""
        with self._using() as session:
            check(libtext.ork_session_truncate(session, count))
            return int(self._describe().count)

    def close(self) -> None:
        self._handle.close()

    def _describe(self) -> Any:
        with self._using() as session:
            return info_of("ork_session_info", libtext.ork_session_describe, session)

    @contextlib.contextmanager
    def _using(self) -> Iterator[Any]:
        """Keeps the model from being run or closed meanwhile. Starts afresh if something else changed its state."""
        with self._model._handle, self._handle as session:
            if self._model._state_owner is not self._mark:
                self._model.reset_state()
                check(libtext.ork_session_run(session, ffi.NULL, 0))
                self._model._state_owner = self._mark
            yield session
