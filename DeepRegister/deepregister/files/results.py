"""The files of a result folder."""

from collections.abc import Iterable
from pathlib import Path

from .atomic import check_output
from .paths import PathLike

FORMAT_VERSION = 1
TRANSFORM, WARPED, SUMMARY, REPORT = "transform.h5", "warped.nii.gz", "result.json", "report.html"


def check_folder(folder: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    sources = list(inputs)
    for name in (TRANSFORM, WARPED, SUMMARY, REPORT):
        check_output(Path(folder).expanduser() / name, overwrite=overwrite, inputs=sources)
