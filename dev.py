#!/usr/bin/env python3
"""Sets up .venv where needed, then runs the demo, the tests or the linters in it."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TORCH = "torch==2.13.0"
COMMANDS = {
    "demo": [["deepregister", "demo", "--overwrite"]],
    "test": [["pytest"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]],
}


def run(*arguments: str) -> None:
    if status := subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode:
        sys.exit(status)


def install(extras: str) -> None:
    """Does nothing if the same was installed from the same pyproject.toml."""
    stamp, wanted = VENV / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    run("pip", "install", TORCH, "--editable", f".{extras}")
    stamp.write_bytes(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to the demo or pytest")
    arguments = parser.parse_args()
    install("" if arguments.command == "demo" else "[dev]")
    for command in COMMANDS[arguments.command]:
        run(*command, *arguments.options)


if __name__ == "__main__":
    main()
