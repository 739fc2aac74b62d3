"""Segmentation from a few labelled scans: DeepAtlas, self-training and label fusion."""
