"""The errors that users see. Each message is one line that names the cause and the mend."""

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_WRONG_ANSWER = 1
EXIT_BAD_INPUT = 2
EXIT_CANNOT_RUN = 3


class SeisbenchError(Exception):
    """Anything that seisbench explains itself, without a traceback."""

    exit_code = EXIT_CANNOT_RUN


class InputError(SeisbenchError):
    """A mistake in a flag, a config or a file."""

    exit_code = EXIT_BAD_INPUT


class UnsupportedError(InputError):
    """Values that are each fine but do not go together; a campaign skips such a case."""


class CannotRunError(SeisbenchError):
    """The machine lacks something: a compiler, a GPU, memory, a working launcher."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The mend for a misspelt `word`: the nearest known one, or else all of them."""
    choices = list(known)
    nearest = get_close_matches(word, choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"
