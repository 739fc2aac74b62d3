"""A user's corrections, and what they change between the pipeline's stages."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from .errors import InputError
from .geometry.box import Box
from .geometry.grid import Grid
from .geometry.transform import Affine, DisplacementField, Transform
from .geometry.volume import Pair, Volume
from .outcome import GuideFit
from .refinement.constraints import NO_CONSTRAINTS, Constraints
from .refinement.export import exported
from .refinement.levels import plan_levels
from .rigid.fitting import nearest_affine, through_points
from .rigid.matching import matching_of
from .rigid.start import Start, given_start

FEWEST_BOX_VOXELS_ACROSS = 4
RIM_PER_CHANGE = 3.0  # a change that fades over this many times its length squeezes by half at most
LEAST_RIM_VOXELS = 2.0
FAR_RADII = 0.25  # of the object: a pose that is off by more is another pose


@dataclass(frozen=True, eq=False)
class Corrections:
    """`previous` is the result to go on from. The box and the constraints are on the fixed scan."""

    previous: Transform | None = None
    box: Box | None = None
    constraints: Constraints = NO_CONSTRAINTS

    def to_dict(self) -> dict[str, Any] | None:
        """For `result.json`; None where nothing was corrected."""
        pieces = self.constraints.rigid_pieces
        used = {
            "from_previous": self.previous is not None,
            "box": self.box and {key: value.tolist() for key, value in asdict(self.box).items()},
            "rigid_pieces": int(pieces.voxels.max()) if pieces else 0,
        }
        return used if any(used.values()) else None

    def confined(self, pair: Pair) -> Pair:
        """The pair with only the box to match."""
        if self.box is None:
            return pair
        grid, device = pair.fixed.grid, pair.fixed.values.device
        inside = torch.from_numpy(self.box.beyond_mm(grid) == 0)[None].to(device).float()
        if pair.fixed_mask:
            inside *= pair.fixed_mask.values
        if (count := int(inside.sum())) < FEWEST_BOX_VOXELS_ACROSS ** (2 if grid.is_flat else 3):
            scan = "the fixed mask" if pair.fixed_mask else "the fixed image"
            raise InputError(f"the box holds {count} voxels of {scan}; move it, or make it larger")
        return replace(pair, fixed_mask=Volume(inside, grid))

    def guided_start(self, pair: Pair, start: Start) -> Start:
        """The guides overrule a start that is far from them."""
        if not (guides := self.constraints.guides):
            return start
        misses_mm = guides.misses_mm(Transform.from_matrix(start.matrix))
        if np.median(misses_mm) < FAR_RADII * matching_of(pair).radius_mm:
            return start
        points_mm = guides.fixed_mm, guides.moving_mm
        return given_start(through_points(matching_of(pair), start.matrix, *points_mm, False))

    def enforced(self, pair: Pair, transform: Transform, affine: bool) -> Transform:
        """The exported `transform` with the constraints met, as far as its kind allows."""
        if not transform.is_linear:
            return self.constraints.settled(transform, pair.fixed.values.device)
        guides = self.constraints.guides
        if guides is None or guides.misses_mm(transform).max() <= guide_tolerance_mm(pair):
            return transform
        points_mm = guides.fixed_mm, guides.moving_mm
        return Transform.from_matrix(
            through_points(matching_of(pair), transform.matrix, *points_mm, affine)
        )

    def steered_mm(self, start: Transform) -> np.ndarray:
        """The fixed points that steer this result, or have steered the one that it starts from."""
        guides = self.constraints.guides
        if guides is None:
            return start.guides_mm
        return np.unique(np.concatenate([start.guides_mm, guides.fixed_mm]), axis=0)

    def guide_fit(self, pair: Pair, transform: Transform) -> GuideFit | None:
        if not (guides := self.constraints.guides):
            return None
        largest_mm = float(guides.misses_mm(transform).max())
        return GuideFit(len(guides.fixed_mm), largest_mm, guide_tolerance_mm(pair))

    def merged(self, present: Transform, refined: Transform) -> Transform:
        """`present`, with what the refinement has changed. Beyond the box the change fades out."""
        (old, affine), (new, _) = present.steps, refined.steps
        assert isinstance(old, DisplacementField) and isinstance(new, DisplacementField)
        before_mm = _as_volume(old).on_grid(new.grid).values
        change_mm = Volume(_as_volume(new).values - before_mm, new.grid).on_grid(old.grid).values
        if self.box:
            beyond_mm = torch.from_numpy(self.box.beyond_mm(old.grid))
            voxel_mm = old.grid.finest_spacing_mm
            largest_mm = float((change_mm.square().sum(0) * (beyond_mm < voxel_mm)).max().sqrt())
            rim_mm = max(RIM_PER_CHANGE * largest_mm, LEAST_RIM_VOXELS * voxel_mm)
            near = (1 - beyond_mm / rim_mm).clamp(min=0)
            change_mm = change_mm * near**2 * (3 - 2 * near)
        return Transform((DisplacementField(old.vectors_mm + change_mm.numpy(), old.grid), affine))


NO_CORRECTIONS = Corrections()


def guide_tolerance_mm(pair: Pair) -> float:
    """Half of the finest voxel."""
    return min(pair.fixed.grid.finest_spacing_mm, pair.moving.grid.finest_spacing_mm) / 2


def resumable(pair: Pair, transform: Transform) -> Transform:
    """Any transform as a field, at least as fine as the refinement's, and then its linear part."""
    matching, image_grid = matching_of(pair), pair.fixed.grid
    planned = plan_levels(image_grid, pair.moving.grid)[-1].field_grid
    matrix, nearest = transform.matrix, nearest_affine(matching, transform)
    if matching.distances_mm(*map(matching.pose_of, (matrix, nearest))) > (
        FAR_RADII * matching.radius_mm
    ):
        matrix = nearest
    elif not transform.is_linear:
        transform = exported(transform, image_grid, pair.fixed.values.device)
        if _is_as_fine(transform, planned):
            return transform
    rest = transform.then(Transform.from_matrix(matrix).inverse())
    return Transform((rest.displacements(planned.padded(1)), Affine(matrix)))


def _is_as_fine(transform: Transform, grid: Grid) -> bool:
    field = transform.steps[0]
    assert isinstance(field, DisplacementField)
    return bool(np.all(field.grid.spacing_mm < 1.2 * grid.spacing_mm))


def _as_volume(field: DisplacementField) -> Volume:
    return Volume(torch.from_numpy(field.vectors_mm), field.grid)
