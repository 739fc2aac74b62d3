"""The worker's tasks for registration networks."""

from typing import Any

from deepregister.networks.model import load_model
from deepregister.training.api import train_registration

from .channel import Channel


def train(channel: Channel, **arguments: Any) -> dict[str, Any]:
    summary = train_registration(
        **arguments, on_update=channel.update, should_stop=channel.shouldStop
    )
    return dict(summary)


def card(channel: Channel, model: str) -> str:
    return load_model(model).card.describe()
