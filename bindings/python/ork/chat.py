"""The terminal of `ork chat`. Answers go to standard output, and all else to standard error."""

import contextlib
import io
import re
import signal
import sys
import threading
from collections.abc import Iterator

from .conversation import Conversation
from .errors import InputError
from .generation import Generation, Sampling

HELP = "Ctrl-C stops an answer. /clear starts afresh, and /exit or Ctrl-D leaves."

# A model must not be able to send the terminal escape codes.
CONTROL_CHARACTERS = {code: None for code in [*range(0x20), *range(0x7F, 0xA0)] if chr(code) not in "\n\t"}


def chat(conversation: Conversation, max_tokens: int | None, sampling: Sampling) -> int:
    """Returns the command's status, which is 1 if a script's message was refused."""
    is_interactive = sys.stdin.isatty()
    # A file's later lines must not run after Ctrl-C. A pipe may have a person at its other end.
    is_file = sys.stdin.seekable()
    if is_interactive:
        _tell(HELP)
    status = 0
    for line in _typed_lines() if is_interactive else _script_lines():
        text = line.strip()
        if text in ("/exit", "/quit", "/bye"):
            break
        if text == "/clear":
            conversation.clear()
        elif text in ("/help", "/?"):
            _tell(HELP)
        elif text:
            try:
                with contextlib.nullcontext(threading.Event()) if is_file else _catching_ctrl_c() as pressed:
                    _answer(conversation, text, max_tokens, sampling, pressed)
            except InputError as error:
                _tell(f"ork: {error}")
                status = 0 if is_interactive else 1
    return status


def _script_lines() -> Iterator[str]:
    for number, line in enumerate(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape"), 1):
        # Other encodings leave escaped bytes, or zero bytes in the case of UTF-16.
        if re.search(r"[\0\udc80-\udcff]", line):
            raise InputError(f"line {number} of standard input is not UTF-8 text")
        yield line


def _typed_lines() -> Iterator[str]:
    import prompt_toolkit  # It is slow to import, and a script has no use for it.
    from prompt_toolkit.output import create_output

    editor: prompt_toolkit.PromptSession[str] = prompt_toolkit.PromptSession("> ", output=create_output(sys.stderr))
    while True:
        try:
            yield editor.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


@contextlib.contextmanager
def _catching_ctrl_c() -> Iterator[threading.Event]:
    """An exception could strike halfway through a step, so the key only sets a flag."""
    pressed = threading.Event()
    previous = signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)


def _answer(conversation: Conversation, text: str, max_tokens: int | None, sampling: Sampling,
            stop: threading.Event) -> None:
    forgotten = conversation.forgotten_turns
    answer = conversation.say(text, max_tokens=max_tokens, sampling=sampling)
    if conversation.forgotten_turns > forgotten:
        _tell(f"[the context is full; old turns forgotten: {conversation.forgotten_turns - forgotten}]")
    for piece in answer:
        # The locale's encoding may lack a character, such as an emoji.
        sys.stdout.buffer.write(piece.translate(CONTROL_CHARACTERS).encode(sys.stdout.encoding, "replace"))
        sys.stdout.flush()
        if stop.is_set():
            break
    print(flush=True)
    _tell(f"[{_describe(answer, conversation)}]")


def _describe(answer: Generation, conversation: Conversation) -> str:
    if not answer.new_tokens:
        return "stopped"
    prompt_tokens = len(answer.prompt) - answer.kept_tokens
    parts = [f"prompt: {prompt_tokens} new tokens, {answer.kept_tokens} kept, "
             f"{prompt_tokens / answer.prefill_seconds:.1f} tokens/s",
             f"answer: {answer.new_tokens} tokens"]
    # The prompt's last run gave the first token.
    if answer.new_tokens > 1:
        parts[-1] += f", {(answer.new_tokens - 1) / answer.decode_seconds:.1f} tokens/s"
    if answer.finish is None:
        parts.append("stopped")
    elif answer.finish == "length":
        is_full = len(answer.prompt) + len(answer.ids) == conversation.model.context
        parts.append("cut short by the context" if is_full else "cut short by --max-tokens")
    if conversation.model.model.device == "sim":
        parts.append("on the simulator")
    return "; ".join(parts)


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
