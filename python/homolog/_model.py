"""What the learned models share."""

import json
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _convert, _homolog, _stored
from ._device import Device

Same = TypeVar("Same", bound="Model")


class Model:
    """A model runs on its `device`, unless a call names another by that keyword."""

    _homolog_device: Device = "cpu"
    _model: _homolog.ChebNet | _homolog.Cie | _homolog.Gmn | _homolog.LightGlue | _homolog.SuperGlue

    def save(self, path: _convert.Path) -> None:
        """Writes the architecture and the weights as one safetensors file, whole or not at all."""
        self._model.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return *_stored.reduced(self), {"_homolog_device": self.device}

    @property
    def device(self) -> Device:
        return self._homolog_device

    def to(self: Same, device: Device) -> Same:
        """Makes it run on "cpu" or "gpu", and returns it. An absent device is refused."""
        _homolog.Placement(str(device))
        self._homolog_device = device
        return self

    @property
    def options(self) -> dict[str, Any]:
        """The architecture."""
        return dict(json.loads(self._model.architecture()))

    def state_dict(self) -> dict[str, NDArray[np.float32]]:
        """A copy of each tensor, by name."""
        return self._model.weights()
