"""Pickles what has a file format as that file, so that a pickle opens wherever the file would."""

import tempfile
from pathlib import Path
from typing import Any


def _restore(kind: Any, content: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file").write_bytes(content)
        return kind.load(Path(folder, "file"))


def reduced(stored: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns for something with `save` and `load`."""
    with tempfile.TemporaryDirectory() as folder:
        stored.save(Path(folder, "file"))
        return _restore, (type(stored), Path(folder, "file").read_bytes())
