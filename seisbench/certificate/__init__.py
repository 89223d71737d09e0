"""The certificate: the timed kernel takes a few steps from noise, and NumPy checks the result.

The check shares the step graph with the kernel, and nothing that comes after it: no loop, no halo
exchange, no table of sources or receivers, no array of coefficients and no C compiler.
"""
