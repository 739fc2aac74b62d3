"""The linear stages: a start from any pose, rigid and affine refinement, and the verdict."""
