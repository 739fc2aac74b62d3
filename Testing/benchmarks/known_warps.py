"""Real scans deformed by known fields, with dense landmarks as their truth."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from suites import DATA, Case

LANDMARKS = 5000
FIELD_SPACING_MM = 4.0


def multimodal(folder, seed=0):
    """T1 against the aligned PD scan under a smooth random warp of up to 8 mm.

    The scans have no gold standard, so the error includes that of our rigid alignment of the
    unwarped pair, and whatever distortion differs between the two sequences.
    """
    import deepregister

    t1_path, pd_path = (DATA / "head-t1-pd" / f"chris_{name}.nii.gz" for name in ("t1", "PD"))
    t1, pd = sitk.ReadImage(t1_path), sitk.ReadImage(pd_path, sitk.sitkFloat32)
    to_pd = deepregister.register(t1_path, pd_path, until="rigid").transform.to_sitk()
    rng = np.random.default_rng(seed)
    warp = _field(pd, lambda points: _random_vectors(points, rng, sigma_mm=20, peak_mm=8))
    moving = sitk.Resample(pd, pd, warp, sitk.sitkLinear)
    head = [ndimage.binary_fill_holes(part > 30) for part in sitk.GetArrayViewFromImage(moving)]
    moving_points = _points_in(moving, ndimage.binary_erosion(head, iterations=2), rng)
    fixed_points = _mapped(to_pd.GetInverse(), _mapped(warp, moving_points))
    return _save(folder, f"multimodal{seed}", t1, moving, fixed_points, moving_points)


def large_motion(folder, seed=0, spacing_mm=None):
    """The full-resolution chest CT against itself with the diaphragm 30 mm lower, and new noise."""
    moving = sitk.ReadImage(DATA / "lung-popi" / "phase00_fullres.nii.gz")
    rng = np.random.default_rng(seed)
    lung_points = _points_in(moving, _lungs(moving), rng)
    low, high = np.percentile(lung_points, [1, 99], axis=0)
    diaphragm_z = low[2] + 0.15 * (high[2] - low[2])

    def breath(points):
        across = ((points - (low + high) / 2) / (0.75 * (high - low)))[..., :2]
        depth = np.clip((high[2] - points[..., 2]) / (high[2] - diaphragm_z), 0, 1)
        share = depth**1.5 * np.exp(-((across**2).sum(axis=-1) ** 2))
        irregular = _random_vectors(points, rng, sigma_mm=15, peak_mm=5)
        return share[..., None] * [0, 6, 30] + irregular

    warp = _field(moving, breath)
    grid = moving if spacing_mm is None else lattice(moving, spacing_mm)
    fixed = sitk.Resample(moving, grid, warp, sitk.sitkLinear, -1024, moving.GetPixelID(), True)
    fixed = sitk.AdditiveGaussianNoise(fixed, 20, 0, seed + 1)
    fixed_points = _points_in(fixed, _lungs(fixed), rng)
    if spacing_mm is not None:
        moving = sitk.Resample(moving, grid, defaultPixelValue=-1024)
    name = f"large_motion{seed}"
    return _save(folder, name, fixed, moving, fixed_points, _mapped(warp, fixed_points))


def trunk(folder, seed=0):
    """A CT of the chest and upper abdomen against itself, warped by up to 25 mm, with new noise."""
    moving = sitk.ReadImage(DATA / "awkward" / "segmentations" / "CTChest4.nrrd", sitk.sitkFloat32)
    rng = np.random.default_rng(seed)
    warp = _field(moving, lambda points: _random_vectors(points, rng, sigma_mm=30, peak_mm=25))
    fixed = sitk.Resample(moving, moving, warp, sitk.sitkLinear, -1024, sitk.sitkFloat32, True)
    fixed = sitk.AdditiveGaussianNoise(fixed, 20, 0, seed + 1)
    body = ndimage.binary_erosion(sitk.GetArrayViewFromImage(fixed) > -300, iterations=2)
    fixed_points = _points_in(fixed, body, rng)
    return _save(folder, f"trunk{seed}", fixed, moving, fixed_points, _mapped(warp, fixed_points))


def lattice(image, spacing_mm):
    extent_mm = np.multiply(image.GetSize(), image.GetSpacing())
    grid = sitk.Image([int(size) for size in extent_mm / spacing_mm + 1], sitk.sitkUInt8)
    grid.SetSpacing(np.broadcast_to(spacing_mm, 3).tolist())
    grid.SetOrigin(image.GetOrigin())
    grid.SetDirection(image.GetDirection())
    return grid


def _field(image, vectors_at):
    nodes = lattice(image, FIELD_SPACING_MM)
    shape = nodes.GetSize()[::-1]
    points = _to_world(nodes, np.moveaxis(np.indices(shape), 0, -1))
    field = sitk.GetImageFromArray(vectors_at(points), isVector=True)
    field.CopyInformation(nodes)
    return sitk.DisplacementFieldTransform(field)


def _random_vectors(points, rng, sigma_mm, peak_mm):
    noise = rng.normal(size=points.shape)
    vectors = ndimage.gaussian_filter(
        noise, sigma_mm / FIELD_SPACING_MM, mode="wrap", axes=(0, 1, 2)
    )
    return vectors * peak_mm / np.linalg.norm(vectors, axis=-1).max()


def _lungs(ct):
    """The largest pocket of air inside the body, with its vessels."""
    air = sitk.GetArrayViewFromImage(ct) < -500
    enclosed = np.array([ndimage.binary_fill_holes(~part) & part for part in air])
    pockets, _ = ndimage.label(enclosed)
    sizes = np.bincount(pockets[enclosed])
    lungs = (sizes > sizes.max() / 3)[pockets]
    return np.array([ndimage.binary_fill_holes(part) for part in lungs])


def _to_world(image, indices_zyx):
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return indices_zyx[..., ::-1] @ axes.T + image.GetOrigin()


def _points_in(image, mask, rng):
    return _to_world(image, rng.choice(np.argwhere(mask), LANDMARKS))


def _mapped(transform, points):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def _save(folder, name, fixed, moving, fixed_points, moving_points):
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # about NIfTI keys that MetaImage drops
    endings = ("fixed.mha", "moving.mha", "fixed.csv", "moving.csv")
    case = Case(name, *(folder / f"{name}_{ending}" for ending in endings))
    sitk.WriteImage(fixed, case.fixed)
    sitk.WriteImage(moving, case.moving)
    for path, points in ((case.fixed_truth, fixed_points), (case.moving_truth, moving_points)):
        np.savetxt(path, points, delimiter=",", header="x,y,z", comments="")
    return case
