"""Literals, types and tensors."""

import math
from collections.abc import Callable
from typing import Any, Literal

from shardcase.case import limits
from shardcase.case.findings import UNKNOWN, Findings, described
from shardcase.case.grammar.net_keys import Dimension, ParameterModel, RandomModel, TensorModel
from shardcase.case.typos.lookalikes import is_mistyped, is_smart_quoted, plain, retype
from shardcase.case.yaml.scalars import is_boolean_word
from shardcase.problem import Keys
from shardcase.program.model import DType, Dynamic, ListOf, Parameter, Plain, Random, Tensor, Value
from shardcase.words import quoted

DTYPE_BYTES = {
    "bool": 1,
    **{f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits // 8 for bits in (16, 32, 64)},
    "bfloat16": 2,
    "complex64": 8,
    "complex128": 16,
}
DTYPE_ALIASES = {"bool_": "bool", "fp16": "float16", "fp32": "float32", "bf16": "bfloat16"}

Role = Literal["inputs", "params", "consts"]
Resolve = Callable[[str, Keys], Value]


def dtype(name: Any, keys: Keys, findings: Findings) -> str:
    """The standard name of a dtype. It may also be written as `Float32` or `ms.float32`."""
    if not isinstance(name, str):
        if name is not UNKNOWN:
            message = f"`dtype` must be a name, not {described(name)}"
            findings.error(keys, message, "such as `float16`")
        return "float32"
    word = name.rpartition(".")[2].lower()
    word = DTYPE_ALIASES.get(word, word)
    if word in DTYPE_BYTES:
        return word
    fix = findings.suggest(word, DTYPE_BYTES, f"the types are {quoted(DTYPE_BYTES, 20)}")
    findings.error(keys, f"unknown dtype `{name}`", fix)
    return "float32"


def literal(data: Any, keys: Keys, findings: Findings, name: Resolve | None = None) -> Value:
    """Data as a `Value`. For a layer's arguments, `name` turns each string into a reference."""
    match data:
        case str():
            return name(data, keys) if name else _string(data, keys, findings)
        case list():
            return literal_items(data, keys, findings, name)
        case {"list": list() as items} if len(data) == 1:
            return ListOf(literal_items(items, (*keys, "list"), findings, name))
        case {"dtype": written} if len(data) == 1:
            return DType(dtype(written, (*keys, "dtype"), findings))
        case {"text": str() as text} if len(data) == 1:
            if is_smart_quoted(text) and is_mistyped(text):
                findings.warn(keys, f"the quotes are a part of the text `{text}`", retype(text))
            return text
        case dict() if name is None and data.keys() not in ({"list"}, {"text"}):
            return literals(data, keys, findings)
        case dict():
            if UNKNOWN not in data.values():
                fix = "write `{list: [1, 2]}`, `{dtype: float16}` or `{text: sum}`"
                findings.error(keys, "this map is not a literal", fix)
            return None
    value: Value = None if data is UNKNOWN else data
    return value


def literal_items(
    data: list[Any], keys: Keys, findings: Findings, name: Resolve | None
) -> tuple[Value, ...]:
    return tuple([literal(item, (*keys, i), findings, name) for i, item in enumerate(data)])


def _string(text: str, keys: Keys, findings: Findings) -> str:
    """Reports text that looks like another type: MindSpore may read any text as true."""
    if is_boolean_word(text):
        fix = f"write `true` or `false`, or `{{text: {text}}}` if you mean the text"
        if text.lower() in ("true", "false"):
            fix = f'write it without quotes, or `{{text: "{text}"}}` if you mean the text'
        findings.warn(keys, f"`{text}` is text here, not true or false", fix)
    elif is_mistyped(text) and any(map(str.isalnum, text)):
        is_certain = is_smart_quoted(text) or not any(map(str.isalpha, plain(text)))
        report = findings.error if is_certain else findings.warn
        report(keys, f"`{text}` would reach MindSpore as text, exactly as written", retype(text))
    return text


def check_spelling(name: str, keys: Keys, findings: Findings, *, at_key: bool = False) -> None:
    """Reports lookalike characters in a name that only MindSpore can look up."""
    if is_mistyped(name):
        message = f"the name `{name}` must be written in ASCII"
        findings.error(keys, message, retype(name), at_key=at_key)


def literals(data: dict[str, Any] | None, keys: Keys, findings: Findings) -> dict[str, Value]:
    if not data:
        return {}
    for key in data:
        check_spelling(key, (*keys, key), findings, at_key=True)
    return {key: literal(value, (*keys, key), findings) for key, value in data.items()}


def numbers(data: Any, keys: Keys, findings: Findings) -> tuple[Any, tuple[int, ...] | None]:
    """A number or a nested list of them, as tuples, and its shape. No shape if it is wrong."""
    if isinstance(data, int | float):
        return data, ()
    if not isinstance(data, list):
        if data is not UNKNOWN:
            findings.error(keys, f"this must be a number or a list of them, not {described(data)}")
        return 0, None
    if all(isinstance(item, int | float) for item in data):
        return tuple(data), (len(data),)
    rows = [numbers(item, (*keys, index), findings) for index, item in enumerate(data)]
    shapes = [shape for _, shape in rows]
    if shapes[0] is None or None in shapes:
        return 0, None
    if wrong := next((index for index, shape in enumerate(shapes) if shape != shapes[0]), None):
        message = "this row has another shape than the first"
        findings.error((*keys, wrong), message, "make them equal")
        return 0, None
    return tuple(row for row, _ in rows), (len(rows), *shapes[0])


def tensor_or_plain(
    model: TensorModel | list[Any], keys: Keys, role: Role, findings: Findings
) -> Tensor | Plain:
    if isinstance(model, list) or "value" not in model.model_fields_set:
        return _tensor(model, keys, role, findings)
    for other in sorted(model.model_fields_set - {"value"}):
        message = f"`{other}` has no effect beside `value`, which is no tensor"
        findings.error((*keys, other), message, "fill a tensor with `init`", at_key=True)
    return Plain(literal(model.value, (*keys, "value"), findings))


def parameter(model: ParameterModel | list[Any], keys: Keys, findings: Findings) -> Parameter:
    tensor = _tensor(model, keys, "params", findings)
    if isinstance(model, list):
        return Parameter(tensor)
    return Parameter(
        tensor, model.name, model.requires_grad, model.parallel_optimizer, model.comm_fusion
    )


def _tensor(
    model: TensorModel | ParameterModel | list[Any], keys: Keys, role: Role, findings: Findings
) -> Tensor:
    if isinstance(model, list):
        return Tensor(_shape(model, 4, keys, role, findings))
    kind = dtype(model.dtype, (*keys, "dtype"), findings)
    if model.shape is None:
        if findings.intact(keys):
            message = f"`{keys[-1]}` has no `shape`"
            findings.error(keys, message, "add one, such as `shape: [16, 32]`")
        return Tensor((), kind)
    shape = _shape(model.shape, DTYPE_BYTES[kind], (*keys, "shape"), role, findings)
    return Tensor(shape, kind, _init(model.init, shape, kind, (*keys, "init"), findings))


def _shape(
    sizes: list[Dimension], item_bytes: int, keys: Keys, role: Role, findings: Findings
) -> tuple[int | Dynamic, ...]:
    if len(sizes) > limits.DIMENSIONS:
        message = f"this shape has more than the limit of {limits.DIMENSIONS} dimensions"
        findings.error(keys, message)
        return ()
    shape = tuple([s if isinstance(s, int) else Dynamic(s.divisor if s else 1) for s in sizes])
    for index, size in enumerate(shape):
        if role != "inputs" and isinstance(size, Dynamic):
            message = "only an input can have a dynamic dimension"
            findings.error((*keys, index), message, "give a size")
    total = item_bytes * math.prod([s if isinstance(s, int) else s.divisor for s in shape])
    limit = limits.PARAMETER_BYTES if role == "params" else limits.INPUT_BYTES
    if total > limit:
        size_in_gb = f"{total // 2**30:,}" if total < 2**80 else "over 10^15"
        message = (
            f"this tensor is too large: {size_in_gb} GB, and the limit is {limit // 2**30:,} GB"
        )
        findings.error(keys, message, "use a smaller shape that divides in the same way")
    return shape


def _init(
    data: Any, shape: tuple[int | Dynamic, ...], kind: str, keys: Keys, findings: Findings
) -> Any:
    if data is None:
        return None
    if isinstance(data, RandomModel):
        return _random(data, keys, findings)
    if isinstance(data, str):
        if data not in ("ones", "zeros"):
            forms = "write `ones`, `zeros`, a number, a nested list or `{normal: 0.02}`"
            message = f"unknown `init` `{data}`"
            findings.error(keys, message, findings.suggest(data, ["ones", "zeros"], forms))
        return int(data == "ones")
    values, found = numbers(data, keys, findings)
    if found and (
        len(found) != len(shape)
        or any(isinstance(s, int) and s != f for s, f in zip(shape, found, strict=True))
    ):
        wanted = [size if isinstance(size, int) else "?" for size in shape]
        message = f"`init` has the shape {list(found)}, but `shape` is {wanted}"
        findings.error(keys, message, "make them equal, or give one number for all elements")
    elif "int" in kind and (wrong := _first_out_of_range(values, kind)) is not None:
        findings.error(keys, f"{wrong} does not fit into {kind}", "change `init` or `dtype`")
    return values


def _first_out_of_range(values: Any, kind: str) -> float | None:
    if isinstance(values, tuple):
        found = (_first_out_of_range(item, kind) for item in values)
        return next((wrong for wrong in found if wrong is not None), None)
    span = 256 ** DTYPE_BYTES[kind]
    low = 0 if kind.startswith("u") else -span // 2
    return None if low <= values < low + span and values == int(values) else values


def _random(model: RandomModel, keys: Keys, findings: Findings) -> Random | None:
    given = {name: value for name, value in vars(model).items() if value is not None}
    if len(given) != 1:
        if findings.intact(keys):
            findings.error(keys, "`init` needs exactly one of `normal`, `uniform` and `randint`")
        return None
    if model.normal is not None:
        return Random("normal", (model.normal,))
    ((name, bounds),) = given.items()
    if len(bounds) != 2 or not -math.inf < bounds[0] < bounds[1] < math.inf:
        message = f"`{name}` needs a low and a higher bound"
        findings.error((*keys, name), message, f"for example `{name}: [0, 10]`")
    return Random("uniform" if name == "uniform" else "randint", tuple(bounds))
