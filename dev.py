#!/usr/bin/env python3
"""Sets up the environments where needed, then runs the demo, the tests or the linters in them."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
NEWEST = (ROOT / ".python-version").read_text().strip()  # for which all libraries have wheels
SLICERS = "3.12"  # the Python inside Slicer

ENGINE = ".venv", NEWEST, "[dev]"
ENGINE_TESTS = *ENGINE, "pytest --ignore=Testing/extension"
SLICER_TESTS = ".venv-slicer", SLICERS, "[slicer-host]", "pytest --ignore=Testing/engine"
COMMANDS = {
    "demo": [(".venv", NEWEST, "", "deepregister demo --overwrite")],
    "test": [ENGINE_TESTS, SLICER_TESTS],
    "test-engine": [ENGINE_TESTS],
    "test-slicer": [SLICER_TESTS],
    "lint": [(*ENGINE, tool) for tool in ("ruff check .", "ruff format --check .", "mypy")],
}


def run(*command: str | Path, **variables: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode:
        sys.exit(status)


def environment(folder: Path, version: str, extras: str) -> Path:
    """Its Python. Installs nothing if the same was installed from the same pyproject.toml."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        base = ("py", f"-{version}") if os.name == "nt" else (f"python{version}",)
        try:
            run(*base, "-m", "venv", folder, PYENV_VERSION=version)
        except FileNotFoundError:
            sys.exit(f"{folder.name} needs Python {version}, but {base[0]} is not on the PATH")
    stamp, wanted = folder / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        run(python, "-m", "pip", "install", "--editable", f".{extras}")
        stamp.write_bytes(wanted)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to the demo or pytest")
    arguments = parser.parse_args()
    for folder, version, extras, module in COMMANDS[arguments.command]:
        run(environment(ROOT / folder, version, extras), "-m", *module.split(), *arguments.options)


if __name__ == "__main__":
    main()
