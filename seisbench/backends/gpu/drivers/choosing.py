"""Finding the library that reaches this rank's card."""

from collections.abc import Sequence
from pkgutil import resolve_name

from seisbench.backends.cards.finding import visible_cards
from seisbench.backends.gpu.drivers.protocol import Driver
from seisbench.errors import CannotRunError

_DRIVERS = {"cuda": "CudaDriver", "hip": "HipDriver", "opencl": "OpenClDriver"}
_OF_VENDOR = {"nvidia": "cuda", "amd": "hip"}


def languages_to_try(named: str | None) -> Sequence[str]:
    """The language that `--backend` names, or else the vendor's own and then OpenCL."""
    if named:
        return [named]
    own = [_OF_VENDOR[card.vendor] for card in visible_cards()[:1] if card.vendor in _OF_VENDOR]
    return [*own, "opencl"]


def driver_class(language: str) -> type[Driver]:
    try:
        found: type[Driver] = resolve_name(f"{__package__}.{language}:{_DRIVERS[language]}")
    except ImportError as error:
        cause = f"--backend {language} needs a library that is not installed"
        if not isinstance(error, ModuleNotFoundError):
            cause = f"the library of --backend {language} does not load ({error})"
        raise CannotRunError(cause, f"pip install 'seisbench[{language}]'") from None
    return found
