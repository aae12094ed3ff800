"""Libraries' functions as programs that the frontend reads, in a tree like theirs."""

from transpile.ops.families import load_core

load_core()  # a definition may take the rules of a primitive as it is imported
