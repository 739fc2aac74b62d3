"""Each method as a list of stages, and each stage as a cycle of lessons."""

from dataclasses import dataclass
from enum import Enum, auto

from .settings import AtlasSettings

ALTERNATION = 20  # the paper's registration steps for each segmentation step
PATCH_LESSONS = 6  # ours, for each registration step, where most labels have to be guessed
WARM_RATE = 0.4  # of a network that has been trained before


class Lesson(Enum):
    PATCHES = auto()  # segmentation, from the labels that are given or guessed
    PAIRS = auto()  # registration, likewise
    SEGMENT_BY_REGISTRATION = auto()
    REGISTER_BY_SEGMENTATION = auto()

    @property
    def trains_segmentation(self) -> bool:
        return self in (Lesson.PATCHES, Lesson.SEGMENT_BY_REGISTRATION)


@dataclass(frozen=True)
class Stage:
    """The rates are Adam's at the start; they fall to zero by the stage's end."""

    name: str
    lessons: tuple[Lesson, ...]
    registration_rate: float
    segmentation_rate: float
    keeps_partners: bool = False  # each network learns from the other as it was when this began


def plan_stages(settings: AtlasSettings, labelled: int, scans: int, trained: bool) -> list[Stage]:
    """They share the time equally. A `trained` model goes straight to the last."""
    method, published = settings.chosen_method, settings.recipe == "published"
    first = (1e-3, 1e-3) if published else (2e-3, 3e-3)
    later = (5e-4, 1e-4) if published else (WARM_RATE * first[0], WARM_RATE * first[1])
    if method == "self_training":
        lessons = (Lesson.PATCHES,) * (PATCH_LESSONS if 2 * labelled < scans else 1) + (
            Lesson.PAIRS,
        )
        return [Stage("training", lessons, *(later if trained else first))]
    rates = later if trained else first
    registration = Stage("registration alone", (Lesson.PAIRS,), *rates)
    segmentation = Stage("segmentation alone", (Lesson.PATCHES,), *rates)
    if method == "separate":
        return [registration, segmentation]
    by_registration, by_segmentation = (
        Lesson.SEGMENT_BY_REGISTRATION,
        Lesson.REGISTER_BY_SEGMENTATION,
    )
    if labelled == 1:  # the one-shot ladder
        segmentation = Stage("segmentation by registration", (by_registration,), *rates)
    opening = [] if trained else [registration, segmentation]
    if method == "deepatlas":
        lessons = (by_segmentation,) * ALTERNATION + (by_registration,)
        return [*opening, Stage("alternating", lessons, *later)]
    if labelled == 1:
        return opening or [segmentation]
    return [
        *opening,
        Stage("each by the other, frozen", (by_segmentation, by_registration), *later, True),
    ]
