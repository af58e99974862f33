"""Count the repeats of a known exercise from a demonstration of it. This package does not import torch."""
