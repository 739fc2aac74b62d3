"""A user's corrections, and what they change between the pipeline's stages."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from .errors import InputError
from .geometry.box import Box
from .geometry.transform import Affine, DisplacementField, Transform
from .geometry.volume import Pair, Volume
from .outcome import GuideFit
from .refinement.constraints import NO_CONSTRAINTS, Constraints
from .refinement.export import exported
from .refinement.levels import plan_levels
from .refinement.rigidity import bending_mm
from .rigid.fitting import nearest_affine, nearest_rigid, through_points
from .rigid.matching import matching_of
from .rigid.start import Start, given_start

FEWEST_BOX_VOXELS_ACROSS = 4
RIM_PER_CHANGE = 3.0  # a change that fades over this many times its length squeezes by half at most
LEAST_RIM_VOXELS = 2.0
OBEYED_VOXELS = 0.05
FAR_RADII = 0.25  # of the object: a pose that is off by more is another pose
LINEAR_CAUSE = "A linear transform cannot come closer to them all."
FOLDING_CAUSE = "Coming closer would fold tissue: check that the pairs are in the same order."
BENDING_CAUSE = "Structures that touch and move apart bend where they meet, and guides bend them."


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

    def pose_to_correct(self, pair: Pair) -> Transform | None:
        """The rigid motion that the previous result makes in the box, or else overall."""
        if self.previous is None:
            return None
        return Transform.from_matrix(nearest_rigid(matching_of(pair), self.previous))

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
        if guides is None or guides.misses_mm(transform).max() <= _half_voxel_mm(pair):
            return transform
        points_mm = guides.fixed_mm, guides.moving_mm
        return Transform.from_matrix(
            through_points(matching_of(pair), transform.matrix, *points_mm, affine)
        )

    def recorded(self, result: Transform, start: Transform, stiffness: str) -> Transform:
        """`result`, with what later checks and corrections must know of its way from `start`."""
        guides_mm = start.guides_mm
        if guides := self.constraints.guides:
            guides_mm = np.unique(np.concatenate([guides_mm, guides.fixed_mm]), axis=0)
        if self.box and self.previous:  # beyond the box, all is as it was
            stiffness = start.stiffness
        return replace(result, guides_mm=guides_mm, stiffness=stiffness)

    def guide_fit(self, pair: Pair, transform: Transform) -> GuideFit | None:
        if not (guides := self.constraints.guides):
            return None
        largest_mm = float(guides.misses_mm(transform).max())
        return GuideFit(len(guides.fixed_mm), largest_mm, _half_voxel_mm(pair))

    def shortfalls(self, pair: Pair, transform: Transform) -> tuple[str, ...]:
        """Notes on what could not be obeyed to within half a voxel."""
        notes, pieces = [], self.constraints.rigid_pieces
        if (fit := self.guide_fit(pair, transform)) and not fit.met:
            cause = LINEAR_CAUSE if transform.is_linear else FOLDING_CAUSE
            notes.append(f"A guide is missed by {fit.largest_miss_mm:.1f} mm. {cause}")
        if pieces and (bent_mm := bending_mm(pieces, transform)) > _half_voxel_mm(pair):
            notes.append(f"A rigid structure is bent by up to {bent_mm:.1f} mm. {BENDING_CAUSE}")
        return tuple(notes)

    def merged(self, present: Transform, refined: Transform, stiffness: str) -> Transform:
        """`present`, with what the refinement has changed where the user asked for a change."""
        old, new = present.field, refined.field
        before_mm = _as_volume(old).on_grid(new.grid).values
        change_mm = Volume(_as_volume(new).values - before_mm, new.grid).on_grid(old.grid).values
        if (beyond := self._beyond_mm(present, stiffness)) is not None:
            beyond_mm, voxel_mm = torch.from_numpy(beyond).float(), old.grid.finest_spacing_mm
            largest_mm = float((change_mm.square().sum(0) * (beyond_mm < voxel_mm)).max().sqrt())
            rim_mm = max(RIM_PER_CHANGE * largest_mm, LEAST_RIM_VOXELS * voxel_mm)
            near = (1 - beyond_mm / rim_mm).clamp(min=0)
            change_mm = change_mm * near**2 * (3 - 2 * near)
        field = DisplacementField(old.vectors_mm + change_mm.numpy(), old.grid)
        return Transform((field, Affine(present.matrix)))

    def _beyond_mm(self, present: Transform, stiffness: str) -> np.ndarray | None:
        """How far each node of the field lies from what is to change; None if all of it is.

        That is the box, or else the place of each guide and structure that is not yet obeyed.
        """
        grid, field = present.field.grid, present.field.vectors_voxels
        if self.box:
            return self.box.beyond_mm(grid)
        if self.previous is None or self.previous.is_linear or self.previous.stiffness != stiffness:
            return None
        wanted = self.constraints.on(grid, present, field.device, exact=True)(field)
        obeyed = ((wanted - field).abs().amax(dim=0) < OBEYED_VOXELS).numpy()
        return None if obeyed.all() else ndimage.distance_transform_edt(obeyed, grid.spacing_mm)


NO_CORRECTIONS = Corrections()


def _half_voxel_mm(pair: Pair) -> float:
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
        first, *later = transform.steps
        if Transform(tuple(later)).is_linear:  # then the field need not be interpolated again
            transform = Transform((first, Affine(matrix)))
        transform = exported(transform, image_grid, pair.fixed.values.device)
        if np.all(transform.field.grid.spacing_mm < 1.2 * planned.spacing_mm):
            return transform
    rest = transform.then(Transform.from_matrix(matrix).inverse())
    return Transform((rest.displacements(planned.padded(1)), Affine(matrix)))


def _as_volume(field: DisplacementField) -> Volume:
    return Volume(torch.from_numpy(field.vectors_mm), field.grid)
