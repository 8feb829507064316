"""The training simulator in PyTorch tensors, for a GPU.

Each file follows the one of its name in `sim`, with a mask where that has a branch. The arithmetic
is in the same order and in float64, since prices are compared exactly. Nothing in a step reads a
tensor's value on the host, so the device never waits, and a step can be replayed as a CUDA graph.
"""
