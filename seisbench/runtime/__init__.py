"""What every back end runs on: ranks, cores, compilers, the cache, halos and the time loop."""
