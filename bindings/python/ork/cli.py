"""The command `ork`: its options, and how it reports progress and errors."""

import argparse
import json
import logging
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import tqdm

from . import __version__
from .cache import DEFAULT_CHIP, cached_blob
from .chat import chat
from .compiler import is_blob
from .conversation import Conversation
from .errors import BlobError, Error
from .generation import Sampling
from .language import LanguageModel
from .model import DEVICES, Model

log = logging.getLogger("ork")


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    return name, value


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def _port(text: str) -> int:
    if _whole(text) > 65535:
        raise argparse.ArgumentTypeError(f"'{text}' is above 65535")
    return int(text)


def _json_object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError):
        raise argparse.ArgumentTypeError(f"'{text}' is not a JSON object") from None


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL",
                        help="a blob, a GGUF file, a Hugging Face folder, or OWNER/NAME on the hub")
    parser.add_argument("-D", dest="defines", metavar="NAME=VALUE", type=_setting, action="append", default=[],
                        help="a setting for the compiler, such as W=i4 or CONTEXT=8192")
    parser.add_argument("--refresh", action="store_true", help="download and compile the model again")
    parser.add_argument("--device", choices=DEVICES, default="auto", help="by default the NPU, or else the simulator")
    parser.add_argument("--template", metavar="FILE", type=Path, help="a chat template in place of the model's own")
    parser.add_argument("--template-variables", metavar="JSON", type=_json_object, default={},
                        help="for the chat template, such as '{\"enable_thinking\": false}'")


def _add_chat_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("-n", "--max-tokens", metavar="N", type=_positive, help="the most tokens in an answer")
    parser.add_argument("--temperature", metavar="T", type=float, default=0, help="by default the best token is taken")
    parser.add_argument("--top-k", metavar="K", type=int, default=0, help="keep the K best tokens")
    parser.add_argument("--top-p", metavar="P", type=float, default=1, help="keep the best tokens that sum to P")
    parser.add_argument("--min-p", metavar="P", type=float, default=0, help="keep those P times as likely as the best")
    parser.add_argument("--repeat-penalty", metavar="R", type=float, default=1, help="above 1 discourages repeats")
    parser.add_argument("--seed", metavar="N", type=int, help="the same seed gives the same answers")


def _add_serve_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; by default this machine alone")
    parser.add_argument("--port", type=_port, default=8000, help="8000 by default; 0 picks a free one")
    key = parser.add_mutually_exclusive_group()
    key.add_argument("--api-key", metavar="KEY", help="the key that clients must send")
    key.add_argument("--api-key-file", metavar="FILE", type=Path, help="the same, but hidden from the process list")
    parser.add_argument("--name", help="what clients see the model called")
    parser.add_argument("--max-queue", metavar="N", type=_whole, default=64,
                        help="the most requests that may wait; 64 by default")
    parser.add_argument("--max-body", metavar="BYTES", type=_positive, default=4 << 20,
                        help="the largest request; 4 MiB by default")
    parser.add_argument("--keep-answers", action="store_true",
                        help="a later turn runs only its new tokens, but an answer may depend on earlier requests")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ork", description="Runs language models on Rockchip's NPU.")
    parser.add_argument("--version", action="version", version=f"ork {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    chatting = commands.add_parser("chat", help="chat with a model in the terminal")
    _add_model_options(chatting)
    _add_chat_options(chatting)
    chatting.set_defaults(run=_chat)
    serving = commands.add_parser("serve", help="serve a model through OpenAI's HTTP interface")
    _add_model_options(serving)
    _add_serve_options(serving)
    serving.set_defaults(run=_serve)
    return parser


class _ProgressBars:
    """A bar for each stage of a compile."""

    def __init__(self) -> None:
        self._bars: dict[str, tqdm.tqdm[Any]] = {}

    def __call__(self, stage: str, done: float) -> None:
        if stage not in self._bars:
            self._bars[stage] = tqdm.tqdm(desc=stage, total=100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
                                          mininterval=0.1 if sys.stderr.isatty() else 10)
        self._bars[stage].update(int(100 * done) - self._bars[stage].n)
        if done == 1:
            self._bars.pop(stage).close()


def _load(arguments: argparse.Namespace) -> Model:
    def load(refresh: bool) -> Model:
        # The simulator runs on any machine, even one whose NPU has no target.
        target = DEFAULT_CHIP if arguments.device == "sim" else None
        blob = cached_blob(arguments.model, dict(arguments.defines), refresh=refresh, progress=_ProgressBars(),
                           target=target)
        return Model(blob, arguments.device)

    try:
        return load(arguments.refresh)
    except BlobError as error:
        if is_blob(arguments.model):
            raise
        log.warning("the cached blob cannot be used, so it is compiled again: %s", error)
        return load(True)


def _read_template(arguments: argparse.Namespace) -> str | None:
    try:
        return arguments.template.read_text(encoding="utf-8-sig") if arguments.template else None
    except UnicodeError:
        raise Error(f"'{arguments.template}' is not UTF-8") from None


def _chat(arguments: argparse.Namespace) -> int:
    sampling = Sampling(temperature=arguments.temperature, top_k=arguments.top_k, top_p=arguments.top_p,
                        min_p=arguments.min_p, repeat_penalty=arguments.repeat_penalty, seed=arguments.seed)
    template = _read_template(arguments)
    model = LanguageModel(_load(arguments), chat_template=template)
    conversation = Conversation(model, arguments.system, variables=arguments.template_variables)
    # A missing template is better refused now than after the first message.
    model.template
    return chat(conversation, arguments.max_tokens, sampling)


def _read_api_key(arguments: argparse.Namespace) -> str | None:
    if arguments.api_key_file:
        key = arguments.api_key_file.read_text(encoding="utf-8-sig", errors="replace").strip()
    elif arguments.api_key is not None:
        key = arguments.api_key.strip()
    else:
        return None
    # An unset shell variable must not leave the server open.
    if not key or not key.isascii() or not key.isprintable():
        raise Error("the API key must be one line of ASCII text, and not empty")
    return str(key)


def _served_name(model: str) -> str:
    """A hub name as it is, but no folders of this machine's."""
    if not os.path.exists(model):
        return model
    name = os.fsencode(os.path.basename(os.path.abspath(model))).decode(errors="replace")
    return name.removesuffix(".bin").removesuffix(".gguf")


def _serve(arguments: argparse.Namespace) -> int:
    try:
        from . import server
    except ModuleNotFoundError as error:
        raise Error(f"the server needs the package {error.name}. Run pip install '.[serve]' in orkc's source tree. "
                    "Do not install it by name: the 'ork' on PyPI is another project") from None
    template = _read_template(arguments)
    # The port comes first, since a compile can take minutes.
    listener = server.listen(arguments.host, arguments.port, _read_api_key(arguments), arguments.max_body)
    service = server.Service(_load(arguments), arguments.name or _served_name(arguments.model),
                             keep_answers=arguments.keep_answers, chat_template=template,
                             variables=arguments.template_variables)
    return server.serve(service, listener, arguments.max_queue)


def _report_on_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("ork: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *place: log.warning("%s", message)


def main() -> int:
    arguments = _parser().parse_args()
    _report_on_stderr()
    # On rocket, ending a process during a job corrupts Linux. These handlers run between jobs, and close the device.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Otherwise Python would try to flush it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Error, OSError) as error:
        log.error("%s", error)
        return 1
