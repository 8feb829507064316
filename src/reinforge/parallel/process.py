"""The start of a pool's worker process. It imports nothing heavy before it has set that up."""

import gc
import os
import signal
import threading
from importlib import import_module
from multiprocessing.connection import Connection, wait


def start_worker(lifeline: Connection, module: str) -> None:
    end_with(lifeline)
    # Modules are never garbage, and searching them for it would take a fifth of the import.
    gc.disable()
    import_module(module)
    gc.freeze()
    gc.enable()


def end_with(lifeline: Connection) -> None:
    """The process ends the moment that its parent lets go of the other end, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle

    def watch() -> None:
        wait([lifeline])
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
