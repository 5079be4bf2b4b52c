"""Runs a prompt one chunk at a time, and keeps what it can of the text before it."""

from collections.abc import Collection, Sequence

from .text import Session

# Every run reads all the weights, so a run of fewer tokens is mostly waste.
SHORTEST_REPEATABLE_RUN = 64


class Prefill:
    """The NPU's rounding depends on how a text is divided into runs, and so may a close choice between two tokens.

    If `repeatable`, the division depends on the prompt alone, and only runs that it would make anyway are kept. The
    logits are then the same, bit for bit, whatever ran before. Otherwise every shared token is kept.
    """

    def __init__(self, session: Session, controls: Collection[int], repeatable: bool) -> None:
        self._session = session
        self._controls = controls
        self._repeatable = repeatable
        self._run_ends: list[int] = []  # Of the runs that filled the cache.

    def rewind(self, prompt: Sequence[int]) -> int:
        """Drops what the prompt cannot use from the cache, and returns how many of its tokens are left there."""
        # The last token runs in any case, for its logits.
        usable = _shared_length(self._session.ids, prompt[:-1])
        if self._repeatable:
            same_runs = self._run_ends[:_shared_length(self._run_ends, self.plan(prompt, 0))]
            usable = max((end for end in same_runs if end <= usable), default=0)
        kept = self._session.truncate(usable)
        self._run_ends = [end for end in self._run_ends if end <= kept]
        return kept

    def run(self, ids: Sequence[int]) -> None:
        """Makes one run of the plan. `ids` is the prompt up to that run's end."""
        self._session.run(ids)
        self._run_ends.append(len(ids))

    def plan(self, prompt: Sequence[int], start: int) -> list[int]:
        """Where each run ends. Control tokens part the messages, so a later prompt is likely to share those ends."""
        ends = []
        for end in range(start + 1, len(prompt) + 1):
            is_boundary = self._repeatable and prompt[end - 1] in self._controls
            if end in (len(prompt), start + self._session.chunk) or (
                    is_boundary and end - start >= SHORTEST_REPEATABLE_RUN):
                ends.append(end)
                start = end
        return ends


def _shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))
