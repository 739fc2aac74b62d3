"""The files of a result folder."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .atomic import check_output, write_text
from .paths import PathLike

FORMAT_VERSION = 1
FILES = ("transform.h5", "warped.nii.gz", "result.json", "report.html")
TRANSFORM, WARPED, SUMMARY, REPORT = FILES


def check_folder(folder: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    sources = list(inputs)
    for name in FILES:
        check_output(Path(folder).expanduser() / name, overwrite=overwrite, inputs=sources)


def write_summary(summary: dict[str, Any], folder: Path) -> None:
    write_text(folder / SUMMARY, json.dumps(summary, indent=1) + "\n")
