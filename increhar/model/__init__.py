"""The parameters of a model version and the classification logic on top of its networks. This package does no I/O."""
