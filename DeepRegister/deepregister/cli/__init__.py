"""The `deepregister` command. Each subcommand's module is imported only when it runs."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import InputError
from ..threads import share_cores
from .grammar import build_parser

DONE, FAILED, BAD_INPUT, NO_MATCH, INTERRUPTED = 0, 1, 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return the exit status. Without `arguments`, own the process."""
    if arguments is None:
        _set_up_process()
    try:
        options = build_parser().parse_args(arguments)
        return import_module(f".{options.module}", __name__).run(options)
    except InputError as error:
        return _stop(str(error), BAD_INPUT)
    except OSError as error:
        return _stop(str(error), FAILED)
    except MemoryError:
        return _stop("out of memory; crop the images, or resample them to larger voxels", FAILED)
    except KeyboardInterrupt:
        return _stop("interrupted", INTERRUPTED)


def _set_up_process() -> None:
    share_cores()
    # Searching torch's and Numba's objects for garbage, on import and on exit, takes over a second.
    gc.set_threshold(500_000)
    atexit.register(_skip_last_collection)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial files are removed
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot show every name
        sys.stdout.reconfigure(errors="backslashreplace")


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # its bindings would report what is left as leaks
        gc.freeze()


def _stop(message: str, status: int) -> int:
    print("deepregister:", " ".join(message.splitlines()), file=sys.stderr)
    return status
