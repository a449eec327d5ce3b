"""What a script does with its Cells: the context, the step's wrappers, the inputs, the calls."""

from collections.abc import Iterator, Mapping

from shardcase.convert.export.classes import Classes
from shardcase.convert.export.python import Identifiers, attribute, call, dtype, keywords, source
from shardcase.convert.export.shard_calls import layout_source, mesh_source
from shardcase.convert.export.tensors import is_dynamic, slice_source, sliced, value_source
from shardcase.program.context import plain_keywords
from shardcase.program.dataset import dataset_splits, queue_shapes, tensor_inputs
from shardcase.program.lowering import Use
from shardcase.program.model import Call, Program, Ref, Tensor
from shardcase.program.wrapping import Construction, WeightUpdate, gradient_keywords, wrappers
from shardcase.protocol.lookup_job import Lookup

# A case may write 400 for 400.0, but the public setters check types. All other keys are floats.
_SEARCH_TYPES = {
    "fully_use_devices": bool,
    "elementwise_op_strategy_follow": bool,
    "tensor_slice_align_enable": bool,
    "enable_algo_approxi": bool,
    "tensor_slice_align_size": int,
    "run_phase": int,
    "costmodel_allreduce_fusion_algorithm": int,
    "costmodel_allreduce_fusion_times": int,
}


def context(program: Program, lookup: Lookup) -> Iterator[str]:
    settings = plain_keywords(program.parallel)
    dataset = program.parallel.get("dataset_strategy")
    arguments = []
    if isinstance(dataset, Mapping):
        yield f"mesh = {mesh_source(dataset['mesh'])}"
        layouts = [layout_source("mesh", dataset["mesh"], axes) for axes in dataset["layout"]]
        arguments = [f"dataset_strategy=({', '.join(layouts)},)"]
        del settings["dataset_strategy"]
    if settings:
        yield call(
            "ms.set_auto_parallel_context", *keywords(settings), *arguments, "global_rank=rank"
        )
    yield from _search_settings(program, lookup)
    if program.speed_up:
        yield 'with tempfile.NamedTemporaryFile("w", suffix=".json") as file:'
        yield f"    json.dump({source(program.speed_up)}, file)"
        yield "    file.flush()"
        yield '    ms.set_context(ascend_config={"parallel_speed_up_json_path": file.name})'


def _search_settings(program: Program, lookup: Lookup) -> Iterator[str]:
    settings = {
        key: _SEARCH_TYPES.get(key, float)(value) if isinstance(value, int) else value
        for key, value in program.search.items()
    }
    if algorithm := {key: settings.pop(key) for key in lookup.algorithm_keys}:
        yield call("set_algo_parameters", *keywords(algorithm))
    if "rp_matmul_mem_coef" in settings:  # no keyword of `set_cost_model_context`
        yield call("_set_rp_matmul_mem_coef", source(settings.pop("rp_matmul_mem_coef")))
    if settings:
        yield call("set_cost_model_context", *keywords(settings))


def gradient_class(program: Program) -> list[str]:
    by_list = "get_by_list" in gradient_keywords(program.grad, has_sens=False)
    weights = ["        self.weights = ms.ParameterTuple(net.trainable_params())"] * by_list
    return [
        "class Gradients(nn.Cell):",
        "    def __init__(self, net):",
        "        super().__init__(auto_prefix=False)",
        "        self.net = net",
        *weights,
        f"        self.grad = {_differentiation(program.grad, program.sens == 'input')}",
        "        self._get_attr_from_cell(net)",
        "",
        "    def construct(self, *inputs):",
        f"        return self.grad(self.net{', self.weights' * by_list})(*inputs)",
    ]


def step(program: Program, classes: Classes) -> Iterator[str]:
    """The statements that wrap the variable `net` until it is the step."""
    for wrapper in wrappers(program):
        for update in (value for value in wrapper.args if isinstance(value, WeightUpdate)):
            factory, attrs = attribute("nn", update.optimizer.name), update.optimizer.attrs
            yield f"optimizer = {call(factory, 'net.trainable_params()', *keywords(attrs))}"
            if update.clip_norm:
                yield f"optimizer = Clipping(optimizer, {source(float(update.clip_norm))})"
        yield f"net = {_construction(wrapper, classes, 'net')}"
        for (primitive, name), value in wrapper.prim_attrs.items():
            yield call(f"net.{primitive}.add_prim_attr", source(name), source(value))
    if program.step == "grad":
        yield "net = Gradients(net)"
    if program.training and not program.dataset_sink:
        yield "net.set_train()"


def _construction(construction: Construction, classes: Classes, *net: str) -> str:
    def argument(value: object) -> str:
        if isinstance(value, Construction):
            return _construction(value, classes)
        return "optimizer" if isinstance(value, WeightUpdate) else source(value)

    module, _, name = construction.path.rpartition(".")
    function = construction.path if module == "nn" else f"ms.{construction.path}"
    if name.startswith("_"):
        classes.imports.add((f"mindspore.{module}", name, name))
        function = name
    return call(function, *net, *map(argument, construction.args))


def inputs(program: Program, names: Identifiers, from_whole: bool) -> Iterator[str]:
    """With `from_whole`, each rank cuts its slice out of the whole input, with its values."""
    variables, splits = [], dataset_splits(program)
    for name, value in program.inputs.items():
        own = sliced(value, splits[name]) if isinstance(value, Tensor) else value
        variables.append(names.new(name, "input"))
        if own != value and isinstance(value, Tensor):
            if from_whole:
                yield f"{variables[-1]} = {slice_source(value, splits[name])}"
                continue
            lost = "; its listed values are left out" if isinstance(value.init, tuple) else ""
            yield f"# This rank's slice: the dataset splits {source(splits[name])}{lost}."
        yield f"{variables[-1]} = {value_source(own)}"
    if not program.dataset_sink:
        yield f"inputs = [{', '.join(variables)}]"
        return
    tensors = tensor_inputs(program).values()
    types = f"[{', '.join(dtype(tensor.dtype) for tensor in tensors)}]"
    shapes = queue_shapes(program, dynamic=-1)
    if any(map(is_dynamic, tensors)):
        yield call("net.set_inputs", *variables)
    yield "# What Model.train makes of a step in sink mode."
    yield f'net = _DataWrapper(net, {types}, {source(shapes)}, "queue").add_flags(sink_mode=True)'
    if any(map(is_dynamic, tensors)) and len(tensors) > 1:
        plain = queue_shapes(program, dynamic={"divisor": 1})
        yield "# The final graph can't be read while an input without a divisor has None here."
        yield 'if symbols := net.get_next.attrs.get("symbols"):'
        yield f"    symbols = [given or plain for given, plain in zip(symbols, {source(plain)})]"
        yield '    net.get_next.add_prim_attr("symbols", symbols)'
    yield from ["net.set_train()"] * program.training
    yield "inputs = []"


def calls(program: Program, classes: Classes, names: Identifiers) -> list[str]:
    """The statements that make a PyNative program's cells and call them."""
    values = {**program.main.consts, **program.inputs}
    variables = {name: names.new(name, "input") for name in values}
    lines = [f"{variables[name]} = {value_source(value)}" for name, value in values.items()]
    cells = {}
    for key in dict.fromkeys(each.cell for each in program.calls):
        cells[key] = names.new(program.cells[key].name.lower(), "cell")
        lines.append(f"{cells[key]} = {classes.instance(Use(key))}")
        lines += [f"{cells[key]}.set_train()"] * program.training
        if any(each.grad for each in program.calls if each.cell == key):
            lines.append(f"{cells[key]}.set_grad()")

    def fresh(ref: Ref) -> str:  # one Tensor that is passed twice gets both gradients
        copy = ".copy()" if isinstance(values[ref.name], Tensor) else ""
        return variables[ref.name] + "".join(f"[{i:d}]" for i in ref.index) + copy

    for each in program.calls:
        arguments = ", ".join(source(argument, fresh) for argument in each.args)
        lines += ["", f"inputs = [{arguments}]", *_call(each, cells[each.cell])]
    return lines


def _call(written: Call, cell: str) -> Iterator[str]:
    if written.grad is None:
        yield f"print({cell}(*inputs))"
        return
    if written.sens is not None:
        yield f"inputs.append(shaped_like({cell}(*inputs), {source(written.sens)}))"
    weights = [f"ms.ParameterTuple({cell}.trainable_params())"] * (written.grad == "params")
    function = call(_differentiation(written.grad, written.sens is not None), cell, *weights)
    yield f"print({function}(*inputs))"


def _differentiation(by: str, sens: bool) -> str:
    return call("ops.GradOperation", *keywords(gradient_keywords(by, sens)))
