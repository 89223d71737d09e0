"""A compiler for AMD's cards that needs no ROCm. hipRTC is clang too."""

import subprocess
from collections.abc import Sequence

from seisbench.backends.gpu.drivers.protocol import Binary, complaint
from seisbench.errors import CannotRunError
from seisbench.machine.toolchain import Toolchain, find_program, version_of

# Denormals are flushed, as on a CPU. The remarks give each kernel's registers and spills.
AMD_FLAGS = (
    "-O3",
    "-ffp-contract=fast",
    "-fgpu-flush-denormals-to-zero",
    "-Rpass-analysis=kernel-resource-usage",
)
_NAMES = ("amdclang", "clang-19", "clang")


class Clang:
    """A `Compiler`. Its images are assembly, to be read and not loaded."""

    def __init__(self, architecture: str, flags: Sequence[str] = ()) -> None:
        command = next(filter(None, map(find_program, _NAMES)), None)
        if not command:
            raise CannotRunError(
                f"{architecture} needs clang", "apt install clang-19, or load ROCm"
            )
        own = ("-x", "hip", f"--offload-arch={architecture}", "--offload-device-only", "-S")
        words = (*own, "-nogpulib", "-nogpuinc", *AMD_FLAGS, *flags)
        self.toolchain = Toolchain(command, version_of(command), words)

    def compile(self, source: str) -> Binary:
        words = [self.toolchain.command, *self.toolchain.flags, "-", "-o", "-"]
        done = subprocess.run(words, input=source, capture_output=True, text=True)
        if done.returncode:
            raise complaint("clang", done.stderr)
        return Binary(done.stdout.encode(), done.stderr)
