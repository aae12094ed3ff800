"""One `torch.autograd.Function`, which runs any `Operation` on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from transpile.bridges.operations import (
    Arrays,
    BatchOf,
    JvpOf,
    Operation,
    Positions,
    UserCall,
    VjpOf,
    filled,
)

Tensors = tuple[torch.Tensor, ...]


@dataclass
class _Step:
    """An operation in the graph. The user's own call saves a pullback, and so runs only once."""

    operation: Operation
    saves_for: Positions = ()
    pullback: Callable[[Arrays], Arrays] | None = None


def call(f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    operation, operands = UserCall.of(f, args, kwargs, torch.Tensor)
    needed = [k for k, x in enumerate(operands) if x.requires_grad and torch.is_grad_enabled()]
    results = _Function.apply(_Step(operation, tuple(needed)), *operands)
    return filled(operation.result, results)


def _varying(tensors: Sequence[torch.Tensor]) -> Positions:
    return tuple(k for k, x in enumerate(tensors) if x.is_floating_point() or x.is_complex())


def _placed(values: Sequence[torch.Tensor], positions: Positions, count: int) -> list[Any]:
    found = dict(zip(positions, values, strict=True))
    return [found.get(k) for k in range(count)]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(step: _Step, *operands: torch.Tensor) -> Tensors:
        arrays = [x.numpy(force=True) for x in operands]
        if step.saves_for and isinstance(step.operation, UserCall):
            results, step.pullback = step.operation.run_with_pullback(arrays, step.saves_for)
        else:
            results = step.operation.run(arrays)
        device = operands[0].device if operands else "cpu"
        return tuple(torch.from_numpy(x).to(device) for x in results)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensors) -> None:
        ctx.step, *operands = inputs
        ctx.counts, ctx.varying = (len(operands), len(output)), _varying(output)
        ctx.mark_non_differentiable(*(x for k, x in enumerate(output) if k not in ctx.varying))
        saved = *operands, *(x.detach().clone() for x in output)  # the caller may write to these
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> tuple[Any, ...]:
        """PyTorch's complex gradients are the conjugates of ours."""
        active = tuple(k for k, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        reverse = VjpOf(ctx.step.operation, ctx.counts, active, ctx.varying)
        if active == ctx.step.saves_for:
            reverse.pullback = ctx.step.pullback
        given = (cotangents[k].conj() for k in ctx.varying)
        found = _Function.apply(_Step(reverse), *ctx.saved_tensors, *given)
        return None, *_placed([x.conj().resolve_conj() for x in found], active, ctx.counts[0])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        active = tuple(k for k in _varying(saved[: len(tangents)]) if tangents[k] is not None)
        forward = JvpOf(ctx.step.operation, ctx.counts, active, ctx.varying)
        found = _Function.apply(_Step(forward), *saved, *(tangents[k] for k in active))
        return tuple(_placed(found, ctx.varying, ctx.counts[1]))

    @staticmethod
    def vmap(info: Any, axes: Any, step: _Step, *operands: torch.Tensor) -> tuple[Tensors, int]:
        leading = [x if k is None else x.movedim(k, 0) for x, k in zip(operands, axes[1:])]
        batched = BatchOf(step.operation, tuple(None if k is None else 0 for k in axes[1:]))
        return _Function.apply(_Step(batched), *leading), 0
