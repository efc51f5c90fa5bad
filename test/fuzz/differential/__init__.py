"""A differential fuzzer: random programs run on the simulator, and again in NumPy.

`kernels` and `tensors` generate a `Case`, `reference` says what it must give, `running` compares,
and `shrinking` makes a failure small. Floats hold small integers, so that a sum is exact in any
order and results can be compared for equality.
"""
