"""Which of the graph's time loops takes each step of a call.

A call of a gradient's `record` or `reverse` has a snapshot at its earliest step, and then one every
so many steps. The steps between belong to a loop that touches no snapshot.
"""

BETWEEN_SNAPSHOTS = {"record": "forward", "reverse": "backward"}


def loops_of_call(loop: str, steps: int, every: int) -> list[str]:
    """From the earliest step on, even where the call runs backwards."""
    between = BETWEEN_SNAPSHOTS.get(loop, loop)
    return [between if step % every else loop for step in range(steps)]
