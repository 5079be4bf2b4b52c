"""Separates an answer into content and tool calls, with the same result however the answer is cut into pieces."""

from collections.abc import Collection

from .tool_formats import Call, CallFormat

THINK, END_THINK = "<think>", "</think>"


class CallReader:
    """Content passes at once up to the first marker. The rest is held, and is read when the answer has ended."""

    def __init__(self, call_format: CallFormat, names: Collection[str]) -> None:
        self._format = call_format
        self._names = names
        self._text = ""
        self._passed = 0

    def feed(self, piece: str) -> str:
        if not self._names:
            return piece
        self._text += piece
        # White space before a call belongs to the call.
        start, self._passed = self._passed, len(self._text[:self._first_marker()].rstrip())
        return self._text[start:self._passed]

    def end(self) -> tuple[str, list[Call]]:
        """The content that was held, and the calls."""
        content, calls = "", []
        start, at = self._passed, self._first_marker()
        while (at := self._text.find(self._format.marker, at)) >= 0:
            found, end = self._read(at)
            if found:
                content += self._text[start:at].rstrip()
                calls += found
                start = end
            if not self._format.is_parallel:
                break
            at = end
        rest = self._text[start:]
        return content + (rest.rstrip() if calls else rest), calls

    def _read(self, at: int) -> tuple[list[Call], int]:
        try:
            calls, end = self._format.read(self._text, at)
        except ValueError:
            return [], at + len(self._format.marker)
        return calls if all(call.name in self._names for call in calls) else [], end

    def _first_marker(self) -> int:
        """Where a call starts or may yet start, or else the end of the text."""
        text, marker = self._text, self._format.marker
        start = 0
        # A call that the model only thinks about is not made.
        if text.lstrip().startswith(THINK):
            if END_THINK not in text:
                return len(text)
            start = text.index(END_THINK) + len(END_THINK)
        if not self._format.is_parallel:
            return start if text[start:].lstrip().startswith(marker) else len(text)
        if (found := text.find(marker, start)) >= 0:
            return found
        endings = range(max(start, len(text) - len(marker)), len(text))
        return next((at for at in endings if marker.startswith(text[at:])), len(text))
