"""What is measured of a deformation. Regions only say where: no size or shape is a feature."""

from dataclasses import dataclass

import numpy as np

from ..geometry.grid import affine_matrix, apply_matrix
from ..geometry.transform import Transform
from .anatomy import Anatomy, Border
from .frame import Frame, best_rotation

LEAST_STRETCH = 0.02  # keeps the logarithm of a collapsed point finite
LEAST_MOTION_VOXELS = 0.3  # root mean square
STILL = f"the regions deform by under {LEAST_MOTION_VOXELS} voxel, which counts as not at all"
BLOCKS_PER_AXIS = 3


@dataclass(frozen=True, eq=False)
class Deformation:
    """A patient's transform, less the rigid motion that tells only how the patient lay.

    `strains` has, for the points of each region, the logarithms of the three principal stretches
    in rising order. Their sum is the logarithm of the Jacobian determinant.
    """

    anatomy: Anatomy
    frame: Frame
    transform: Transform
    strains: dict[str, np.ndarray]

    @classmethod
    def of(cls, transform: Transform, anatomy: Anatomy, reference: np.ndarray) -> "Deformation":
        """`reference` is the layout of the regions that defines the frame's directions."""
        fixed_mm = np.vstack(anatomy.points_mm)
        moving_mm = transform.map_points(fixed_mm)
        undo = _rigid_fit(moving_mm, fixed_mm)
        voxels = (apply_matrix(undo, moving_mm) - fixed_mm) @ anatomy.grid.world_to_voxel[:3, :3].T
        # What noise makes a registration find follows the anatomy, and would give that away.
        # A whole voxel is real motion, even if only a small organ in a large scan has it.
        squared = np.sum(voxels**2, axis=1)
        is_noise = squared.mean() < LEAST_MOTION_VOXELS**2 and np.percentile(squared, 99.9) < 1
        transform = Transform() if is_noise else transform.then(Transform.from_matrix(undo))
        strains = {}
        for name, region in anatomy.regions.items():
            gradients = _gradients(transform, region.points_mm, anatomy)
            squares = np.linalg.eigvalsh(gradients @ gradients.swapaxes(1, 2))
            strains[name] = np.log(np.maximum(squares, LEAST_STRETCH**2)) / 2
        return cls(anatomy, Frame.around(anatomy.points_mm, reference), transform, strains)

    @property
    def is_still(self) -> bool:
        return not self.transform.steps

    def statistics(self) -> dict[str, float]:
        """Medians and interquartile ranges, by name. All are 0 without a deformation."""
        samples = {}
        for name, strains in (self.strains if self.anatomy.labelled else self._blocks()).items():
            samples[f"{name}: volume change"] = strains.sum(axis=1)
            samples[f"{name}: shortening"] = strains[:, 0]
            samples[f"{name}: lengthening"] = strains[:, 2]
        for name, border in self.anatomy.borders.items():
            samples |= {f"{name}: {kind}": each for kind, each in self._across(border).items()}
        statistics: dict[str, float] = {}
        for name, values in samples.items():
            low, median, high = np.percentile(values, [25, 50, 75]).tolist()
            statistics |= {f"{name}, median": median, f"{name}, spread": high - low}
        return statistics

    def displacements(self, size: int) -> np.ndarray:
        """On the frame's lattice, along its axes, in half-widths of its box: (3, size, ...)."""
        points_mm = self.frame.lattice(size).points_mm()
        vectors = (self.transform.map_points(points_mm) - points_mm) @ self.frame.axes
        return np.moveaxis(vectors / self.frame.reach_mm.max(), -1, 0).astype(np.float32, order="C")

    def _across(self, border: Border) -> dict[str, np.ndarray]:
        """Scans show motion best where they have edges.

        How far a border moves is left out: that is its strain times the region's radius.
        """
        gradients = _gradients(self.transform, border.points_mm, self.anatomy)
        cofactors = np.cross(gradients[:, [1, 2, 0]], gradients[:, [2, 0, 1]])
        area = np.linalg.norm(np.einsum("pa,pac->pc", border.normals, cofactors), axis=1)
        log_area, log_volume = np.log(np.maximum([area, np.linalg.det(gradients)], LEAST_STRETCH))
        return {"area change": log_area, "thickening": log_volume - log_area}

    def _blocks(self) -> dict[str, np.ndarray]:
        """The strains of the only region, cut into equal parts along each axis of the frame."""
        (points_mm,), (strains,) = self.anatomy.points_mm, self.strains.values()
        places, blocks = points_mm @ self.frame.axes, {"block ": np.arange(len(points_mm))}
        normal = np.ptp(places, axis=0).argmin() if self.anatomy.grid.is_flat else None
        for axis in (axis for axis in range(3) if axis != normal):
            blocks = {
                f"{name}{'xyz'[axis]}{number}": part
                for name, block in blocks.items()
                for number, part in enumerate(
                    np.array_split(
                        block[places[block, axis].argsort(kind="stable")], BLOCKS_PER_AXIS
                    ),
                    1,
                )
            }
        return {name: strains[block] for name, block in blocks.items()}


def _gradients(transform: Transform, points_mm: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Row `a` of each point's matrix is what becomes of a step along world axis `a`."""
    step_mm = anatomy.grid.finest_spacing_mm
    steps = step_mm * np.eye(3)
    ahead, behind = transform.map_points([points_mm[:, None] + steps, points_mm[:, None] - steps])
    return (ahead - behind) / (2 * step_mm)


def _rigid_fit(source_mm: np.ndarray, target_mm: np.ndarray) -> np.ndarray:
    source_center, target_center = source_mm.mean(axis=0), target_mm.mean(axis=0)
    rotation = best_rotation((target_mm - target_center).T @ (source_mm - source_center))
    return affine_matrix(rotation, target_center - rotation @ source_center)
