"""A PyTorch module."""

from __future__ import annotations

import copy
import inspect
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

from layerscope._arrays import Quantized
from layerscope._runtimes import TIMED_RUNS, Arrays, Fake, Runtime, as_codes, inputs_in_order, layer

# Takes a step's name, its type, its result, the time that it began if it holds no other steps, and any fake encoding.
Observer: TypeAlias = Callable[[str, str, Any, float | None, Fake | None], None]


def _tensors_in(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | tuple | list):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_in(part, f"{name}.{key}")
    elif hasattr(value, "is_quantized") and not value.is_complex():
        yield name, value


def _copy_of(tensor: Any, fake: Fake | None) -> Any:
    """A later step may change the tensor in place."""
    import torch

    tensor = tensor.detach().cpu()
    if tensor.is_quantized and tensor.qscheme() == torch.per_tensor_affine:
        return Quantized(tensor.int_repr().numpy(), tensor.q_scale(), tensor.q_zero_point())
    if tensor.is_quantized or tensor.dtype == torch.bfloat16:
        return (tensor.dequantize() if tensor.is_quantized else tensor.float()).numpy()
    return as_codes(tensor.numpy().copy(), fake)


def _fake_encoding(module: Any) -> Fake | None:
    if not getattr(module, "fake_quant_enabled", False) or module.scale.numel() != 1:
        return None
    return float(module.scale), int(module.zero_point), module.quant_min, module.quant_max


def _kind_of(node: Any) -> str:
    if node.op == "call_module":
        return type(node.graph.owning_module.get_submodule(node.target)).__name__
    return str(getattr(node.target, "__name__", node.target))


class PyTorch(Runtime):
    """A target that runs a copy of a `torch.nn.Module` in evaluation mode.

    It gives the result and the time of each submodule, or of each node of a `torch.fx.GraphModule`, with the encodings
    of quantized tensors and of fake quantizers.

    Args:
        module: Float, half, quantized, or prepared for quantization-aware training.
        input_names: The reference's inputs in the order of `forward`, if it has several and names them otherwise.
    """

    def __init__(self, module: Any, input_names: Sequence[str] | None = None) -> None:
        self.__name__ = type(module).__name__
        self._module = copy.deepcopy(module)
        self._input_names = input_names
        self._outputs: dict[str, tuple[str, Fake | None]] = {}  # The step that gives each.
        for part in self._module.modules():
            part.training = False  # Exported modules refuse `eval`.
            if hasattr(part, "fake_quant_enabled"):
                part.disable_observer()

    def __call__(self, sample: Arrays) -> dict[str, Any]:
        tensors: dict[str, Any] = {}
        # A container returns its last child's tensor. Holding the tensors keeps their identities apart.
        seen: dict[int, tuple[str, Fake | None, int, Any]] = {}

        def keep(step: str, kind: str, result: Any, began: float | None, fake: Fake | None) -> None:
            for name, tensor in _tensors_in(result, step):
                if id(tensor) not in seen or seen[id(tensor)][2] != tensor._version:
                    tensors[name] = _copy_of(tensor, fake)
                    seen[id(tensor)] = name, fake, tensor._version, tensor

        outputs = self._forward(sample, keep)
        keep("output", "", outputs, None, None)
        self._outputs = {name: seen[id(tensor)][:2] for name, tensor in _tensors_in(outputs, "output")}
        return tensors

    def _deployed(self, sample: Arrays) -> dict[str, Any]:
        outputs = dict(_tensors_in(self._forward(sample), "output"))
        return {name: _copy_of(outputs[place], fake) for place, (name, fake) in self._outputs.items()}

    def _layers(self, sample: Arrays) -> list[dict[str, Any]]:
        runs: dict[tuple[str, str, tuple[str, ...]], list[float]] = defaultdict(list)

        def clock(step: str, kind: str, result: Any, began: float | None, fake: Fake | None) -> None:
            made = dict(_tensors_in(result, step))
            for tensor in made.values():
                if tensor.device.type != "cpu":
                    tensor.reshape(-1)[:1].cpu()  # Waits for the device.
            if began is not None:
                runs[step, kind, tuple(made)].append((time.perf_counter() - began) * 1e6)

        for _ in range(TIMED_RUNS):
            self._forward(sample, clock)
        return [layer(*step, times) for step, times in runs.items()]

    def _forward(self, sample: Arrays, observe: Observer | None = None) -> Any:
        import torch

        parameters = inspect.signature(self._module.forward).parameters.values()
        wanted = [p.name for p in parameters if p.name in sample or (p.default is p.empty and p.kind != p.VAR_KEYWORD)]
        names = [[name] for name in self._input_names or wanted or sample]
        inputs = [torch.from_numpy(array.copy()) for array in inputs_in_order(sample, names, self.__name__)]
        if (like := next((p for p in self._module.parameters() if p.is_floating_point()), None)) is not None:
            inputs = [x.to(like.device, like.dtype if x.is_floating_point() else x.dtype) for x in inputs]
        with torch.no_grad(), ExitStack() as hooks:
            if observe and isinstance(self._module, torch.fx.GraphModule):
                return self._run_nodes(inputs, observe)
            if observe:
                self._hook_modules(observe, hooks)
            # An optional argument may lie between those that are given.
            by_name = not self._input_names and len(wanted) > 1
            return self._module(**dict(zip(wanted, inputs, strict=True))) if by_name else self._module(*inputs)

    def _hook_modules(self, observe: Observer, hooks: ExitStack) -> None:
        calls: Counter[str] = Counter()
        names = {
            module: name for name, module in self._module.named_modules() if name and "weight_fake_quant" not in name
        }
        began: list[float | None] = []

        def before(module: Any, inputs: Any) -> None:
            began[:] = [None] * len(began) + [time.perf_counter()]

        def after(module: Any, inputs: Any, result: Any) -> None:
            name = names[module]
            step = f"{name}_{calls[name]}" if calls[name] else name
            calls[name] += 1
            observe(step, type(module).__name__, result, began.pop(), _fake_encoding(module))

        for module in names:
            hooks.enter_context(module.register_forward_pre_hook(before))
            hooks.enter_context(module.register_forward_hook(after))

    def _run_nodes(self, inputs: list[Any], observe: Observer) -> Any:
        import torch

        interpreter = torch.fx.Interpreter(self._module)
        run_node = interpreter.run_node
        live: set[Any] = set()
        steps: dict[Any, tuple[str, str, float]] = {}  # A tensor's only rounding counts as part of its step.

        def fake_of(node: Any) -> Fake | None:
            if node.op == "call_module":
                return _fake_encoding(self._module.get_submodule(node.target))
            return tuple(node.args[1:5]) if _kind_of(node).endswith("quantize_per_tensor.default") else None

        def observed(node: Any) -> Any:
            step = steps.pop(node, (node.name, _kind_of(node), time.perf_counter()))
            result = run_node(node)
            if node.op == "placeholder" or live.intersection(node.all_input_nodes):
                live.add(node)
            if node in live and node.op.startswith("call"):
                if len(node.users) == 1 and fake_of(reader := next(iter(node.users))):
                    steps[reader] = step
                elif not _kind_of(node).startswith("quantize_per_tensor."):
                    observe(step[0], step[1], result, step[2], fake_of(node))
            return result

        interpreter.run_node = observed
        return interpreter.run(*inputs)
