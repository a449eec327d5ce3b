"""Leads every call of an operator through `route`, where a rule of ours can answer it.

MindSpore has several ways from Python into an operator's C++ code. Here they all become one.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from mindspore import Tensor, ops

from shardcase.engine.virtual.patches import eager_targets


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    takes_primitive: bool = False
    """Whether the function gets the primitive, with its attributes, before the operands."""
    on_use: Callable[[str], None] = lambda _name: None

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


@dataclass(frozen=True)
class OperatorCall:
    name: str
    """The operator's name, or that of the Tensor method or overloaded function."""
    native: Callable[..., Any]
    """MindSpore's own code. It takes the operands and the keywords."""
    operands: Sequence[Any]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    primitive: Any = None

    def tensors(self) -> Iterator[Any]:
        for operand in (*self.operands, *self.keywords.values()):
            for item in operand if isinstance(operand, tuple | list) else (operand,):
                if isinstance(item, Tensor):
                    yield item


rules: dict[str, Rule] = {}
aliases: dict[str, str] = {}
"""For a method or function, the operator whose rule answers it, if the arguments fit the rule."""
around_kernels: list[Callable[[OperatorCall], Any]] = []
"""These get each call that has no rule. They return NotImplemented to leave it to MindSpore."""
watchers: list[Callable[[OperatorCall, Any], None]] = []
"""These see each call with its result."""
error_watchers: list[Callable[[OperatorCall, Exception], None]] = []
"""These see each error of a call before the caller can catch it."""
_guards: list[object] = []


def route(call: OperatorCall) -> Any:
    __tracebackhide__ = True
    # MindSpore hands the call to a subclass such as a DTensor, which calls us with its parts.
    if not _guards and any(hasattr(type(tensor), "__fallback__") for tensor in call.tensors()):
        return call.native(*call.operands, **call.keywords)
    try:
        result = _answer(call)
        for watcher in watchers:
            watcher(call, result)
    except Exception as error:
        for error_watcher in error_watchers:
            error_watcher(call, error)
        raise
    return result


def _answer(call: OperatorCall) -> Any:
    __tracebackhide__ = True
    name = aliases.get(call.name, call.name)
    if rule := rules.get(name):
        operands = (call.primitive, *call.operands) if rule.takes_primitive else call.operands
        if _fits(rule, operands, call.keywords):
            rule.on_use(name)
            return rule.function(*operands, **call.keywords)
    for handler in around_kernels:
        if (result := handler(call)) is not NotImplemented:
            return result
    return run_natively(call)


def run_natively(call: OperatorCall) -> Any:
    __tracebackhide__ = True
    return call.native(*call.operands, **call.keywords)


def _fits(rule: Rule, operands: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    try:
        rule.signature.bind(*operands, **keywords)
    except TypeError:
        return False
    return True


@cache
def route_primitives() -> None:
    """Only the calls of primitives, which is enough to see the collectives."""
    eager_targets.RUN_PRIMITIVE.wrap(_primitive_runner)
    for target in eager_targets.operator_functions():
        target.wrap(_operator_function)


@contextmanager
def answered_by(given: Mapping[str, Rule]) -> Iterator[None]:
    """Only in this block do these rules answer their primitives."""
    route_primitives()
    before = dict(rules)
    rules.update(given)
    try:
        yield
    finally:
        rules.clear()
        rules.update(before)


@cache
def install() -> None:
    route_primitives()
    for name, target in eager_targets.operator_classes():
        target.replace(_operator_class(name, target.get()))
    for _, target in eager_targets.overloaded_functions():
        target.wrap(_overloaded_function)
    for name, target in eager_targets.tensor_methods():
        target.replace(_method(name, target.get()))
    if guard := eager_targets.FALLBACK_GUARD.get():
        _follow_subclasses(guard)


def _primitive_call(run: Callable[..., Any], primitive: Any, name: str, operands: Any) -> Any:
    __tracebackhide__ = True
    return route(
        OperatorCall(name, lambda *given: run(primitive, name, given), operands, {}, primitive)
    )


def _primitive_runner(run: Any) -> Any:
    return lambda executor, *call: _primitive_call(lambda *given: run(executor, *given), *call)


def _operator_function(run: Any) -> Any:
    return lambda primitive, operands: route(
        OperatorCall(
            primitive.name, lambda *given: run(primitive, list(given)), operands, {}, primitive
        )
    )


def _operator_class(name: str, run: Any) -> Any:
    return lambda operator, operands: route(
        OperatorCall(name, lambda *given: run(operator, list(given)), operands)
    )


def _overloaded_function(run: Any) -> Any:
    return lambda function, /, *operands, **keywords: route(
        OperatorCall(function.name, run.__get__(function), operands, keywords)
    )


def _method(name: str, run: Any) -> Any:
    def method(*operands: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return route(OperatorCall(name, run, operands, keywords))

    method.__name__, method.__doc__ = name, run.__doc__
    return method


class _RoutedOperator:
    """Takes the place of the native function that MindSpore gives to `Tensor.__fallback__`."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def __call__(self, *operands: Any, **keywords: Any) -> Any:
        if operands and isinstance(operands[0], ops.Primitive):
            return _primitive_call(self._native, *operands)
        return route(OperatorCall(self._native.name, self._native, operands, keywords))


def _follow_subclasses(guard: Any) -> None:
    """Inside the `guard`, MindSpore treats such a subclass as a plain tensor."""

    def on_subclass(kind: Any, /, **_keywords: Any) -> None:
        if fallback := vars(kind).get("__fallback__"):
            kind.__fallback__ = lambda tensor, native, *args, **kwargs: fallback(
                tensor, _RoutedOperator(native), *args, **kwargs
            )

    eager_targets.NEW_TENSOR_CLASS.replace(classmethod(on_subclass))
    known = Tensor.__subclasses__()
    for kind in known:
        on_subclass(kind)
        known.extend(kind.__subclasses__())
    enter, leave = guard.__enter__, guard.__exit__

    def on_enter(self: Any) -> Any:
        _guards.append(self)
        return enter(self)

    def on_exit(self: Any, *error: Any) -> Any:
        _guards.pop()
        return leave(self, *error)

    eager_targets.FALLBACK_GUARD.function_at("__enter__", 1).replace(on_enter)
    eager_targets.FALLBACK_GUARD.function_at("__exit__", 4).replace(on_exit)
