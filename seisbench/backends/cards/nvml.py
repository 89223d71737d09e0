"""What NVIDIA's management library knows of a card. Each answer is None where it cannot say."""

from typing import Any

from seisbench.backends.cards.finding import Card


class Sensors:
    def __init__(self, card: Card) -> None:
        self._nvml: Any = None
        self.trouble: str | None = None
        if card.vendor != "nvidia":
            return
        lacking = "so the record lacks the GPU's driver and energy"
        if card.bus_id is None:
            self.trouble = f"the driver gives no PCI address, {lacking}; use --backend cuda"
            return
        try:
            import pynvml
        except ImportError:
            self.trouble = f"nvidia-ml-py is missing, {lacking}; pip install 'seisbench[gpu]'"
            return
        try:
            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(card.bus_id)
            self._nvml = pynvml
        except pynvml.NVMLError as error:
            self.trouble = f"NVML does not start ({error}), {lacking}; check nvidia-smi"

    def driver(self) -> str | None:
        version: str | None = self._ask(lambda: self._nvml.nvmlSystemGetDriverVersion())
        return version

    def memory(self) -> tuple[int, int] | None:
        """Bytes used and free, by all processes."""
        info = self._ask(lambda: self._nvml.nvmlDeviceGetMemoryInfo(self._handle))
        return None if info is None else (info.used, info.free)

    def energy_j(self) -> float | None:
        """The energy that the card has used since the driver was loaded."""
        count = self._ask(lambda: self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle))
        return None if count is None else count / 1e3

    def _ask(self, question: Any) -> Any:
        if self._nvml is None:
            return None
        try:
            return question()
        except self._nvml.NVMLError:  # older cards, and slices of one, keep no such count
            return None
