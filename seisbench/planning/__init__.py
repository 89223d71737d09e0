"""All that can be decided or refused before anything slow starts, without Devito or MPI."""
