"""From an equation to its step graph, and the passes over that graph.

All that comes out is plain values. Nothing here knows of MPI, a device, a back end or a file, and
only `lowering` and the modules that it calls import Devito or SymPy.
"""
