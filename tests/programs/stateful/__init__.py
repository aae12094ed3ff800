"""Seeded random programs with state, held to what plain Python does with them.

python -m tests.programs.stateful --count 5000 --modes value_and_grad jvp vjp vmap
python -m tests.programs.stateful --show 17 --modes jit
"""
