"""The worker's tasks for the classifier."""

from dataclasses import asdict
from typing import Any

from deepregister.classifier import api
from deepregister.classifier.model import opened_model
from deepregister.geometry.image import Image

from ..messages import Chain, Scan
from .channel import Channel
from .convert import toLabelMap, toMask, toTransform


def train(channel: Channel, **arguments: Any) -> dict[str, Any]:
    return api.train_classifier(
        **arguments, on_update=channel.update, should_stop=channel.shouldStop
    )


def classify(
    channel: Channel,
    fixed: Scan,
    moving: Scan,
    fixedMask: list[Image] | None,
    movingMask: list[Image] | None,
    initial: Chain | None,
    model: str,
    device: str,
) -> tuple[dict[str, Any], Image | None]:
    prediction = api.classify_pair(
        fixed.image,
        moving.image,
        model,
        fixed_labels=toLabelMap(fixed.labels),
        fixed_mask=toMask(fixedMask),
        moving_mask=toMask(movingMask),
        initial=None if initial is None else toTransform(initial),
        device=device,
        progress=channel.progress,
    )
    regions = [] if prediction.probability is None else prediction.regions
    summary = {
        "probability": prediction.probability,
        "message": prediction.message,
        "regions": [asdict(region) for region in regions],
    }
    return summary, prediction.departure


def card(channel: Channel, model: str) -> str:
    with opened_model(model, "cpu") as opened:
        return opened.card.describe()
