"""`deepregister train atlas`."""

from argparse import Namespace
from functools import partial

from ..atlas.settings import AtlasSettings
from ..atlas.training import train_atlas
from .options import given_settings
from .train import train


def run(options: Namespace) -> int:
    settings = AtlasSettings(**given_settings(options, AtlasSettings))
    arguments = options.data, options.output, settings
    return train(partial(train_atlas, *arguments, start_from=options.start_from), options)
