"""GPUs: finding one and a compiler for it, and keeping arrays and kernels there."""
