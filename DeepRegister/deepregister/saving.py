"""A result's folder, whose files differ from run to run."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError
from .files import results
from .files.atomic import atomic_folder, check_output
from .files.paths import PathLike, read_json


def check_outputs(
    folder: PathLike, names: Iterable[str], overwrite: bool, inputs: Sequence[Path]
) -> None:
    for name in names:
        check_output(Path(folder).expanduser() / name, overwrite=overwrite, inputs=inputs)


@contextmanager
def result_folder(
    folder: PathLike, names: Sequence[str], overwrite: bool, inputs: Sequence[Path]
) -> Iterator[Path]:
    """Yield a place to write `names`, which then arrive together.

    What the folder's earlier `result.json` lists and this run does not write is removed: a dose
    moved by the old transform must not pass for one moved by the new.
    """
    folder = Path(folder).expanduser()
    check_outputs(folder, names, overwrite, inputs)
    stale = [path for path in _listed(folder) if path.name not in names]
    stale = [path for path in stale if not any(map(path.samefile, filter(Path.exists, inputs)))]
    with atomic_folder(folder, last=results.SUMMARY) as staging:
        yield staging
    for path in stale:
        path.unlink(missing_ok=True)


def _listed(folder: Path) -> list[Path]:
    with suppress(InputError):
        match read_json(folder / results.SUMMARY):
            case {"deepregister_version": _, "files": list(names)}:
                return [path for path in folder.iterdir() if path.name in names and path.is_file()]
    return []
