"""Buffer allocation for the C back end. An operation without a buffer is fused into the loops that use it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rbfkit.export.graph import ELEMENTWISE, Op, sort_topologically

MIN_VECTORIZED_WIDTH = 32  # from this width on, vectorizing a loop saves more than an extra buffer costs
MAX_EXPRESSION_DEPTH = 12


@dataclass(frozen=True)
class BufferLayout:
    stages: list[list[Op]]  # the buffered operations, in order: for the first result, then for the others
    offsets: dict[Op, int]  # into the work array
    size: int  # the length of the work array


def plan_buffers(results: list[Op]) -> BufferLayout:
    """Allocate the buffers in one work array, by first fit over their live ranges."""
    ops, first_stage = sort_topologically(results), set(sort_topologically(results[:1]))
    buffered = _select_buffered_ops(ops, results)
    stages = [[op for op in ops if op in stage] for stage in (buffered & first_stage, buffered - first_stage)]
    order = stages[0] + stages[1]
    last_use = {arg: step for step, op in enumerate(order) for arg in _iter_buffered_inputs(op, buffered)}
    last_use |= dict.fromkeys(results, len(order))
    offsets, live = dict[Op, int](), list[Op]()
    for step, op in enumerate(order):
        live = sorted((other for other in live if last_use[other] >= step), key=offsets.__getitem__)
        offsets[op] = 0
        for other in live:
            if offsets[other] - offsets[op] >= op.width:
                break
            offsets[op] = offsets[other] + other.width
        live.append(op)
    return BufferLayout(stages, offsets, max(offset + op.width for op, offset in offsets.items()))


def _select_buffered_ops(ops: list[Op], results: list[Op]) -> set[Op]:
    users = defaultdict(list)
    for op in ops:
        for arg in op.args:
            users[arg].append(op)
    buffered, depths = set(results), dict[Op, int]()
    for op in ops:
        depth = 1 + max((depths.get(arg, 0) for arg in op.args), default=0)
        is_cheap = op.kind == "gather" or (op.kind in ELEMENTWISE and len(users[op]) == 1)
        is_candidate = is_cheap and depth < MAX_EXPRESSION_DEPTH and op not in buffered
        if is_candidate and all(_can_fuse(op, user) for user in users[op]):
            depths[op] = depth
        elif op.kind != "constant":
            buffered.add(op)
    return buffered


def _can_fuse(op: Op, user: Op) -> bool:
    """Return whether `user` reads each value of `op` once, in order, in a loop that still vectorizes."""
    scattered = op.kind == "gather" and (np.diff(op.data[0]) != 1).any()
    if op.width >= MIN_VECTORIZED_WIDTH and user.kind != "concat" and (scattered or op.kind == "maximum"):
        return False  # compilers turn a clip in one expression into branches
    return user.kind in ("concat", "sum") or (user.kind in ELEMENTWISE and user.width == op.width)


def _iter_buffered_inputs(op: Op, buffered: set[Op]) -> Iterator[Op]:
    for arg in op.args:
        yield from [arg] if arg in buffered else _iter_buffered_inputs(arg, buffered)
