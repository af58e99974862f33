"""Keep the host program's environment unchanged by the libraries that need a variable set."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_environment_variable(name: str) -> Iterator[None]:
    """Restore the value of the variable `name`, or its absence, on exit."""
    previous_value = os.environ.get(name)
    try:
        yield
    finally:
        if previous_value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = previous_value
