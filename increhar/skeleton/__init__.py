"""Clips, layouts and person tracking. This package does not import torch."""
