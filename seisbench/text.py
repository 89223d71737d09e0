"""Numbers and users' text as people read them, the same in every table."""

import math
from collections.abc import Mapping


def printable(text: str) -> str:
    """One line in which control characters are spelt out, so none can drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def figure(number: float | None, digits: int = 3) -> str:
    """Significant digits, with an exponent only for the very small and the very large."""
    if number is None:
        return ""
    if not 1e-4 <= abs(number) < 1e7:
        return f"{number:.{digits}g}"
    magnitude = math.floor(math.log10(abs(float(f"{number:.{digits}g}"))))
    return f"{number:.{max(0, digits - 1 - magnitude)}f}"


def amount(number: float | None) -> str:
    """As `figure`, but with thousands apart, since a projection runs into millions."""
    return f"{number:,.0f}" if number is not None and 1000 <= number < 1e12 else figure(number)


def percent(share: float | None, decimals: int = 0) -> str:
    return "" if share is None else f"{share:.{decimals}%}"


def error_percent(share: float | None) -> str:
    """Such as 0.31%, with the digits that tell it from a limit."""
    return "not finite" if share is None else f"{figure(100 * share, 2 + (share >= 0.01))}%"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def small(number: float | None) -> str:
    """An error or a tolerance, such as 2.3e-07."""
    if number is None:
        return ""
    return f"{number:.1e}" if number else "0"


def size(byte_count: float | None) -> str:
    if byte_count is None:
        return ""
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if byte_count >= 1000**power:
            return f"{figure(byte_count / 1000**power)} {unit}"
    return f"{byte_count:.0f} B"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def counted(count: int, noun: str) -> str:
    ending = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def ranks_of_threads(ranks: int, threads: int) -> str:
    return f"{counted(ranks, 'rank')} of {counted(threads, 'thread')}"


def value_text(value: object) -> str:
    """The value of a case key: 256×256, 16×8 32×8, vp=model.npy."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, Mapping):
        return " ".join(f"{name}={value_text(member)}" for name, member in value.items())
    if isinstance(value, list | tuple):
        numbers = all(isinstance(member, int | float) for member in value)
        return ("×" if numbers else " ").join(map(value_text, value))
    return str(value)
