"""Follows anatomy through the frames of a 4D scan."""
