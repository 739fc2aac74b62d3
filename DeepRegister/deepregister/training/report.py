"""The training report: one page with the model's card, its losses and its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..files.atomic import write_text
from ..networks.card import Card
from ..templates import template

WIDTH, HEIGHT = 900, 280  # of the plot's area
CAPTION = (
    "Training in grey, and validation on held-out pairs in blue. "
    "The model has the weights of the lowest validation loss."
)

Curve = Sequence[tuple[int, float]]


def write_report(
    path: Path,
    card: Card,
    settings: dict[str, Any],
    curves: Mapping[str, Curve],
    message: str,
    caption: str = CAPTION,
) -> None:
    steps, losses = zip(*(point for curve in curves.values() for point in curve), strict=True)
    last_step, low, high = max(*steps, 1), min(losses), max(losses)
    span = high - low or 1.0
    lines = {
        name: " ".join(
            f"{WIDTH * step / last_step:.1f},{HEIGHT * (high - loss) / span:.1f}"
            for step, loss in curve
        )
        for name, curve in curves.items()
    }
    shares = [index / 4 for index in range(5)]
    page = template("training/report.html").render(
        caption=caption,
        message=message,
        card=asdict(card),
        settings=settings,
        lines=lines,
        width=WIDTH,
        height=HEIGHT,
        step_ticks=[(WIDTH * share, f"{last_step * share:,.0f}") for share in shares],
        loss_ticks=[(HEIGHT * share, f"{high - span * share:.3g}") for share in shares],
    )
    write_text(path, page)
