"""Compiles a client's schemas in a child process first, to see whether the server can afford to.

llguidance has limits of its own, but a long chain of $refs overflows its stack, and a few kilobytes of them can take
all the memory. Neither can be caught or interrupted within one process.
"""

import functools
import resource
import subprocess
import sys

import llguidance

MAX_SECONDS = 2  # Of CPU time.
MAX_MEMORY = 256 << 20
MAX_STACK = 1 << 20  # Less than the server's threads have.


@functools.lru_cache(maxsize=4)  # A client tends to send the same schema again.
def is_affordable(lark: str) -> bool:
    """True of a faulty grammar too, if the fault is found within the limits."""
    # As a script, this file starts quickly, since it does not import the package.
    child = subprocess.run([sys.executable, __file__], input=lark.encode(), capture_output=True)
    if child.returncode > 0:
        raise RuntimeError(f"the trial of a grammar failed: {child.stderr.decode(errors='replace')}")
    return child.returncode == 0  # Each limit ends the child with a signal.


def _compile_within_limits(lark: str) -> None:
    tokenizer = llguidance.LLTokenizer("byte")
    for kind, limit in [(resource.RLIMIT_CPU, MAX_SECONDS), (resource.RLIMIT_DATA, MAX_MEMORY),
                        (resource.RLIMIT_STACK, MAX_STACK), (resource.RLIMIT_CORE, 0)]:
        resource.setrlimit(kind, (limit, limit))
    llguidance.LLMatcher(tokenizer, llguidance.LLMatcher.grammar_from_lark(lark), log_level=0).compute_logit_bias()


if __name__ == "__main__":
    _compile_within_limits(sys.stdin.read())
