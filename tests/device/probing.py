"""A vendor's driver on the stand-in, with the kernels of probes.h."""

from pathlib import Path

import numpy as np

from seisbench.backends.c_text import typedefs
from seisbench.backends.gpu.building import compile_all
from seisbench.backends.gpu.device import driver_class
from seisbench.backends.gpu.drivers.protocol import Pointer
from seisbench.machine.toolchain import c_source

THREADS = 64
SPELLINGS = f"#define VALUES 4\n#define THREADS {THREADS}\n{typedefs('float32')}"
SPELLINGS += c_source("backends.gpu", "spellings.h")


class Probe:
    def __init__(self, backend):
        self.backend, self.driver = backend, driver_class(backend)(0, False, ())
        self.queue = self.driver.queue()
        text = SPELLINGS + Path(__file__).with_name("probes.h").read_text()
        (self.binary,) = compile_all(self.driver.compiler, [text], "probes")

    def call(self, name, *arguments):
        """A call of the vendor's, by CUDA's name without its prefix."""
        return self.driver._library.call(name, *arguments)

    def holding(self, values):
        """A new allocation of doubles."""
        array = np.array(values, float)
        address = self.driver.allocate(array.nbytes)
        self.driver.upload(address, array)
        return Pointer(address)

    def read(self, pointer, count):
        found = np.empty(count)
        self.driver.download(found, pointer.address)
        return found

    def launcher(self, name, *arguments, blocks=(1, 1, 1), threads=THREADS, shared_bytes=0):
        function = self.driver.load(self.binary, name, shared_bytes)
        return self.queue.launcher(function, blocks, threads, arguments)
