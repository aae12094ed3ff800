"""Seeded random NumPy programs, and their derivatives by the complex step.

python -m tests.programs.random --count 5000 --modes grad,jvp,hvp
python -m tests.programs.random --show 17
"""
