"""The ops that size blocks and place checkpoints. They compute integers from integers."""

from __future__ import annotations

import transpile_runtime as rt
from transpile.ir import Op
from transpile.ir.types import INT
from transpile_runtime.memory import USUAL_BLOCK

BYTES_OF = Op("rt.bytes_of", rt.bytes_of, lambda x: INT, constant=True)
BLOCK_SIZE = Op(
    "rt.block_size",
    rt.block_size,
    lambda each, room=0: INT,
    constant=True,
    expand=lambda each, room=USUAL_BLOCK: max(room // max(each, 1), 1),
)
NEXT_CHECKPOINT = Op(
    "rt.next_checkpoint",
    rt.next_checkpoint,
    lambda *args: INT,
    constant=True,
    expand=rt.next_checkpoint,
)
# Whoever emits one of these types its results.
NEEDS = Op("rt.Needs", rt.Needs, constant=True)
LEAST_MEMORY = Op("rt.least_memory", rt.least_memory, constant=True)
PLAN_LOOPS = Op("rt.plan_loops", rt.plan_loops, constant=True)
TOO_LITTLE = Op("rt.too_little", rt.too_little, constant=True)
