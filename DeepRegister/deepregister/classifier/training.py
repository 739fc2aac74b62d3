"""From a table of pairs and diagnoses to a validated classifier."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..batch import cases
from ..errors import InputError
from ..files.atomic import atomic_folder, check_output
from ..files.paths import PathLike, existing
from ..files.presets import with_values
from ..files.tables import column_name, write_table
from ..networks.archive import model_file, read_archive
from ..networks.card import Card
from ..progress import Progress
from ..settings import RegistrationSettings
from ..training.cache import ScanCache
from ..training.updates import OnUpdate, ShouldStop, Update
from .cohort import Entry, check_size, counted_as_diseased, read_diagnoses, read_entries, require
from .deformation import STILL
from .departure import Norm, local_volume_change
from .measuring import CohortReader, Survey
from .model import METHODS, TASK, Classifier, Model
from .patients import Diagnoses
from .procedure import STEERING, Procedure
from .report import write_report
from .settings import ClassifierSettings

if TYPE_CHECKING:
    from .validation import Validation

CACHE_NAME = "registrations.cache"
SOURCES = {
    "labels": "from labels on the fixed scan",
    "atlas": "found by the DeepAtlas model within",
    "blocks": "equal blocks of the fixed scan",
}


class _Ended(Exception):
    """Its argument is the ending: stopped or time."""


@dataclass(frozen=True)
class _Job:
    on_update: OnUpdate | None
    should_stop: ShouldStop | None
    deadline: float

    def check_stop(self) -> None:
        if self.should_stop and self.should_stop():
            raise _Ended("stopped")
        if time.monotonic() > self.deadline:
            raise _Ended("time")

    def part(self, stage: Any, start: float, end: float) -> Progress:
        def announce(message: str, fraction: float) -> None:
            self.check_stop()
            if self.on_update:
                self.on_update(
                    Update(
                        stage=stage,
                        fraction=start + fraction * (end - start),
                        remaining_seconds=None,
                        step=0,
                        training_loss=None,
                        validation_loss=None,
                        message=message,
                    )
                )

        return announce


@dataclass(frozen=True, eq=False)
class _Measured:
    """The pairs whose scans matched."""

    pairs: np.ndarray  # their positions in the table
    inputs: np.ndarray
    statistics: list[str]
    thickness_mm: np.ndarray
    norm: Norm
    notes: list[str]


def train_classifier(
    table: PathLike,
    output: PathLike,
    settings: ClassifierSettings | None = None,
    *,
    registration: RegistrationSettings | None = None,
    overwrite: bool = False,
    on_update: OnUpdate | None = None,
    should_stop: ShouldStop | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Register the table's pairs, cross-validate a classifier, and train it on all of them.

    `options` replace single fields of `settings`, such as `target="diseased"`. Beside the model go
    its report, `output.html`, and each pair's held-out probability, `output.csv`. The result is
    ready for JSON. A stopped run has written only to the cache, from which the next goes on.
    """
    from .validation import Validation, cross_validate  # prediction needs no scikit-learn

    settings = with_values(settings or ClassifierSettings(), options)
    job = _Job(on_update, should_stop, time.monotonic() + 60 * (settings.minutes or math.inf))
    table, output = existing(table), Path(output).expanduser()
    entries = read_entries(table)
    diagnoses = read_diagnoses(entries, settings.target, settings.healthy)
    check_size(diagnoses, f"{table} has")
    counted = counted_as_diseased(entries, settings.target, diagnoses)
    procedure = _procedure(entries, settings, registration or RegistrationSettings())
    networks = [name for name in (procedure.registration.model, procedure.atlas) if name]
    for name in networks:
        read_archive(name, "model")
    scans = [path for entry in entries for path in entry.case.files.values()]
    report, held_out_table = (output.with_name(output.name + end) for end in (".html", ".csv"))
    for path in (output, report, held_out_table):
        check_output(path, overwrite=overwrite, inputs=[table, *map(model_file, networks), *scans])
    cache = ScanCache(settings.cache or str(output.with_name(CACHE_NAME)))
    reader = CohortReader(entries, procedure, cache)

    def fit(inputs: np.ndarray, known: Diagnoses) -> Classifier:
        return METHODS[settings.method].fit(inputs, known, settings, job.check_stop)

    try:
        survey = reader.survey(job.part("reading", 0, 0.05))
        measured = _measure(reader, survey, diagnoses, settings, job.part("reading", 0.05, 0.8))
        diagnoses = diagnoses[measured.pairs]
        held_out = cross_validate(
            fit, measured.inputs, diagnoses, settings, job.part("training", 0.8, 1)
        )
        classifier = fit(measured.inputs, diagnoses)
    except _Ended as ended:
        cause = "Out of time" if str(ended) == "time" else "Stopped"
        message = f"{cause}, so there is no model. Training again reuses the registrations so far."
        return dict.fromkeys(("model", "report", "validation")) | {
            "ending": str(ended),
            "message": message,
        }

    validation = Validation.of(held_out, diagnoses, measured.thickness_mm)
    model = Model(
        survey.procedure,
        survey.is_flat,
        survey.reference,
        measured.statistics,
        classifier,
        measured.norm,
        _card(survey.procedure, settings, validation, len(measured.pairs)),
        settings.for_the_record(),
        asdict(validation),
    )
    probabilities = dict(zip(measured.pairs.tolist(), held_out.mean(axis=0).tolist(), strict=True))
    notes = measured.notes
    private = counted + survey.notes  # they quote cells and segments, which may name patients
    with atomic_folder(output.parent) as staging:
        model.write(staging / output.name)
        write_report(staging / report.name, model, validation, measured.inputs, diagnoses, notes)
        _write_held_out(staging / held_out_table.name, entries, settings.target, probabilities)
    return {
        "model": str(output),
        "report": str(report),
        "validation": model.validation,
        "ending": "done",
        "message": "\n".join([f"{model.card.data}.", *validation.lines(), *private, *notes]),
    }


def _procedure(
    entries: Sequence[Entry], settings: ClassifierSettings, registration: RegistrationSettings
) -> Procedure:
    given = {role for entry in entries for role in entry.case.files}
    source = "atlas" if settings.atlas else settings.regions
    if source == "auto":
        source = "labels" if "fixed_labels" in given else "blocks"
    if corrections := sorted(given & set(cases.STEERING) - set(STEERING)):
        raise InputError(
            f"the table has {corrections[0]}, but a classifier takes no corrections by hand, which "
            "could give the diagnosis away; rename or remove that column"
        )
    steering = tuple(role for role in STEERING if role in given)
    procedure = Procedure(registration, steering, source, settings.atlas)
    require(entries, procedure.needs, "but all pairs must be measured in the same way")
    return procedure


def _measure(
    reader: CohortReader,
    survey: Survey,
    diagnoses: Diagnoses,
    settings: ClassifierSettings,
    progress: Progress,
) -> _Measured:
    pairs, fields, statistics, thickness_mm, healthy = [], [], [], [], []
    unmatched_lines, still = [], 0
    for index, deformation in enumerate(reader.deformations(survey, progress)):
        if deformation is None:
            unmatched_lines.append(str(reader.entries[index].row.line))
            continue
        pairs.append(index)
        still += deformation.is_still
        if settings.method == "published":
            fields.append(deformation.displacements(settings.lattice))
        else:
            statistics.append(deformation.statistics())
        grid = deformation.anatomy.grid
        thickness_mm.append(grid.spacing_mm[np.array(grid.shape) > 1].max())
        if not diagnoses.diseased[index]:
            healthy.append(local_volume_change(deformation))
    matched, unmatched = np.array(pairs, int), len(unmatched_lines)
    check_size(diagnoses[matched], f"the scans of {unmatched} pairs did not match, which leaves")
    # Whether a border exists is a matter of anatomy, so only those of all patients may count.
    names = sorted(set.intersection(*map(set, statistics))) if statistics else []
    rows = [np.array([each[name] for name in names]) for each in statistics]
    notes = [f"Left out, as their scans did not match: line {', '.join(unmatched_lines)}."]
    notes = notes * bool(unmatched) + [f"In {still} pairs {STILL}."] * bool(still)
    return _Measured(
        matched, np.array(fields or rows), names, np.array(thickness_mm), Norm.of(healthy), notes
    )


def _card(
    procedure: Procedure, settings: ClassifierSettings, validation: "Validation", pairs: int
) -> Card:
    regions = f": {', '.join(procedure.regions)}" if procedure.regions else ""
    return Card(
        task=TASK,
        network="logistic regression on regional strain statistics"
        if settings.method == "regional"
        else f"the published network, on displacements at {settings.lattice}³ points",
        data=f"{validation.healthy} healthy and {validation.diseased} diseased patients, "
        f"{pairs} pairs",
        grid=f"regions {SOURCES[procedure.source]}{regions}",
        training=f"on all patients, after {settings.repeats} × {settings.folds} folds by patient",
        validation=" ".join(validation.lines()),
        notes=settings.notes,
    )


def _write_held_out(
    path: Path, entries: Sequence[Entry], target: str, probabilities: dict[int, float]
) -> None:
    rows = [
        [
            entry.row.line,
            entry.case.name,
            entry.row.cells[column_name(target)],
            round(probabilities[index], 4) if index in probabilities else "",
        ]
        for index, entry in enumerate(entries)
    ]
    write_table(path, ["line", "case", "diagnosis", "held_out_probability"], rows)
