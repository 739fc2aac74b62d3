"""Sets a training run up, from the user's scans to the files that it writes."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from ..errors import InputError
from ..files.atomic import check_output
from ..files.paths import PathLike
from ..networks.architectures import Network
from ..networks.archive import model_file
from ..networks.card import Card
from ..networks.model import Model
from ..preparation import choose_device
from ..training.loop import report_path, stopped_early
from ..training.memory import Memory
from ..training.planning import RECIPES
from ..training.report import write_report
from ..training.scans import Stopped
from ..training.team import Team
from ..training.updates import Ending, OnUpdate, ShouldStop, Summary, reading
from .cases import Case, CaseReader
from .data import Data, files_of, labelled_first
from .learner import Learner
from .lessons import Lessons
from .model import AtlasModel
from .planning import Planner
from .segmenter import Segmenter
from .settings import AtlasSettings
from .stages import plan_stages
from .structures import Structures
from .trainer import AtlasTrainer, History
from .views import Viewer

FIXED_BY_MODEL = ("mirror", "recipe", "spacing_mm", "width")
SEGMENTATION_MUON_GAIN = 10.0
CAPTION = (
    "The segmentation's loss in grey, and one minus its Dice on the labelled scans in blue. "
    "No scan is held out; the model has the last weights."
)


def train_atlas(
    data: Data,
    output: PathLike,
    settings: AtlasSettings | None = None,
    *,
    start_from: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_update: OnUpdate | None = None,
    should_stop: ShouldStop | None = None,
) -> Summary:
    """Train both networks on scans of which some have labels, and write them to `output`.

    `data` is a folder, a table of pairs, or a list of (scan, labels or None). `start_from` names
    a model to train on from, with any data; `resume` does so from `output` itself.
    """
    settings, output = settings or AtlasSettings(), Path(output).expanduser()
    on_update, should_stop = on_update or (lambda update: None), should_stop or (lambda: False)
    if resume and start_from:
        raise InputError("resume goes on from the output itself; leave it or start_from out")
    if resume and not output.exists():
        raise InputError(f"there is nothing to resume: {output} does not exist")
    examples, device = labelled_first(data), choose_device(settings.device)
    if len(examples) < 2:
        raise InputError("training needs two scans at least; add unlabelled ones, or fuse labels")
    earlier, inputs = None, files_of(examples)
    if source := output if resume else start_from:
        earlier = AtlasModel.read(source, device)
        settings = _inherited(settings, earlier)
        inputs += [] if resume else [model_file(source)]
    for path in (output, report_path(output)):
        check_output(path, overwrite=overwrite or resume, inputs=inputs)

    def announce(message: str, fraction: float) -> None:
        if should_stop():
            raise Stopped
        on_update(reading(fraction, message))

    structures = Structures(list(earlier.segmenter.structures.segments) if earlier else [])
    reader = CaseReader(examples, structures, announce)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            model, cases = (
                _continued(reader, earlier) if earlier else new_model(reader, settings, device)
            )
    except Stopped:
        return stopped_early()
    lessons = lessons_for(model, cases, settings)
    first_guess = None
    if settings.chosen_method == "self_training":
        knows_all = earlier and earlier.segmenter.structures.classes == structures.classes
        first_guess = lessons.guess_by_network if knows_all else lessons.guess_by_registration
    stages = plan_stages(settings, len(lessons.labelled), len(cases), trained=bool(earlier))
    files = _Files(model, lessons, output, earlier.registration.card if earlier else None)
    return AtlasTrainer(lessons, stages, first_guess, files.write, on_update, should_stop).run()


def _inherited(settings: AtlasSettings, earlier: AtlasModel) -> AtlasSettings:
    """A default is no wish to change what the model has fixed."""
    stored, defaults = earlier.registration.settings, AtlasSettings()
    for name in FIXED_BY_MODEL:
        if (value := getattr(settings, name)) not in (getattr(defaults, name), stored[name]):
            raise InputError(f"the model's {name} is {stored[name]}, and cannot become {value}")
    kept = {name: stored[name] for name in FIXED_BY_MODEL}
    method = stored["method"] if settings.method == "auto" else settings.method
    return replace(settings, **kept, method=method, notes=settings.notes or stored["notes"])


def new_model(
    reader: CaseReader, settings: AtlasSettings, device: torch.device
) -> tuple[AtlasModel, list[Case]]:
    survey, structures = reader.survey(settings.mirror), reader.structures
    typical = Planner.typical_of(survey.grids, survey.poses, survey.template.volume.grid)
    planner = Planner(settings, device, Memory.at_hand(device, Team()), typical)
    layout = planner.layout(
        survey.template, survey.labelled_share, len(reader.examples), structures.classes
    )
    architecture, preprocessing = planner.registration()
    cases = reader.cases(layout, preprocessing)
    name = "compact" if settings.recipe == "ours" else "published"
    segmenter = Segmenter.untrained(name, settings.width, layout, structures, device)
    blank = Card("", "", "", "", "", "")
    registration = Model(architecture, architecture.build(device), preprocessing, blank, {})
    return AtlasModel(segmenter, registration), cases


def _continued(reader: CaseReader, earlier: AtlasModel) -> tuple[AtlasModel, list[Case]]:
    cases = reader.cases(earlier.segmenter.layout, earlier.registration.preprocessing)
    return earlier.with_structures(reader.structures), cases


def lessons_for(model: AtlasModel, cases: list[Case], settings: AtlasSettings) -> Lessons:
    segmenter, ours = model.segmenter, settings.recipe == "ours"
    preprocessing, classes = model.registration.preprocessing, segmenter.structures.classes
    segmentation = Learner(segmenter.network, SEGMENTATION_MUON_GAIN * ours)
    return Lessons(
        settings,
        Viewer(cases, segmenter.layout, preprocessing, classes, ours, segmenter.device),
        replace(segmenter, network=segmentation.averaged),
        segmentation,
        Learner(model.registration.network, RECIPES["pyramid"].muon_gain * ours),
        np.random.default_rng(settings.seed),
    )


@dataclass(frozen=True)
class _Files:
    model: AtlasModel
    lessons: Lessons
    output: Path
    earlier: Card | None

    def write(self, history: History, ending: Ending | None) -> str:
        card, settings = self._card(history), self.lessons.settings
        network = cast(Network, self.lessons.registration.averaged)
        registration = replace(
            self.model.registration, network=network, card=card, settings=asdict(settings)
        )
        AtlasModel(self.lessons.segmenter, registration).write(self.output)
        curves = {"training": history.training, "validation": history.misfits}
        message = history.message(ending)
        write_report(report_path(self.output), card, asdict(settings), curves, message, CAPTION)
        return str(self.output)

    def _card(self, history: History) -> Card:
        lessons, segmenter = self.lessons, self.model.segmenter
        settings, layout = lessons.settings, segmenter.layout
        registration, dice = self.model.registration.architecture, 1 - history.misfits[-1][1]
        names = [segment.name for segment in segmenter.structures.segments]
        listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
        axes = (2, 1) if layout.is_flat else (2, 1, 0)
        spacing = " x ".join(f"{layout.spacing_mm[axis]:.3g}" for axis in axes)
        data = f"{len(lessons.viewer.cases)} scans, {len(lessons.labelled)} of them with labels"
        training = (
            f"{settings.chosen_method.replace('_', '-')}: "
            f"{lessons.segmentation.step:,} segmentation and "
            f"{lessons.registration.step:,} registration steps in {history.seconds / 60:.1f} "
            f"minutes on {segmenter.device.type.upper()}"
        )
        return Card(
            task="segmentation and registration",
            network=f"{segmenter.name} U-Net for {listed}; {registration.name}",
            data=f"{self.earlier.data}; then {data}" if self.earlier else data,
            grid=f"voxels of {spacing} mm"
            + ", left and right mirrored to one side" * settings.mirror,
            training=f"{self.earlier.training}; then {training}" if self.earlier else training,
            validation=f"none held out; Dice {dice:.3f} on the labelled scans",
            notes=settings.notes,
        )
