"""The training loop, its objectives and augmentations, and the fitting of classifiers."""
