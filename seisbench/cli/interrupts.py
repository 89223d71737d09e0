"""Ctrl-C during a kernel, which Python would not notice until the whole time loop was over."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from seisbench.errors import EXIT_INTERRUPTED, INTERRUPTED

_GRACE_S = 1.0


@contextmanager
def interruptible(speak: bool) -> Iterator[None]:
    """For work that writes nothing, so that leaving at once loses nothing."""
    listener, sender = socket.socketpair()
    sender.setblocking(False)
    finished = threading.Event()

    def watch() -> None:
        while received := listener.recv(1):
            if received[0] == signal.SIGINT and not finished.wait(_GRACE_S):
                if speak:
                    print(INTERRUPTED, file=sys.stderr, flush=True)
                os._exit(EXIT_INTERRUPTED)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    before = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(before)
        sender.close()
        watcher.join()
        listener.close()
