"""The passes between the simplified program and the printer, in the order in which they run.

Each function of a generated module goes through them, the fallbacks of kernels included.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from transpile.backend.python import prepare, tapes
from transpile.backend.python.accumulations import add_in_branches, fill_lists
from transpile.backend.python.assumptions import assume_sizes
from transpile.backend.python.guards import can_start_over, without_guards, without_poles
from transpile.backend.python.heads import find_items, over_items
from transpile.backend.python.idioms import use_idioms
from transpile.backend.python.measures import name_shapes
from transpile.backend.python.module import Lowered, Note
from transpile.backend.python.ownership import insert_copies
from transpile.backend.python.recurrences import move_products
from transpile.backend.python.unpacking import restore_unpackings
from transpile.driver.storage import called
from transpile.ir import Block, Var, control
from transpile.ir.facts import Facts
from transpile.ir.nodes import TapeOf, clone
from transpile.ir.verify import checked
from transpile.ops.lists import APPEND
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.transforms.batch import lower_maps
from transpile.transforms.loops import map_as_loop, replace_nodes
from transpile.transforms.tables import use_tables


def for_printing(block: Block, note: Note, examples: Mapping[Var, Any] | None) -> Lowered:
    """`examples` are the inputs of the first call. Without them there is no twin."""
    if any(node.op is control.MAP for node in block.walk()):
        block = simplify(replace_nodes(lower_maps(block, note), map_as_loop))
    if examples is None:
        return Lowered(_in_place(_spelled(block, Facts), note, Facts))
    may_hope = can_start_over(block)
    smooth = without_poles(block) if may_hope else None
    simpler, assumed = assume_sizes(smooth or block, examples) or (smooth or block, None)
    facts = assumed.facts if assumed else Facts
    spelled = _spelled(simpler, facts)
    plain = without_guards(spelled) if may_hope else None
    if plain is None and simpler is block:
        return Lowered(_in_place(spelled, note, Facts))
    careful = clone(spelled, {}) if simpler is block else _spelled(clone(block, {}), Facts)
    return Lowered(
        _in_place(plain or spelled, note, facts),
        _in_place(careful, lambda *_: None, Facts),
        assumed.test() if assumed else None,
        is_unguarded=plain is not None or smooth is not None,
    )


def _spelled(block: Block, facts: Callable[[Block], Facts]) -> Block:
    block = prepare.count_explicitly(add_in_branches(use_tables(block)))
    block = fill_lists(block, facts)
    block = restore_unpackings(block, facts)
    block = name_shapes(block, facts)
    block = prepare.without_markers(block)
    block = prepare.fill_placeholders(block)
    block = move_products(block, facts)
    return use_idioms(block, facts)


def _in_place(block: Block, note: Note, facts: Callable[[Block], Facts]) -> Block:
    block = prepare.with_exact_flags(prepare.without_needless_uses(block))
    items = find_items(block, facts)
    _note_costs(block, note, False)  # while each tape still holds one variable
    block = tapes.merge_tapes(block)
    block = insert_copies(block)
    block = checked(prepare.without_needless_copies(block))
    _note_costs(block, note, False)
    return over_items(block, items)


def _note_costs(block: Block, note: Note, in_loop: bool) -> None:
    for node in block.nodes:
        source = node.result.source if node.op is APPEND else None
        if isinstance(source, TapeOf):
            note(
                node.origin,
                "stored",
                f"the backward pass stores {called(source.saved, node.origin)}",
            )
        elif node.op is COPY and in_loop:
            note(node.origin, "copied", f"{called(node.args[0])} is copied at each step")
        for inner in node.blocks:
            _note_costs(inner, note, in_loop or node.op is not control.COND)
