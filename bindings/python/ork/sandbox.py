"""Runs a chat template in Jinja's sandbox, with the settings and functions that `transformers` gives it."""

import datetime
import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import jinja2
from jinja2 import ext, filters, nodes, runtime, sandbox, visitor

from .traced import Traced, TracedMarkup, add, concatenate, own, trace_call

# Of CPU time. It stops loops and recursion, but cannot interrupt one expression such as 9 ** (9 ** 9).
MAX_SECONDS = 10
# No template can spell a name with a space, so none can set this variable or call these filters by accident.
_DEADLINE, _CHECK_TIME, _OWN, _CONCATENATE = "the deadline", "check time", "own text", "concatenate texts"


class SandboxedTemplate:
    def __init__(self, source: str) -> None:
        environment = _Environment()
        tree = _Rewriter().visit(environment.parse(source))
        self._template = environment.from_string(tree.set_environment(environment))

    def render(self, variables: Mapping[str, Any]) -> str:
        """The result is traced: its shadow has the characters that came from the template's source."""
        return self._template.render({**variables, _DEADLINE: time.thread_time() + MAX_SECONDS})


class _Rewriter(visitor.NodeTransformer):
    """Makes each literal a traced string, and makes each pass through a loop or a macro check the time."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        if isinstance(node, nodes.TemplateData):
            return _filtered(nodes.Const(node.data), _OWN)
        if isinstance(node, nodes.Const) and isinstance(node.value, str):
            return _filtered(node, _OWN)
        if isinstance(node, nodes.Concat):
            return _filtered(nodes.List(node.nodes), _CONCATENATE)
        if isinstance(node, (nodes.For, nodes.Macro)):
            node.body.insert(0, nodes.ExprStmt(_filtered(nodes.Const(None), _CHECK_TIME), lineno=node.lineno))
        return node


def _filtered(node: nodes.Expr, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None)


class _Environment(sandbox.ImmutableSandboxedEnvironment):
    concat = staticmethod(concatenate)
    intercepted_binops = frozenset(["+"])

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, ext.loopcontrols])
        self.filters.update({_CHECK_TIME: _check_time, _OWN: _own, _CONCATENATE: _concatenate,
                             "join": _join, "replace": _replace, "safe": TracedMarkup, "tojson": _to_json})
        self.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)

    def call_binop(self, context: runtime.Context, operator: str, left: Any, right: Any) -> Any:
        return add(left, right) if isinstance(left, str) and isinstance(right, str) else left + right

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A plain string's methods would drop the trace of their arguments."""
        return super().getattr(Traced(obj) if type(obj) is str else obj, attribute)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        """The sandbox has its own str.format, which must stay in use."""
        wrap = super().wrap_str_format
        if not wrap(value):
            return None

        def format_safely(pattern: str, /, *arguments: Any, **keywords: Any) -> str:
            return str(wrap(getattr(pattern, value.__name__))(*arguments, **keywords))  # type: ignore[misc]

        return lambda *arguments, **keywords: trace_call(format_safely, value.__self__, *arguments, **keywords)


class _GenerationTag(ext.Extension):
    """{% generation %} marks the assistant's text for training, and changes nothing in a prompt."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


@jinja2.pass_context
def _check_time(context: runtime.Context, _: None) -> None:
    if time.thread_time() > context[_DEADLINE]:
        raise jinja2.TemplateError(f"it ran for more than the limit of {MAX_SECONDS} seconds")


@jinja2.pass_context  # Otherwise Jinja would call it while compiling, and keep only the plain string.
def _own(_: runtime.Context, literal: str) -> str:
    return own(literal)


def _concatenate(values: Iterable[Any]) -> str:
    return concatenate(map(str, values))


@jinja2.pass_eval_context
def _join(context: nodes.EvalContext, values: Iterable[Any], d: Any = "", attribute: str | int | None = None) -> str:
    return filters.sync_do_join(context, values, Traced(str(d)), attribute)


@jinja2.pass_eval_context
def _replace(context: nodes.EvalContext, text: Any, old: str, new: str, count: int | None = None) -> str:
    return filters.do_replace(context, Traced(str(text)), old, new, count)


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None,
             separators: tuple[str, str] | None = None, sort_keys: bool = False) -> str:
    """Jinja's own filter sorts keys and escapes HTML, and models were trained without either."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _strftime_now(format: str) -> str:
    return datetime.datetime.now().strftime(format)
