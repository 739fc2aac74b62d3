"""Scores any tool's transform, with SimpleITK and numpy alone."""

import numpy as np
import SimpleITK as sitk


def landmark_errors_mm(case, transform):
    """One row of x, y and z for each landmark."""
    fixed, moving = (
        np.loadtxt(path, delimiter=",", skiprows=1)
        for path in (case.fixed_truth, case.moving_truth)
    )
    return [transform.TransformPoint(point) for point in fixed.tolist()] - moving


def score(case, transform):
    """The mean landmark error in millimetres, or the mean Dice over the labels in both images."""
    if case.has_landmarks:
        return float(np.linalg.norm(landmark_errors_mm(case, transform), axis=1).mean())
    fixed, moving = (
        sitk.ReadImage(path, sitk.sitkUInt16) for path in (case.fixed_truth, case.moving_truth)
    )
    warped = sitk.Resample(moving, fixed, transform, sitk.sitkNearestNeighbor)
    f, m, w = (sitk.GetArrayFromImage(image).ravel() for image in (fixed, moving, warped))
    in_f, in_m, in_w, shared = (np.bincount(x, minlength=2**16)[1:] for x in (f, m, w, f[f == w]))
    both = (in_f > 0) & (in_m > 0)
    return float(np.mean(2 * shared[both] / (in_f + in_w)[both]))


def folded_voxels(case, transform):
    """The fixed image's voxels whose Jacobian determinant is not positive."""
    image = sitk.ReadImage(case.fixed)
    place = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    field = sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat32, *place)
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    voxels = sitk.GetArrayViewFromImage(field) @ np.linalg.inv(axes).T.astype(np.float32)
    (a, b, c), (d, e, f), (g, h, i) = (np.gradient(voxels[..., k])[::-1] for k in range(3))
    a, e, i = a + 1, e + 1, i + 1
    return int((a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g) <= 0).sum())
