"""The worker's entry point. It lives as long as its standard input stays open."""

import faulthandler
import json
import os
import pickle
import queue
import shutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

sys.path[0] = str(Path(__file__).parents[2])  # Slicer does not pass its module paths on

from deepregister.errors import InputError  # noqa: E402
from deepregister.machine import return_free_memory  # noqa: E402
from deepregister.threads import share_cores  # noqa: E402
from DeepRegisterLib.worker.channel import REPLY, REQUEST, Channel  # noqa: E402


def main() -> None:
    faulthandler.enable()
    share_cores()
    orders = _privateInput()
    channel = Channel(Path(json.loads(orders.readline())))
    waiting: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(orders, waiting, channel.folder), daemon=True).start()
    channel.emit(pid=os.getpid())
    tempfile.tempdir = str(channel.folder)  # so that a killed job leaves no patient data

    import torch  # only now: these take seconds, in which Cancel must work

    _findTask("register")  # so that the first registration need not wait for its imports
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    channel.emit(gpus=[torch.cuda.get_device_name(index) for index in range(count)])
    while waiting.get():
        _runJob(channel)
        torch.cuda.empty_cache()
        return_free_memory()


def _findTask(name: str) -> Callable[..., Any]:
    """`atlas.segment` is a function of worker/atlas.py; a bare name is one of worker/tasks.py."""
    module, _, function = name.rpartition(".")
    return getattr(import_module(f"DeepRegisterLib.worker.{module or 'tasks'}"), function)


def _runJob(channel: Channel) -> None:
    try:
        with (channel.folder / REQUEST).open("rb") as file:
            task, arguments = pickle.load(file)
        (channel.folder / REQUEST).unlink()  # now, so that not even a power cut leaves the scans
        reply = _findTask(task)(channel, **arguments)
        with (channel.folder / REPLY).open("wb") as file:
            pickle.dump(reply, file, protocol=5)
    except (InputError, OSError) as error:
        channel.emit(error=str(error), traceback=None)
    except Exception as error:
        channel.emit(error=f"{type(error).__name__}: {error}", traceback=traceback.format_exc())
    else:
        channel.emit(finished=True)


def _privateInput() -> BinaryIO:
    """On Windows, loading a library can hang while another thread reads standard input."""
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return orders


def _listen(orders: BinaryIO, waiting: "queue.Queue[bytes]", folder: Path) -> None:
    for line in orders:
        waiting.put(line)
    shutil.rmtree(folder, ignore_errors=True)  # Slicer may have crashed
    os._exit(0)


if __name__ == "__main__":
    main()
