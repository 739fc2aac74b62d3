"""Registers whole cohorts. Only the child processes import torch."""
