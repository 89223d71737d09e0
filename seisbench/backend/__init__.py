"""From equations to running kernels: the MPI world, toolchains, lowering and the cache."""
