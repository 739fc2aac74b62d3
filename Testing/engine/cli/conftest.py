import pytest

from deepregister.cli import main


@pytest.fixture
def shell(capfd, tmp_path, monkeypatch):
    """Runs a command line in an empty folder; gives its status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        return status, *capfd.readouterr()

    return run
