"""Strings that remember which of their characters a chat template wrote itself.

A traced string is an ordinary string with a shadow: a copy in which every other character is blank. So comparing or
searching it gives the usual results. An operation that is not listed here returns a plain string, which counts as
all blank. That can turn a template's control token into text, but never a user's text into a control token.
"""

from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

from markupsafe import Markup, escape

BLANK = "\0"
MAX_CHARACTERS = 1 << 25  # Far more than any model's context holds.


def shadow_of(text: str) -> str:
    return text._shadow if isinstance(text, (Traced, TracedMarkup)) else BLANK * len(text)


def own(text: str) -> "Traced":
    """Text that the template wrote."""
    return Traced(text, str.__str__(text))


def concatenate(parts: Iterable[str]) -> "Traced":
    texts, size = [], 0
    for part in parts:
        texts.append(part)
        size += len(part)
        _check_size(size)
    return Traced("".join(texts), "".join(map(shadow_of, texts)))


def add(left: str, right: str) -> str:
    if isinstance(left, Markup) or isinstance(right, Markup):
        return TracedMarkup(concatenate([_as_html(left), _as_html(right)]))
    return concatenate([left, right])


def _as_html(text: str) -> str:
    """Markup escapes what is added to it, in `transformers` too."""
    if not isinstance(text, Markup):
        for character in "&<>'\"":
            text = Traced(text).replace(character, escape(character))
    return text


def trace_call(function: Callable[..., str], *arguments: Any, **keywords: Any) -> "Traced":
    """For a function that only copies characters, or changes their case: it can be run on the shadows too."""
    text = function(*arguments, **keywords)
    try:
        shadow = function(*map(_argument_shadow, arguments),
                          **{name: _argument_shadow(value) for name, value in keywords.items()})
    except Exception:  # Such as "%(name)s", which cannot look into a blank.
        return Traced(text)
    return Traced(text, shadow if len(shadow) == len(text) else None)


def _argument_shadow(value: Any) -> Any:
    if isinstance(value, (int, float)):  # A format such as %d needs a number.
        return value
    if isinstance(value, tuple):
        return tuple(map(_argument_shadow, value))
    return shadow_of(str(value))


def _check_size(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise ValueError(f"the text passes the limit of {MAX_CHARACTERS} characters")


class Traced(str):
    _shadow: str  # The sandbox hides a name that starts with an underscore.

    def __new__(cls, text: str, shadow: str | None = None) -> "Traced":
        traced = super().__new__(cls, str.__str__(text))
        traced._shadow = shadow_of(text) if shadow is None else shadow
        return traced

    def __str__(self) -> str:
        return self

    def __mul__(self, count: SupportsIndex) -> str:
        _check_size(len(self) * count.__index__())
        return Traced(super().__mul__(count), self._shadow * count)

    __rmul__ = __mul__

    def __mod__(self, values: Any) -> str:
        return trace_call(str.__mod__, self, values)

    def __getitem__(self, index: SupportsIndex | slice) -> str:
        return Traced(super().__getitem__(index), self._shadow[index])

    def lstrip(self, characters: str | None = None, /) -> str:
        return self[len(self) - len(super().lstrip(characters)):]

    def rstrip(self, characters: str | None = None, /) -> str:
        return self[:len(super().rstrip(characters))]

    def strip(self, characters: str | None = None, /) -> str:
        return self.lstrip(characters).rstrip(characters)

    def split(self, sep: str | None = None, maxsplit: SupportsIndex = -1) -> list[str]:
        parts, start = [], 0
        for part in super().split(sep, maxsplit):
            start = self.index(part, start)
            parts.append(self[start:start + len(part)])
            start += len(part) + len(sep or "")
        return parts

    def join(self, parts: Iterable[str], /) -> str:
        separated = [text for part in parts for text in (self, part)]
        return concatenate(separated[1:])

    def replace(self, old: str, new: str, /, count: SupportsIndex = -1) -> str:
        return Traced(new).join(self.split(old, count)) if old else super().replace(old, new, count)

    def upper(self) -> str:
        return trace_call(str.upper, self)

    def lower(self) -> str:
        return trace_call(str.lower, self)

    def capitalize(self) -> str:
        return trace_call(str.capitalize, self)


class TracedMarkup(Markup):
    """What Jinja's `safe` filter gives. Some templates use that filter, though they write no HTML."""

    _shadow: str

    def __new__(cls, text: Any = "") -> "TracedMarkup":
        markup = super().__new__(cls, text)
        markup._shadow = shadow_of(text if isinstance(text, str) else Markup(text))
        return markup

    def __str__(self) -> str:
        return Traced(str.__str__(self), self._shadow)
