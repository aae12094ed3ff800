"""The option `memory`."""

from __future__ import annotations

import math
import re
from numbers import Real
from typing import NamedTuple

Bytes = int | float | str | None
UNITS = {
    "": 1,
    **{prefix: 1000**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}i": 1024**power for power, prefix in enumerate("kmgt", 1)},
}


class Memory(NamedTuple):
    """A bound on what a call holds beyond its arguments and results."""

    bytes: int
    copies: int = 1  # of every value: a transform around the call may add a tangent to each

    def held(self, times: int) -> Memory:
        """The same bound, for a call whose every value is held that many times more often."""
        return self._replace(copies=times * self.copies)


def checked_memory(memory: Bytes) -> Memory | None:
    if memory is None:
        return None
    expected = 'memory must be a number of bytes, or text such as "500MB" or "2GiB"'
    if isinstance(memory, str):
        text = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]i?|)b?\s*", memory.lower())
        if text is None:
            raise ValueError(f"{expected}, not {memory!r:.80}")
        count = float(text[1]) * UNITS[text[2]]
    elif isinstance(memory, Real) and not isinstance(memory, bool):
        count = float(memory)
    else:
        raise TypeError(f"{expected}, not {memory!r:.80}")
    if not 1 <= count < math.inf:
        raise ValueError(f"memory must be a finite number of bytes from 1 up, not {memory!r:.80}")
    return Memory(min(round(count), 2**62))
