"""Classification, as the shell, Python and Slicer call it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import __version__
from ..batch.cases import SIDES
from ..errors import InputError
from ..evaluation.regions import RegionChange, regional_change
from ..files.atomic import check_output
from ..files.images import ImageSource, as_image, write_image
from ..files.labels import LabelMap, LabelSource
from ..files.paths import PathLike, existing, without_folders
from ..files.tables import column_name, read_lines, write_table
from ..files.transforms import TransformSource
from ..geometry.image import Image
from ..progress import Progress, silent
from ..result import RegistrationResult
from .cohort import Entry, read_entries, require
from .deformation import STILL, Deformation
from .model import Model, opened_model
from .settings import THRESHOLD
from .training import train_classifier

__all__ = ["Prediction", "classify", "classify_pair", "train_classifier"]

ADDED_COLUMNS = ("probability", "predicted", "classifier_note")


@dataclass(frozen=True, eq=False)
class Prediction:
    """`probability` is of disease, were both groups equally common. None if the scans do not match.

    `note` says why, or what else the reader should know.
    """

    probability: float | None
    note: str
    registration: RegistrationResult = field(repr=False)
    labels: LabelMap | None = field(repr=False)
    _model: Model = field(repr=False)
    _deformation: Deformation | None = field(repr=False)

    @property
    def predicted(self) -> str:
        if self.probability is None:
            return ""
        return "diseased" if self.probability > THRESHOLD else "healthy"

    @property
    def message(self) -> str:
        if self.probability is None:
            return self.note
        line = f"Probability of disease {self.probability:.2f}: like the {self.predicted} group."
        return f"{line} {self.note}".strip()

    @cached_property
    def departure(self) -> Image | None:
        """Local volume change, in standard deviations from the healthy group's, on the fixed grid.

        Above 0 a place ends up larger in the moving scan than it does in health.
        """
        if self._deformation is None:
            return None
        return self._model.norm.departure(self._deformation, self.registration.fixed)

    @cached_property
    def regions(self) -> list[RegionChange]:
        return regional_change(self.registration.jacobian, self.labels)


def classify_pair(
    fixed: ImageSource,
    moving: ImageSource,
    model: PathLike,
    *,
    fixed_labels: LabelSource | None = None,
    fixed_mask: LabelSource | None = None,
    moving_mask: LabelSource | None = None,
    initial: TransformSource | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Prediction:
    """Register one patient's scans as the model's own were, and classify the deformation.

    Labels, masks and an initial transform are needed, and used, where the training had them.
    """
    given = {
        "fixed_labels": fixed_labels,
        "fixed_mask": fixed_mask,
        "moving_mask": moving_mask,
        "initial": initial,
    }
    with opened_model(model, device) as opened:
        if missing := [role for role in opened.procedure.needs if given[role] is None]:
            raise InputError(f"the classifier was trained with {missing[0]}, and needs it here too")
        return _predict(opened, as_image(fixed), as_image(moving), given, progress)


def classify(
    table: PathLike,
    model: PathLike,
    output: PathLike | None = None,
    *,
    maps: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Classify each pair of a table. Returns for each its `case` and the `ADDED_COLUMNS`.

    `output` is the table with those columns added, and `maps` a folder for the departure maps.
    A pair that cannot be read or does not match has no probability, and a note that says why.
    """
    table = existing(table)
    entries = read_entries(table)
    output = None if output is None else Path(output).expanduser()
    map_files = [
        Path(maps).expanduser() / f"{entry.case.folder_name}_departure.nrrd" if maps else None
        for entry in entries
    ]
    if output and (taken := [name for name in ADDED_COLUMNS if name in entries[0].row.cells]):
        raise InputError(f"{table} has a column {taken[0]} already; rename or remove it")
    with opened_model(model, device) as opened:
        require(entries, opened.procedure.needs, "which the classifier was trained with")
        scans = [path for entry in entries for path in entry.case.files.values()]
        inputs = [table, existing(model), *scans]
        for path in filter(None, [output, *map_files]):
            check_output(path, overwrite=overwrite, inputs=inputs)
        results = []
        for index, (entry, map_file) in enumerate(zip(entries, map_files, strict=True)):
            progress(f"pair {index + 1} of {len(entries)}", index / len(entries))
            cells = _classify_entry(opened, entry, map_file)
            results.append(
                {"case": entry.case.name, **dict(zip(ADDED_COLUMNS, cells, strict=True))}
            )
    if output:
        _write_predictions(output, entries, results)
    return results


def _predict(
    model: Model, fixed: Image, moving: Image, given: Mapping[str, Any], progress: Progress = silent
) -> Prediction:
    if fixed.grid.is_flat != model.is_flat:
        kinds = ("single slices", "volumes")[:: 1 if model.is_flat else -1]
        raise InputError("the classifier was trained on {}, but these are {}".format(*kinds))
    procedure = model.procedure
    labels = procedure.labels(fixed, given.get("fixed_labels"))
    anatomy = procedure.anatomy(fixed, labels)
    result = procedure.register(fixed, moving, given, progress)
    if not result.succeeded:
        return Prediction(None, result.message, result, labels, model, None)
    deformation = Deformation.of(result.transform, anatomy, model.reference)
    notes = [f"Check the scans: {STILL}."] * deformation.is_still
    if model.validation["auc"]["low"] <= 0.5:
        notes.append("This classifier was not shown to be better than chance.")
    if model.package_version != __version__:
        notes.append(
            f"It was trained with DeepRegister {model.package_version}, whose registrations may "
            "differ a little from this release's."
        )
    probability = model.probability(deformation)
    return Prediction(probability, " ".join(notes), result, labels, model, deformation)


def _classify_entry(
    model: Model, entry: Entry, map_file: Path | None
) -> tuple[float | None, str, str]:
    given = {role: entry.case.files[role] for role in model.procedure.needs}
    try:
        prediction = _predict(model, entry.scan("fixed"), entry.scan("moving"), given)
        cells = prediction.probability, prediction.predicted, prediction.note
    except InputError as error:
        cells = None, "", without_folders(str(error), entry.case.files.values())
    if map_file and cells[0] is not None and prediction.departure:
        write_image(prediction.departure, map_file)
    elif map_file:  # an earlier run's map must not pass for this one's
        map_file.unlink(missing_ok=True)
    return cells


def _write_predictions(path: Path, entries: list[Entry], results: list[dict[str, Any]]) -> None:
    """From the table's lines, which have its columns as the user wrote them."""
    lines = {line.number: line.cells for line in read_lines(entries[0].row.table)}
    header = next(cells for cells in lines.values() if set(SIDES) <= set(map(column_name, cells)))
    rows = []
    for entry, result in zip(entries, results, strict=True):
        own = (lines[entry.row.line] + [""] * len(header))[: len(header)]
        probability, *words = (result[name] for name in ADDED_COLUMNS)
        rows.append([*own, "" if probability is None else round(probability, 4), *words])
    write_table(path, [*header, *ADDED_COLUMNS], rows)
