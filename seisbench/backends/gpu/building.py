"""Compiling texts through the cache, and loading their kernels onto the card."""

import math
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from seisbench.backends.cards.resources import kernel_resources, spills
from seisbench.backends.gpu.code import THREADS_OF_A_PRIMITIVE
from seisbench.backends.gpu.drivers.protocol import Binary, Compiler, Driver, Function
from seisbench.machine import cache
from seisbench.machine.affinity import allowed_cpus
from seisbench.machine.world import World


class Built:
    """A binary, with the worst figures of any rank's compiler, so that all ranks choose alike."""

    def __init__(self, binary: Binary, driver: Driver | None, on_ranks: Sequence[str] = ()) -> None:
        self.binary, self._driver = binary, driver
        self._functions: dict[str, Function] = {}
        self.resources = kernel_resources(binary.messages)
        every = [r for m in {binary.messages, *on_ranks} for r in kernel_resources(m).values()]
        self.spills = any(map(spills, every))
        self.registers = max((each.get("registers", 0) for each in every), default=0) or None

    def function(self, name: str, shared_bytes: int = 0) -> Function:
        assert self._driver
        if name not in self._functions:
            self._functions[name] = self._driver.load(self.binary, name, shared_bytes)
        return self._functions[name]


class Builder:
    """Compiles texts and holds the results, so that returning to a schedule costs nothing."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._built: dict[tuple[World, str], Built] = {}

    def build(self, texts: Sequence[str], world: World, description: str) -> list[Built]:
        """Collective. Of the ranks with the same kind of card, one compiles for all."""
        compiler = self.driver.compiler
        if missing := [t for t in dict.fromkeys(texts) if (world, t) not in self._built]:
            with world.those_with(compiler.toolchain) as alike:
                binaries = alike.from_root(lambda: compile_all(compiler, missing, description))
            by_rank = world.allgather([binary.messages for binary in binaries])
            for text, binary, *on_each in zip(missing, binaries, *by_rank, strict=True):
                self._built[world, text] = Built(binary, self.driver, on_each)
        return [self._built[world, text] for text in texts]


def compile_all(compiler: Compiler, texts: Sequence[str], description: str) -> list[Binary]:
    def compiled(text: str) -> Binary:
        key = cache.key_of(text, compiler.toolchain)
        entry = cache.get("library", key)
        entry = entry or cache.put(
            "library", key, pickle.dumps(compiler.compile(text)), description
        )
        binary: Binary = pickle.loads(entry.payload)  # the cache is this user's alone
        return binary

    pool = ThreadPoolExecutor(len(allowed_cpus()))
    try:
        return list(pool.map(compiled, texts))
    finally:
        pool.shutdown(cancel_futures=True)


def blocks_for(count: int) -> tuple[int, int, int]:
    """The thread blocks of a hand-written kernel that needs `count` threads."""
    return math.ceil(count / THREADS_OF_A_PRIMITIVE), 1, 1
