"""Which Devito is installed, and what that means for the reference variant."""

import re
from functools import cache
from importlib import metadata

_FIRST_WITH_OUR_INTERPOLATION = (4, 8, 22)


@cache
def devito_release() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", metadata.version("devito"))[:3]))


def why_the_reference_differs() -> str | None:
    """The tuned variant's answers are the same under every release, and Devito's are not."""
    if devito_release() >= _FIRST_WITH_OUR_INTERPOLATION:
        return None
    return (
        f"the solvers of Devito {metadata.version('devito')} treat points between nodes and "
        "staggered fields unlike later releases, so their answers may differ from the tuned ones"
    )
