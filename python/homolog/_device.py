"""Where a call runs."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from ._homolog import Placement

Device: TypeAlias = Literal["cpu", "gpu"]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def placed(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs it on its keyword `device`, or else on that of the model which it belongs to or gets."""

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Result:
        device = keywords.pop("device", None)
        for value in (*arguments[:1], *keywords.values()):
            device = device or getattr(value, "_homolog_device", None)
        if device is None:
            return function(*arguments, **keywords)
        with Placement(str(device)):
            return function(*arguments, **keywords)

    return run
