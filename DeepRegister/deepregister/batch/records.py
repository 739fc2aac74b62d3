"""The output folder: which inputs each result came from, and where outdated results go."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import InputError
from ..files import results
from ..files.atomic import check_output, write_text
from ..files.images import files_of
from ..files.paths import read_json
from ..networks.archive import model_file
from ..settings import RegistrationSettings
from .cases import Case
from .outcomes import NO_MATCH, REGISTERED, CaseResult

FORMAT_VERSION = 1
CASES, EARLIER, TABLE, MARK = "cases", "earlier", "summary.csv", "deepregister-batch.json"
ORIGIN, PREVIEW = "inputs.json", "preview.jpg"


@dataclass(frozen=True)
class Task:
    """All that a process needs to run one case. An outdated result goes to `earlier`, if given."""

    case: Case
    settings: RegistrationSettings
    coordinates: str | None
    output: Path
    earlier: Path | None

    @property
    def folder(self) -> Path:
        return self.output / CASES / self.case.folder_name

    def result(self, **details: Any) -> CaseResult:
        scans = self.case.files.get("fixed"), self.case.files.get("moving")
        return CaseResult(self.case.name, *scans, self.folder, **details)


def claim_folder(
    output: Path, settings: RegistrationSettings, inputs: Iterable[Path], overwrite: bool
) -> None:
    """Refuse a folder in which the batch would replace anything but its own earlier output."""
    sources = set(inputs)
    may_replace = overwrite or (output / MARK).is_file()
    for name in (TABLE, results.REPORT, MARK):
        check_output(output / name, overwrite=may_replace, inputs=sources)
    cases = (output / CASES).resolve()
    if inside := [path for path in sources if path.resolve().is_relative_to(cases)]:
        raise InputError(f"the input {inside[0]} lies among the results; choose another folder")
    if cases.exists() and not may_replace:
        raise InputError(f"{cases} exists already; choose another place, or use --overwrite")
    _write_json(output / MARK, {"deepregister_version": __version__, "settings": asdict(settings)})


def digest(path: Path) -> str:
    """Of the content: copying a cohort changes its dates, and some copies keep them."""
    total = hashlib.sha256()
    for part in files_of(path):
        with part.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def origin_of(task: Task, digest_of: Callable[[Path], str] = digest) -> dict[str, Any]:
    """What decides a result. Defaults are left out, so a new setting outdates nothing."""
    defaults = asdict(RegistrationSettings())
    settings = {
        name: value
        for name, value in asdict(task.settings).items()
        if value != defaults[name] and name not in ("device", "model")
    }
    files = dict(task.case.files)
    if task.settings.model:
        files["model"] = model_file(task.settings.model)
    origin = {
        "sha256": {role: digest_of(path) for role, path in files.items()},
        "frames": task.case.frames,
        "coordinates": task.coordinates,
        "settings": settings,
    }
    return json.loads(json.dumps(origin))  # as it will be read back


def write_origin(origin: dict[str, Any], folder: Path) -> None:
    _write_json(folder / ORIGIN, {"origin": origin})


def finished_earlier(task: Task, digest_of: Callable[[Path], str]) -> CaseResult | None:
    """None if the case's result is missing, incomplete or outdated."""
    if not all((task.folder / name).is_file() for name in (*results.FILES, ORIGIN)):
        return None
    try:
        if read_json(task.folder / ORIGIN)["origin"] != origin_of(task, digest_of):
            return None
        return result_of(task, read_json(task.folder / results.SUMMARY), reused=True)
    except (InputError, OSError, LookupError, TypeError):  # running the case names the cause
        return None


def result_of(task: Task, summary: dict[str, Any], reused: bool = False) -> CaseResult:
    """`summary` is the content of the case's `result.json`."""
    measures = {}
    if landmarks := summary["landmarks"]:
        measures["landmarks_before_mm"] = landmarks["before"]["mean_mm"]
        measures["landmarks_after_mm"] = landmarks["after"]["mean_mm"]
        measures["landmarks_max_mm"] = landmarks["after"]["max_mm"]
    if labels := summary["labels"]:
        measures["dice_before"] = labels["before"]["dice"]
        measures["dice_after"] = labels["after"]["dice"]
        measures["hausdorff95_mm"] = labels["after"]["hausdorff95_mm"]
        measures |= {f"dice: {label['name']}": label["after"]["dice"] for label in labels["labels"]}
    measures["match_score"] = summary.get("match_score")
    measures["jacobian_min"] = summary["jacobian"]["min"]
    measures["folded_voxels"] = summary["jacobian"]["folded_voxels"]
    measures["seconds"] = summary.get("seconds")
    unmeasured = [
        f"Only one scan has {kind}, so they were not compared."
        for kind in ("labels", "landmarks")
        if (f"fixed_{kind}" in task.case.files) != (f"moving_{kind}" in task.case.files)
    ]
    verdict = [] if summary["succeeded"] else [summary["message"]]
    return task.result(
        status=REGISTERED if summary["succeeded"] else NO_MATCH,
        message=" ".join([*verdict, *summary["notes"], *unmeasured]),
        measures={name: value for name, value in measures.items() if value is not None},
        reused=reused,
    )


def set_aside(path: Path, output: Path, earlier: Path | None) -> None:
    """Move what is about to be replaced to the same place under `earlier`."""
    if earlier and path.exists():
        place = earlier / path.relative_to(output)
        place.parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)


def _write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1) + "\n")
