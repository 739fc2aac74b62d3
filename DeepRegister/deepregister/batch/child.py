"""A process that runs cases in turn. Tasks come on standard input; results go to its output."""

import _thread
import gc
import os
import pickle
import queue
import signal
import threading
import time
from contextlib import suppress
from typing import BinaryIO

from ..errors import InputError
from ..machine import return_free_memory
from .outcomes import ERROR, CaseResult
from .records import Task

TIDYING_SECONDS = 2


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial files are removed
    # Libraries print, and on Windows hang in loading while a thread reads standard input.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    tasks: queue.Queue[Task | None] = queue.Queue()
    gc.set_threshold(500_000)  # torch and Numba load millions of objects that stay
    with suppress(KeyboardInterrupt):
        threading.Thread(target=_listen, args=(orders, tasks), daemon=True).start()
        while task := tasks.get():
            pickle.dump(_attempt(task), replies)
            replies.flush()
            gc.collect(1)
            return_free_memory()
    os._exit(0)  # unloading torch takes a second


def _attempt(task: Task) -> CaseResult:
    try:
        from .work import run_case  # seconds, in which a stop must work

        return run_case(task)
    except MemoryError:
        raise  # ends the process, as the system would; the case is then tried alone
    except (InputError, OSError) as error:
        return task.result(status=ERROR, message=str(error))
    except Exception as error:
        return task.result(status=ERROR, message=f"{type(error).__name__}: {error}")


def _listen(orders: BinaryIO, tasks: "queue.Queue[Task | None]") -> None:
    """The input closes when the parent has finished, stopped or died."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            tasks.put(pickle.load(orders))
    tasks.put(None)
    _thread.interrupt_main(signal.SIGTERM)
    time.sleep(TIDYING_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    main()
