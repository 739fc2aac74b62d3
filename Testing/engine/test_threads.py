import os
import subprocess
import sys

from deepregister.files.images import write_image
from deepregister.files.transforms import write_transform
from deepregister.geometry.grid import Grid
from deepregister.geometry.transform import Transform
from engine.textures import scans

PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import deepregister

def job(folder):
    result = deepregister.register("fixed.nrrd", "moving.nii.gz", initial="start.h5")
    result.save(folder)
    field = result.transform.steps[0].vectors_mm
    return field.tobytes(), Path(folder, "warped.nii.gz").read_bytes()

with ThreadPoolExecutor(3) as pool:
    together = set(pool.map(job, ["out/a", "out/b", "out/c"]))
print(together == {job("alone")})
"""


def test_threads_import_read_register_and_save_as_one_alone_would(tmp_path):
    grid = Grid.axis_aligned((24, 28, 32), 3.5, (-54, -47, -40))
    for image, name in zip(scans(grid, grid), ("fixed.nrrd", "moving.nii.gz"), strict=True):
        write_image(image, tmp_path / name)
    write_transform(Transform(), tmp_path / "start.h5")
    environment = os.environ | {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment
    )
    assert printed.strip() == b"True"
