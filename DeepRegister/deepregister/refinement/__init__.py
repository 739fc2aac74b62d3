"""Deformable refinement on one pair, coarse to fine."""
