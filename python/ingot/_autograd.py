"""A pair of operators as one differentiable function of PyTorch's."""

from typing import Any

import torch

from ingot._errors import UserError
from ingot._operators import Operator


def pair(forward: Operator, backward: Operator, domain: str) -> Any:
    inputs, outputs = forward.core.input_count, forward.core.output_count
    if (backward.core.input_count, backward.core.output_count) != (inputs + outputs, inputs):
        raise UserError(
            f"'{backward.name}' must take the {inputs} inputs of '{forward.name}' and the "
            f"gradients of its {outputs} outputs, and give {inputs} gradients"
        )
    node_type = f"{domain}::{forward.name}"
    kinds = forward.core.attribute_types

    def as_declared(attributes: dict[str, Any]) -> dict[str, Any]:
        """ONNX tells an attribute's type from its value, and a float may have been given as 1."""
        return {
            name: torch.tensor(x, dtype=torch.float64).tolist() if kinds.get(name) == "f" else x
            for name, x in attributes.items()
        }

    class Function(torch.autograd.Function):  # type: ignore[misc]
        @classmethod
        def apply(cls, *tensors: Any, **attributes: Any) -> Any:
            if not torch.compiler.is_exporting():
                return super().apply(attributes, *tensors)
            sizes = [(str(x.dtype).removeprefix("torch."), list(x.shape)) for x in tensors]
            types = forward.core.infer(sizes, attributes)
            results = torch.onnx.ops.symbolic_multi_out(
                node_type,
                tensors,
                as_declared(attributes),
                dtypes=[getattr(torch, name) for name, _ in types],
                shapes=[shape for _, shape in types],
                version=1,
            )
            return results[0] if outputs == 1 else tuple(results)

        @staticmethod
        def forward(context: Any, attributes: dict[str, Any], *tensors: Any) -> Any:
            context.attributes = attributes
            context.save_for_backward(*tensors)
            return forward(*tensors, **attributes)

        @staticmethod
        @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
        def backward(context: Any, *gradients: Any) -> Any:
            shared = {
                name: x
                for name, x in context.attributes.items()
                if name in backward.core.attribute_types
            }
            results = backward(*context.saved_tensors, *gradients, **shared)
            each = [results] if inputs == 1 else results
            return None, *(
                x if wanted else None
                for x, wanted in zip(each, context.needs_input_grad[1:], strict=True)
            )

        @staticmethod
        def symbolic(graph: Any, attributes: dict[str, Any], *values: Any) -> Any:
            typed = {f"{name}_{kinds[name]}": x for name, x in as_declared(attributes).items()}
            return graph.op(node_type, *values, outputs=outputs, **typed)

    Function.__name__ = Function.__qualname__ = forward.name
    return Function
