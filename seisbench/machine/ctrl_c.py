"""Ctrl-C for the command line: it waits while a file is written, and stops all other work.

Python drops a KeyboardInterrupt that is raised in a finaliser, and libraries turn it into errors of
their own. So a press is remembered, and raised again until the command ends.
"""

import ctypes
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from seisbench.errors import EXIT_INTERRUPTED, INTERRUPTED

STDERR = 2

_RETRY_S = 0.02
_KERNEL_GRACE_S = 1.0
_PATIENCE_S = 2.0
_START = "start"

_first_press: float | None = None
_holds: list[str] = []
_rescues: list[Callable[[], None]] = []
_is_watching = False


def listen() -> None:
    """Take over Ctrl-C, and hold it back until `let_through`."""
    # A process that was started with Ctrl-C ignored, as in the background, stays that way.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _holds.append(_START)
        signal.signal(signal.SIGINT, press)


def let_through() -> None:
    if _START in _holds:
        _holds.remove(_START)
    _stop_if_due()


def stop_listening() -> None:
    """The outcome is settled, and a press could now only garble it."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        if signal.getsignal(number) in (press, _stop_if_due):
            signal.signal(number, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, 0)


def was_pressed() -> bool:
    return _first_press is not None


def press(*_signal: object) -> None:
    """A signal handler. A later press also cuts short a write or a clean-up that hangs."""
    global _first_press
    if _first_press is None:
        _first_press = time.monotonic()
        # These would print the interrupts that land in a finaliser or in a C module's import.
        sys.unraisablehook = lambda _error: None
        sys.excepthook = lambda *_error: None
        signal.signal(signal.SIGALRM, _stop_if_due)
        signal.setitimer(signal.ITIMER_REAL, _RETRY_S, _RETRY_S)
    elif time.monotonic() - _first_press > _PATIENCE_S:
        raise KeyboardInterrupt
    _stop_if_due()


@contextmanager
def held_back() -> Iterator[None]:
    """Let a write finish before Ctrl-C stops the command."""
    _holds.append("write")
    try:
        yield
    finally:
        _holds.remove("write")


@contextmanager
def stopping_kernels(speak: bool) -> Iterator[None]:
    """Python would not notice Ctrl-C until a whole time loop was over, so a thread exits for it."""
    global _is_watching
    listener, sender = socket.socketpair()
    sender.setblocking(False)
    finished = threading.Event()

    def watch() -> None:
        while received := listener.recv(1):
            if received[0] in (signal.SIGINT, signal.SIGTERM):
                for rescue in _rescues.copy():
                    rescue()
            is_ours = signal.getsignal(signal.SIGTERM) in (_leave_to_watcher, signal.SIG_DFL)
            if received[0] == signal.SIGTERM and is_ours:
                # Python lets only the main thread give a signal its default action back.
                ctypes.CDLL(None).signal(signal.SIGTERM, None)
                os.kill(os.getpid(), signal.SIGTERM)
            while received[0] == signal.SIGINT and not finished.wait(_KERNEL_GRACE_S):
                if not _holds:
                    if speak:  # Through sys.stderr, this would draw the progress bar again.
                        erase_bar = "\r\x1b[K" if os.isatty(STDERR) else ""
                        with suppress(OSError):
                            os.write(STDERR, f"{erase_bar}{INTERRUPTED}\n".encode())
                    os._exit(EXIT_INTERRUPTED)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    before = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    _is_watching = True
    try:
        yield
    finally:
        _is_watching = False
        finished.set()
        signal.set_wakeup_fd(before)
        sender.close()
        watcher.join()
        listener.close()


@contextmanager
def rescuing(work: Callable[[], None]) -> Iterator[None]:
    """Within `stopping_kernels`, its thread does `work` before Ctrl-C or SIGTERM takes effect."""
    with ExitStack() as stack:
        _rescues.append(work)
        stack.callback(_rescues.remove, work)
        if _is_watching and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _leave_to_watcher)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


def _leave_to_watcher(*_signal: object) -> None:
    """Any handler in Python makes a signal wake the thread of `stopping_kernels`."""


def _stop_if_due(*_signal: object) -> None:
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    is_cleaning_up = error is not None
    if was_pressed() and not _holds and not is_cleaning_up:
        raise KeyboardInterrupt
