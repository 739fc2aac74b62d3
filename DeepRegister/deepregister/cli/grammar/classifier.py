from .common import Commands


def add_commands(commands: Commands, tasks: Commands) -> None:
    pass
