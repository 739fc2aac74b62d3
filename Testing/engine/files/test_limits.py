"""Files beyond the stated limits are refused before they are unpacked or parsed."""

import struct
import subprocess
import sys

import numpy as np
import pydicom
import pytest
import tifffile

from deepregister.files.images import write_image
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from engine.files.test_dicom import write_series

UNDER_A_MEMORY_CAP = """
import resource, sys
from deepregister.errors import InputError
from deepregister.files import labels, landmarks
import pydicom, psutil, tifffile
cap = psutil.Process().memory_info().vms + 200_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        (landmarks.read_landmarks if name.startswith("points") else labels.read_labels)(name)
    except InputError as error:
        print(error)
"""
NRRD = "NRRD0004\ntype: uchar\ndimension: 3\nencoding: raw\nsizes: {}\n{}\nx"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_each_limit_is_named_under_a_memory_cap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(Image(np.ones((2, 2, 2), np.uint8), Grid.axis_aligned((2, 2, 2))), "a.nii")
    nifti = bytearray((tmp_path / "a.nii").read_bytes())
    struct.pack_into("<3h", nifti, 42, 2000, 2000, 2000)
    segments = "".join(f"Segment{number}_Name:=a\n" for number in range(10_001))
    contents = {
        "a.nii": nifti,
        "a.nrrd": NRRD.format("2000 2000 2000", "").encode(),
        "a.mha": b"NDims = 3\nDimSize = 2000 2000 2000\nElementType = MET_UCHAR\n"
        b"ElementDataFile = LOCAL\n",
        "a.seg.nrrd": NRRD.format("1 1 1", segments).encode(),
        "points.csv": b"x,y,z\n" + b"1,2,3\n" * 1_000_001,
        "points.mrk.json": b"",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    with (tmp_path / "points.mrk.json").open("wb") as file:
        file.truncate(300_000_000)  # takes no room on the disk
    tifffile.imwrite("a.tif", shape=(50_000, 50_000), dtype="uint8")  # nor does this
    write_series(tmp_path / "dicom", [0])
    header = pydicom.dcmread("dicom/1-0")
    header.Rows = header.Columns = 50_000
    header.save_as("dicom/1-0")

    names = [*contents, "a.tif", "dicom"]
    command = [sys.executable, "-c", UNDER_A_MEMORY_CAP, *names]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert len(lines) == len(names)
    assert all(
        name in line and "the limit" in line for name, line in zip(names, lines, strict=True)
    )
