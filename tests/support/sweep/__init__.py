"""Holding every definition to the real function, on awkward data and with every keyword."""
