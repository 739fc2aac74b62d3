"""What segmenting costs, and what label fusion gives, on Linux or macOS.

    python Testing/benchmarks/segmentation_cost.py crop [MODEL]   warm time for a hippocampus crop
    python Testing/benchmarks/segmentation_cost.py fusion N       N crops label the last 40
    python Testing/benchmarks/segmentation_cost.py train MODEL    a few steps on two brains, at 1 mm
    python Testing/benchmarks/segmentation_cost.py brain MODEL    that model on a third brain
    python Testing/benchmarks/segmentation_cost.py brain-fusion N N brains label the last one

The N are the first by name. Each prints its process's peak memory. Times include reading the scan.
"""

import resource
import sys
import time

import numpy as np
import SimpleITK as sitk
from suites import DATA

from deepregister.atlas.api import fuse_labels, segment, train_atlas
from deepregister.atlas.settings import AtlasSettings


def examples(name):
    images, labels = (sorted((DATA / name / part).iterdir()) for part in ("images", "labels"))
    return list(zip(images, labels, strict=True))


def measure(function, cases):
    seconds, dice = [], []
    for scan, labels in cases:
        began = time.perf_counter()
        result = function(scan)
        seconds.append(time.perf_counter() - began)
        found, truth = (
            sitk.GetArrayFromImage(image).ravel().astype(np.uint16)
            for image in (result.to_sitk(), sitk.ReadImage(labels))
        )
        in_found, in_truth, shared = (
            np.bincount(each, minlength=2**16)[1:] for each in (found, truth, found[found == truth])
        )
        dice.append(np.mean(2 * shared[in_truth > 0] / (in_found + in_truth)[in_truth > 0]))
    print(
        f"{len(result.volumes_ml)} labels: Dice {np.mean(dice):.3f}, worst {min(dice):.3f}; "
        f"{np.mean(seconds):.3f} s a scan, slowest {max(seconds):.3f} s"
    )


def main():
    crops, brains = examples("hippocampus"), examples("brain-oasis")
    match sys.argv[1:]:
        case ["crop", *model]:
            segment(crops[0][0], *model)
            measure(lambda scan: segment(scan, *model), crops[-40:])
        case ["fusion", count]:
            fuse_labels(crops[1][0], crops[:1])
            measure(lambda scan: fuse_labels(scan, crops[: int(count)]), crops[-40:])
        case ["train", model]:
            settings = AtlasSettings(steps=20, spacing_mm=1)
            train_atlas([brains[0], (brains[1][0], None)], model, settings)
        case ["brain", model]:
            measure(lambda scan: segment(scan, model), brains[2:3])
        case ["brain-fusion", count]:
            measure(lambda scan: fuse_labels(scan, brains[: int(count)]), brains[-1:])
        case _:
            sys.exit(__doc__)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory {peak / 1e9 * (1 if sys.platform == 'darwin' else 1024):.2f} GB")


if __name__ == "__main__":
    main()
