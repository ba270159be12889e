"""Checks single calls of ATen's operators with the interpreter, which needs no compile."""

import contextlib
import functools

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from ingot._operators import as_torch
from ingot.torch._importer import Importer, tensors_in
from ingot.torch._ir import Unsupported, ir
from ingot.torch._symbols import Symbols
from opinfo import assert_alike, in_float64, run


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, target, types, args=(), kwargs=None):
        def kept(tree):
            return tree_map_only(torch.Tensor, lambda x: x.detach().clone(), tree)

        given = kept((args, kwargs or {}))
        result = target(*args, **(kwargs or {}))
        is_arbitrary = "empty" in str(target) or "generator" in (kwargs or {})
        if tensors_in(result) and not target._schema.is_mutable and not is_arbitrary:
            self.calls.append((target, *given, kept(result)))
        return result


def calls_made_by(function, tensors):
    """Those of the forward and the backward pass, each with its arguments and its result."""
    seen = _Recorder()

    def recorded(*arguments):
        stack.enter_context(seen)
        return function(*arguments)

    with contextlib.ExitStack() as stack:
        run(recorded, tensors)
    return seen.calls


def form_of(target, args, kwargs, result):
    """All of a call but the elements of its tensors."""
    operands = tree_map_only(torch.Tensor, lambda x: (x.dtype, x.shape, x.layout), (args, kwargs))
    return target, repr(operands)


def check_call(target, args, kwargs, result):
    """Raises Unsupported where the backend would run the call eagerly."""
    graph, mode, inputs = ir.Graph(), FakeTensorMode(allow_non_fake_inputs=True), []
    importer = Importer(Symbols(graph, None))

    def as_input(x):
        _, value = importer.add_input(f"x{len(inputs)}", importer.type_of(x))
        meta = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
        fake = FakeTensor(mode, meta, x.device)
        importer.bind(fake, value)
        inputs.append(x.resolve_conj().resolve_neg())
        return fake

    fake_args, fake_kwargs = tree_map_only(torch.Tensor, as_input, (args, kwargs))
    try:
        with mode, enable_python_dispatcher():
            example = target(*fake_args, **fake_kwargs)
    except Exception as error:
        raise Unsupported("PyTorch can't trace it") from error
    importer.call(target, fake_args, fake_kwargs, example)
    for i, value in enumerate(importer.value_of(tensors_in(example))):
        graph.add_output(f"y{i}", importer.as_port(value))
    outputs = [as_torch(torch, x) for x in ir.interpret(graph, inputs)]
    narrowest = min(
        (x.dtype for x in inputs if x.is_floating_point()), key=lambda x: x.itemsize, default=None
    )

    def exact(position):
        return tensors_in(target(*in_float64(args), **in_float64(kwargs)))[position]

    each = zip(outputs, tensors_in(result), tensors_in(example), strict=True)
    for i, (output, wanted, inferred) in enumerate(each):
        # An embedding bag leaves out a scratch result in more cases than PyTorch's inference knows.
        if wanted.numel() or not inferred.numel():
            got = torch.complex(*output.unbind(-1)) if wanted.is_complex() else output
            assert_alike(got, wanted, narrowest, functools.partial(exact, i))
