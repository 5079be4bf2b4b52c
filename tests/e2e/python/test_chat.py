"""ork chat, from a script and on a terminal."""

import re
import signal
import subprocess
import sys

import ork
import pexpect
import pytest
from tiny_models import write_chat_model
from vnpu import vnpu_env

COMMAND = [sys.executable, "-m", "ork", "chat"]


def chat(*arguments, lines="", status=0, env=None):
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=lines, capture_output=True, text=True, env=env)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def test_a_script_gets_the_answers_and_a_later_turn_keeps_the_earlier(chat_blob):
    done = chat(chat_blob, "--device=sim", "-n", 9, "--system=Be brief.", status=1,
                lines="\ufeffHello\r\n\r\n" + "x" * 2000 + "\nMore\n/clear\nHello\n/exit\nunread\n")
    conversation = ork.Conversation(ork.LanguageModel(chat_blob, "sim"), "Be brief.")
    first, second = (conversation.say(text, max_tokens=9).read() for text in ["Hello", "More"])
    assert done.stdout.splitlines() == [first, second, first]
    counts = re.findall(r"prompt: (\d+) new tokens, (\d+) kept, [\d.]+ tokens/s; answer: 9 tokens, [\d.]+ tokens/s",
                        done.stderr)
    assert counts[:2] == [("43", "0"), ("26", "51")]
    assert "on the simulator" in done.stderr and "no room for an answer" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_script_in_another_encoding_is_refused(chat_blob, encoding):
    done = subprocess.run([*COMMAND, chat_blob, "-n1"], input="Café\nMore\n".encode(encoding), capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"") and b"line 1 of standard input is not UTF-8" in done.stderr


def test_ctrl_c_ends_a_script(tools, chat_blob):
    with tools.write("Hello\n" * 20, "script.txt").open() as script, subprocess.Popen(
            [*COMMAND, chat_blob], stdin=script, stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as child:
        child.stdout.read(1)
        child.send_signal(signal.SIGINT)
        assert child.wait() == 128 + signal.SIGINT


def test_ctrl_c_stops_only_the_answer_when_a_pipe_brings_the_messages(tools, chat_folder):
    with subprocess.Popen([*COMMAND, chat_folder, "-DCONTEXT=65536", "-DCHUNK=32"], bufsize=0, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        for _ in range(2):
            child.stdin.write(b"Hello\n")
            assert child.stdout.read(1)
            child.send_signal(signal.SIGINT)
            child.stdout.readline()
        assert child.communicate()[1].count(b"; stopped") == 2 and child.returncode == 0


def test_a_folder_is_compiled_once_and_a_damaged_blob_again(tools, chat_folder):
    first = chat(chat_folder, "-n", 5, "-DCONTEXT=64", lines="Hi\n")
    assert "packing weights: 100%" in first.stderr
    second = chat(chat_folder, "-n", 5, "-DCONTEXT=64", lines="Hi\n")
    assert "compiling" not in second.stderr
    [blob] = (tools.folder / "cache").rglob("*.bin")
    blob.write_bytes(blob.read_bytes()[:1000])
    third = chat(chat_folder, "-n", 5, "-DCONTEXT=64", lines="Hi\n")
    assert "compiled again" in third.stderr and first.stdout == second.stdout == third.stdout


def test_what_cannot_chat_is_refused_with_the_cause(tools, chat_blob):
    bare = write_chat_model(tools.folder / "bare", template=None)
    assert "no chat template" in chat(bare, status=1).stderr
    template = tools.write("\ufeff{{ messages[-1].content }}", "template.jinja")
    assert "prompt: 2 new tokens" in chat(bare, "--template", template, "-n", 1, lines="Hi\n").stderr
    assert "is empty" in chat(chat_blob, "--template", tools.write("", "empty.jinja"), status=1).stderr
    assert "temperature" in chat(chat_blob, "--temperature=-1", status=1).stderr
    assert "compiled already" in chat(chat_blob, "-DW=i4", status=1).stderr
    assert "could not be downloaded" in chat("owner/name", status=1).stderr


@pytest.fixture
def terminal(tools, chat_folder, monkeypatch):
    """A chat on the virtual rocket driver, whose answers go on for minutes."""
    ork.compile(chat_folder, tools.folder / "long.bin", {"CONTEXT": 65536, "CHUNK": 32})
    for name, value in {**vnpu_env(tools, "rocket"), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}.items():
        monkeypatch.setenv(name, value)
    child = pexpect.spawn(COMMAND[0], [*COMMAND[1:], str(tools.folder / "long.bin")], encoding="utf-8", timeout=120)
    yield child
    child.close(force=True)


def test_ctrl_c_stops_an_answer_and_not_the_chat(tools, terminal):
    model = ork.LanguageModel(tools.folder / "long.bin", "sim")
    start = model.chat([{"role": "user", "content": "Hello"}], max_tokens=9)
    terminal.expect(">")
    terminal.send("Hllo\x1b[D\x1b[D\x1b[De\r")  # Three steps left, and the missing letter.
    terminal.expect(start.read())
    terminal.sendintr()
    terminal.expect(r"answer: (\d+) tokens.*; stopped\]")
    made = int(terminal.match[1])
    terminal.expect(">")
    terminal.send("half a line\x03")
    terminal.send("\x1b[A\r")  # The last message again.
    terminal.expect("[a-z]{12}")
    terminal.sendintr()
    terminal.expect(rf"prompt: 27 new tokens, {24 + made - 1} kept")
    terminal.expect(">")
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_a_signal_to_end_closes_the_device_in_order(terminal):
    terminal.expect(">")
    terminal.send("Hello\r")
    terminal.expect("[a-z]{12}")
    terminal.kill(15)
    terminal.expect(pexpect.EOF)
    assert "ork-vnpu" not in terminal.before and terminal.wait() == 128 + 15
