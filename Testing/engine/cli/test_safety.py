"""What every command owes: nothing lost, nothing leaked, and the same output each time.

The scans are DICOM with a patient's fields, and every name is markup or a formula.
"""

import contextlib
import csv
import gzip
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from deepregister.batch import api as batch
from deepregister.cli import main
from deepregister.files.images import write_image
from deepregister.files.labels import LabelMap, Segment, write_labels
from deepregister.files.landmarks import Landmarks, write_landmarks
from deepregister.files.presets import write_preset
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.networks.archive import read_archive
from deepregister.report import planes
from deepregister.settings import RegistrationSettings
from engine.batch.conftest import in_this_process
from engine.files.test_dicom import write_file
from engine.helpers import all_contents

resource = pytest.importorskip("resource")

PATIENT = {
    "PatientName": "Quixote^Alonso",
    "PatientID": "MRN-4471902",
    "PatientBirthDate": "19470929",
    "InstitutionName": "La Mancha Infirmary",
}
NAME = "=<marquee>"
GRID = Grid.axis_aligned((16, 16, 16), 4)
PAIR = "data/images/s0 data/images/s1"
TRUTH = (
    "--fixed-labels data/labels/s0.seg.nrrd --moving-labels data/labels/s1.seg.nrrd "
    "--fixed-landmarks points.csv --moving-landmarks points.csv"
)
QUICK = "--preset quick.json"
COMMANDS = {  # in an order in which each finds what it needs
    "register": f"register {PAIR} {TRUTH} {QUICK} --consistency --also-move points.csv "
    f"--case-name {NAME} --reviewer {NAME} -o {{}}",
    "evaluate": f"evaluate register/transform.h5 {PAIR} {TRUTH} -o {{}}",
    "image": "apply register/transform.h5 data/images/s1 --reference data/images/s0 -o {}/a.nrrd",
    "points": "apply register/transform.h5 points.csv -o {}/a.csv",
    "field": "export register/transform.h5 --inverse --reference data/images/s1 -o {}/a.nii.gz",
    "sequence": f"sequence {PAIR} --labels data/labels/s0.seg.nrrd {QUICK} -o {{}}",
    "batch": f"batch one.csv {QUICK} -o {{}}",
    "network": f"train registration data --steps 1 --width 0.125 --notes {NAME} "
    "-o {}/m.safetensors",
    "atlas": "train atlas data --steps 1 --width 0.125 --method separate -o {}/m.safetensors",
    "segment": "segment data --model atlas/m.safetensors -o {}",
    "classifier": f"train classifier pairs.csv {QUICK} --target diseased --folds 2 "
    "--repeats 1 -o {}/m.safetensors",
    "classify": "classify one.csv --model classifier/m.safetensors --maps {0} -o {0}/p.csv",
}
RESUMING = ("batch", "segment")  # a second run keeps what is there, and is not refused


def ball(number):
    x, y, z = np.moveaxis(GRID.points_mm() - 30, -1, 0)
    radius = np.sqrt((x - number / 9) ** 2 + (1.2 * y) ** 2 + (1.4 * z) ** 2) / (20 + number / 9)
    return (600 + 200 * np.sin(x / 5) * np.cos(y / 6) + 8 * z) / (1 + radius**12)


def write_cohort():
    Path("data/images").mkdir(parents=True)
    for number in range(4):
        for index, pixels in enumerate(ball(5 * number)):
            write_file(
                Path(f"data/images/s{number}/{index}.dcm"),
                pixels,
                Rows=16,
                Columns=16,
                ImagePositionPatient=[0, 0, 4 * index],
                ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
                PixelSpacing=[4, 4],
                **PATIENT,
            )
        inside = Image((ball(5 * number) > 300).astype(np.uint8), GRID)
        write_labels(LabelMap((inside,), (Segment(1, 0, NAME),)), f"data/labels/s{number}.seg.nrrd")
    write_landmarks(Landmarks(np.array([[30.0, 30, 30]]), (NAME,)), "points.csv")
    write_preset(RegistrationSettings(start="headers"), "quick.json")
    rows = ["id,fixed,moving,diseased", f"{NAME},{PAIR.replace(' ', ',')},0"]
    Path("one.csv").write_text("\n".join(rows))
    for number in range(1, 20):
        for side, shift in (("a", 0), ("b", 9 * (number % 2) + 0.5)):
            write_image(Image(ball(number + shift), GRID), f"{number}{side}.nrrd")
        rows.append(f"{NAME}{number},{number}a.nrrd,{number}b.nrrd,{number % 2}")
    Path("pairs.csv").write_text("\n".join(rows))


def run(kind, *more):
    return main([*COMMANDS[kind].format(kind).split(), *more])


def contents(folder):
    """Without caches, which a second run reads and does not write."""
    return {path: data for path, data in all_contents(folder).items() if ".cache" not in str(path)}


@contextlib.contextmanager
def disk_with_room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("safety")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(planes, "LONGEST_SIDE_PIXELS", 48)
        patch.setattr(batch, "on_this_machine", in_this_process([]))
        write_cohort()
        yield


@pytest.fixture(params=COMMANDS)
def kind(request, workplace, capsys):
    """A kind of output, which lies in the folder of that name."""
    for name in COMMANDS:
        needed = name == request.param or f" {name}/" in COMMANDS[request.param]
        if needed and not Path(name).exists():
            assert run(name) == 0
    return request.param


def test_no_patient_field_leaks_and_names_stay_text(kind, capsys):
    logs = "".join(capsys.readouterr()).encode()
    for path, content in all_contents(kind).items():
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        assert not any(value.encode() in content + logs for value in PATIENT.values())
        if path.suffix == ".html":
            assert b"<marquee" not in content
        if path.suffix == ".csv":
            rows = csv.reader(content.decode().splitlines())
            assert not any(cell.startswith("=") for row in rows for cell in row)


def test_earlier_output_stays_without_overwrite(kind):
    before = contents(kind)
    assert run(kind) == (0 if kind in RESUMING else 2)
    assert contents(kind) == before


def test_a_full_disk_leaves_what_was_there(kind, capsys):
    before = contents(kind)
    largest = max(before, key=lambda path: len(before[path]))
    with disk_with_room_for(len(before[largest]) * 3 // 4):
        assert run(kind, "--overwrite") in (1, 3)
    after = contents(kind)
    assert after[largest] == before[largest]
    assert after.keys() == before.keys()


def test_a_second_run_swaps_in_whole_files_with_the_same_values(kind, tmp_path, monkeypatch):
    """A kill at any moment finds each file old or new; only `result.json` is briefly gone."""
    before, remove, removed = contents(kind), os.unlink, []
    links = shutil.copytree(kind, tmp_path / "links", copy_function=os.link)
    monkeypatch.setattr(
        os, "unlink", lambda path, **more: (remove(path, **more), removed.append(path))
    )
    assert run(kind, "--overwrite") == 0
    assert {Path(kind, path) for path in before if path.suffix != ".json"}.isdisjoint(
        Path(os.path.relpath(path)) for path in removed
    )
    for path, content in before.items():
        old, new = links / path, Path(kind, path)
        assert old.read_bytes() == content and not old.samefile(new)
        if path.suffix == ".safetensors":
            first, second = (read_archive(file, "model").arrays for file in (old, new))
            assert all(np.array_equal(first[name], second[name]) for name in first)
        elif path.suffix in (".gz", ".nrrd"):
            assert new.read_bytes() == content


def test_a_process_that_is_killed_while_it_writes(workplace):
    """The system ends it, without any tidying, at the first byte beyond the limit."""
    assert Path("register").exists() or run("register") == 0
    before = contents("register")
    program = (
        "import resource, signal, sys; from deepregister.cli import main;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); main(sys.argv[1:])"
    )
    arguments = f"register {PAIR} {QUICK} --until fcm -o register --overwrite".split()
    assert subprocess.call([sys.executable, "-B", "-c", program, *arguments]) == -signal.SIGXFSZ
    (partial,) = Path("register").glob(".partial-*")
    shutil.rmtree(partial)
    assert contents("register") == before
