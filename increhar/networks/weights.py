"""The type of a network's weights as NumPy arrays. This loads no torch."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]
