"""Traces a call on the plain tensors inside its subclasses, as aot_autograd does.

The traced function takes and returns only plain tensors. It wraps them, makes the call and unwraps the
results, so each subclass's own rules decide what the graph holds.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import sympy
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Interpreter
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.traceback import preserve_node_meta
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter

from .. import _compiler
from .._fx.decompositions import decompositions
from .._fx.program import Json, Nesting, Program, SizeGuard, Weight, container, lift_constants
from .._native import Error
from .._serve.subclasses import Shell, is_subclass
from .._serve.trees import SUBCLASS_MARK
from .isolation import isolating

Unwrapped: TypeAlias = tuple[_compiler.Graph, dict[str, Shell]]


def _describe_parts(parts: Any, type_name: str = "builtins.dict") -> Json:
    if isinstance(parts, dict):
        return container(type_name, map(_describe_parts, parts.values()), list(parts))
    return container("builtins.tuple", map(_describe_parts, parts)) if isinstance(parts, tuple) else {}


def _take_apart(value: Any) -> Any:
    return Shell.of(value).parts(value) if is_subclass(value) else value


def _named_leaves(name: str, value: Any, separator: str) -> list[tuple[str, Any]]:
    pairs: list[Any] = pytree.tree_flatten_with_path(_take_apart(value))[0]
    return [(separator.join([name, *(key.key for key in path)]), leaf) for path, leaf in pairs]


@dataclass
class _Tracer:
    mode: Any
    """The fake mode that owns the arguments' size symbols."""
    weights: Sequence[Weight]
    arguments: Mapping[str, Any]
    """The flattened arguments, by the names of their inputs."""
    in_spec: pytree.TreeSpec
    names: Sequence[str]
    shells: dict[str, Shell] = field(default_factory=dict)

    def trace(
        self,
        call: Callable[[list[Any], list[Any]], Any],
        guards: Sequence[str] = (),
        size_guards: Sequence[SizeGuard] = (),
    ) -> Unwrapped:
        """`call` takes the weights and the flattened arguments."""
        weights = [
            weight._replace(name=name, tensor=tensor)
            for weight in self.weights
            for name, tensor in _named_leaves(weight.name, weight.tensor, ".")
        ]
        inputs = [pair for name, value in self.arguments.items() for pair in _named_leaves(name, value, "_")]
        leaves = [(f"weight_{weight.name}", weight.tensor) for weight in weights] + inputs
        nesting = Nesting(self.in_spec, [*map(self._describe_leaf, self.arguments.values())])
        environment = self.mode.shape_env
        known_guards = len(environment.guards)
        module, outputs = self._run(call, [leaf for _, leaf in leaves])
        placeholders = _name_placeholders(module, leaves)
        program = Program(
            module,
            nesting,
            outputs,
            weights=dict(zip(placeholders, weights, strict=False)) | lift_constants(module),
            names=self.names,
            ranges={symbol: environment.var_to_range[symbol] for symbol in self._symbols()},
            guards=[*guards, *(self._spell(guard.expr) for guard in environment.guards[known_guards:])],
            size_guards=size_guards,
        )
        return program.read(), self.shells

    def _describe_leaf(self, value: Any) -> Json:
        if not is_subclass(value):
            return {}
        name = f"{SUBCLASS_MARK}{type(value).__name__} {len(self.shells)}"
        self.shells[name] = Shell.of(value)
        return _describe_parts(self.shells[name].parts(value), name)

    def _run(
        self, call: Callable[[list[Any], list[Any]], Any], leaves: list[Any]
    ) -> tuple[GraphModule, Nesting]:
        wrapped = [*(weight.tensor for weight in self.weights), *self.arguments.values()]
        shells = [Shell.of(value) if is_subclass(value) else None for value in wrapped]
        outputs = []

        def plain_call(*tensors: torch.Tensor) -> list[Any]:
            remaining = iter(tensors)

            def take(leaf: Any) -> Any:
                return next(remaining) if isinstance(leaf, torch.Tensor) else leaf

            values = [
                shell.wrap(shell.parts(value, take)) if shell else take(value)
                for shell, value in zip(shells, wrapped, strict=True)
            ]
            results, spec = pytree.tree_flatten(
                call(values[: len(self.weights)], values[len(self.weights) :])
            )
            outputs.append(Nesting(spec, [*map(self._describe_leaf, results)]))
            return pytree.tree_leaves([*map(_take_apart, results)])

        with self.mode, enable_python_dispatcher(), torch.no_grad(), preserve_node_meta():
            fakes = [_stand_in(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor)]
            try:
                module = make_fx(plain_call, decompositions())(*fakes)
            except Error:
                raise
            except Exception as error:
                raise Error(
                    f"PyTorch could not unwrap the subclasses: {type(error).__name__}: {error}"
                ) from error
        module.graph.eliminate_dead_code()
        return module, outputs[0]

    def _symbols(self) -> dict[Any, Any]:
        """Returns each size symbol of the arguments, with the way that a guard spells it."""
        args, kwargs = pytree.tree_unflatten(list(self.arguments.values()), self.in_spec)
        named = dict(zip(self.names, args, strict=False)) | kwargs
        return {
            size.node._expr: sympy.Symbol(f"L{pytree.keystr(path)}.size()[{dim}]", integer=True)
            for path, leaf in pytree.tree_flatten_with_path(named)[0]
            for dim, size in enumerate(getattr(leaf, "shape", ()))
            if isinstance(size, torch.SymInt) and isinstance(size.node._expr, sympy.Symbol)
        }

    def _spell(self, condition: Any) -> str:
        return str(PythonPrinter().doprint(condition.xreplace(self._symbols())))


def _stand_in(tensor: torch.Tensor) -> torch.Tensor:
    if isinstance(tensor, FakeTensor):
        return tensor.detach()
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)


def _name_placeholders(module: GraphModule, leaves: Sequence[tuple[str, Any]]) -> list[str]:
    """Gives each leaf a placeholder with its name, even those that were frozen, and returns the names."""
    graph = module.graph
    traced = iter(graph.find_nodes(op="placeholder"))
    names = []
    with graph.inserting_before(next(iter(graph.nodes))):
        nodes = [graph.placeholder(name.replace(".", "_")) for name, _ in leaves]
    taken = {node.name for node in graph.nodes}
    for node, (name, leaf) in zip(nodes, leaves, strict=True):
        # FX avoids the names of Python's built-ins, such as `input`, but export keeps them.
        if name.isidentifier() and name not in taken:
            node.name = name
            taken.add(name)
        node.target, node.meta["val"] = node.name, leaf
        names.append(node.name)
        if isinstance(leaf, torch.Tensor):
            old = next(traced)
            node.meta["val"] = old.meta["val"]
            old.replace_all_uses_with(node)
            graph.erase_node(old)
    return names


def unwrap_program(program: Program, examples: Sequence[Any]) -> Unwrapped:
    """Replays an exported program. `examples` are its flattened example arguments, if it has them."""
    if any(spec.kind != OutputKind.USER_OUTPUT for spec in program.signature.output_specs):
        raise Error("a program with subclasses and writes must be compiled before run_decompositions()")
    recorded = {node.name: node.meta["val"] for node in program.module.graph.find_nodes(op="placeholder")}
    arguments = {name: value for name, value in recorded.items() if name not in program.weights}
    # The recorded wrappers are fake inside, and a saved program has lost them.
    arguments |= {name: value for name, value in zip(arguments, examples, strict=False) if is_subclass(value)}

    def call(weights: list[Any], leaves: list[Any]) -> Any:
        values = dict(zip([*program.weights, *arguments], weights + leaves, strict=True))
        results = Interpreter(program.module).run(*(values[name] for name in recorded))
        return pytree.tree_unflatten(results, program.outputs.spec)

    mode = detect_fake_mode(pytree.tree_leaves([*map(_take_apart, recorded.values())])) or _new_mode()
    tracer = _Tracer(mode, list(program.weights.values()), arguments, program.inputs.spec, program.names)
    return tracer.trace(call, program.guards, program.size_guards)


def unwrap_call(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Unwrapped:
    """Traces a module that could not be exported."""
    weights = [Weight("parameter", *pair) for pair in module.named_parameters()]
    weights += [Weight("buffer", *pair) for pair in module.named_buffers()]
    parameters = inspect.signature(module.forward).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][: len(args)]
    names += [f"args_{i}" for i in range(len(args) - len(names))]
    arguments: dict[str, Any] = {}
    for name, value in [*zip(names, args, strict=True), *kwargs.items()]:
        leaves = pytree.tree_leaves(value)
        arguments |= {name if len(leaves) == 1 else f"{name}_{i}": leaf for i, leaf in enumerate(leaves)}
    in_spec = pytree.tree_structure((args, kwargs))

    def call(tensors: list[Any], leaves: list[Any]) -> Any:
        state = {weight.name: tensor for weight, tensor in zip(weights, tensors, strict=True)}
        return torch.func.functional_call(module, state, *pytree.tree_unflatten(leaves, in_spec))

    with isolating(module, args, kwargs):
        return _Tracer(_new_mode(), weights, arguments, in_spec, names).trace(call)


def _new_mode() -> Any:
    return FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())
