"""The definitions and imports that a script gets only if it uses them."""

import re
from collections.abc import Iterator

DEFINITIONS = {
    "VirtualLoss": '''\
class VirtualLossGrad(ops.PrimitiveWithInfer):
    def __init__(self):
        super().__init__("VirtualLossGrad")

    def __infer__(self, x, loss, slope):
        return {"shape": x["shape"], "dtype": x["dtype"], "value": None}


class VirtualLoss(ops.PrimitiveWithInfer):
    """The parallel compiler knows a loss of this name. It has a shape, and no value."""

    def __init__(self):
        super().__init__("VirtualLoss")

    def __infer__(self, x):
        return {"shape": [1], "dtype": x["dtype"], "value": None}

    def get_bprop(self):
        gradient = VirtualLossGrad()

        def bprop(x, loss, slope):
            return (gradient(x, loss, slope),)

        return bprop''',
    "Staged": '''\
class Staged(nn.Cell):
    """Has the stage for a Cell whose graph is also used elsewhere."""

    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def construct(self, *inputs):
        return self.cell(*inputs)''',
    "Clipping": '''\
class Clipping(nn.Cell):
    """Clips the gradients and hands them to an optimizer. Every trainer takes it as one."""

    def __init__(self, optimizer, clip_norm):
        super().__init__(auto_prefix=False)
        self.optimizer, self.clip_norm = optimizer, clip_norm
        self.parameters = optimizer.parameters

    def construct(self, gradients):
        return self.optimizer(ops.clip_by_global_norm(gradients, self.clip_norm))''',
    "carried": '''\
def carried(output, args):
    """A layer's outputs replace the leading arguments of the next."""
    outputs = output if isinstance(output, tuple) else (output,)
    return outputs + args[len(outputs) :]''',
    "unpacked": '''\
def unpacked(output):
    """The compiler gathers an operator's outputs only one by one."""
    return tuple([unpacked(item) for item in output]) if isinstance(output, tuple) else output''',
    "dataset_slice": '''\
def dataset_slice(whole, splits, rank):
    """What the dataset hands to one rank."""
    for axis, index in enumerate(np.unravel_index(rank % np.prod(splits), splits)):
        whole = np.split(np.asarray(whole), splits[axis], axis)[index]
    return whole''',
    "shaped_like": """\
def shaped_like(output, values):
    if not isinstance(output, tuple):
        return ops.broadcast_to(Tensor(values, output.dtype), output.shape).contiguous()
    one_each = isinstance(values, tuple) and len(values) == len(output)
    return tuple(map(shaped_like, output, values if one_each else [values] * len(output)))""",
}

_STANDARD = ("json", "os", "sys", "tempfile")
_FROM = {
    "importlib.util": ("find_spec",),
    "mindspore": ("Layout", "Parameter", "Symbol", "Tensor", "lazy_inline", "mint", "nn", "ops"),
    "mindspore._c_expression": ("MSContext",),
    "mindspore.common.initializer": ("Normal", "initializer"),
    "mindspore.communication": ("get_rank", "init"),
    "mindspore.nn.cell": ("_cell_graph_executor",),
    "mindspore.parallel": ("set_algo_parameters",),
    "mindspore.parallel._cost_model_context": ("_set_rp_matmul_mem_coef", "set_cost_model_context"),
    "mindspore.train.dataset_helper": ("_DataWrapper",),
    "mindspore.train.mind_ir_pb2": ("ModelProto",),
}

IN_CELLS = frozenset(
    {*DEFINITIONS, *_STANDARD, *(name for names in _FROM.values() for name in names)}
    | {"VirtualLossGrad", "ms", "np", "rng", "self", "super", "range", "zip", "float", "getattr"}
    | {"layer", "stage", "args", "mesh"}
)
"""The names that the source of a Cell may use. No layer may take one of them."""


def used_names(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w.\"'])[A-Za-z_]\w*(?=[.(\n]| *$)", text))


def imports(used: set[str], own: set[tuple[str, str, str]]) -> Iterator[str]:
    """The import lines. Each entry of `own` is a module, a name in it, and that name's alias."""
    if standard := [f"import {name}" for name in _STANDARD if name in used]:
        yield from (*standard, "")
    yield "import mindspore as ms"
    if "np" in used:
        yield "import numpy as np"
    wanted = {module: [name for name in names if name in used] for module, names in _FROM.items()}
    for module, name, alias in sorted(own):
        wanted.setdefault(module, []).append(name if name == alias else f"{name} as {alias}")
    for module, names in sorted(wanted.items()):
        if names:
            yield f"from {module} import {', '.join(names)}"
