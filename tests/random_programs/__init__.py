"""Seeded random NumPy programs, and their derivatives by the complex step.

python -m tests.random_programs --count 5000 --modes grad,jvp,hvp
python -m tests.random_programs --show 17
"""
