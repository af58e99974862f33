"""Find the next class in unlabelled footage: `search`, `discover`, and the grouping of a live stream."""
