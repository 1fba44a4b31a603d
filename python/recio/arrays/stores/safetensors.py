"""safetensors. Its library validates a file, but can neither stream one nor give NumPy a float8."""

import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from recio import _core
from recio._extras import require
from recio._types import Array
from recio.arrays._boxes import Box, gather
from recio.arrays._dtypes import DType, Spec, from_name, is_ml, name_of
from recio.arrays.stores.base import Contents, Store, as_bytes, pieces, refuse_names, replacing

_DTYPES = {
    **{
        f"{kind}{8 * size}": np.dtype(f"<{kind.lower()}{size}").str
        for kind in "IU"
        for size in (1, 2, 4, 8)
    },
    "BOOL": "|b1",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "C64": "<c8",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_CODES = {name: code for code, name in _DTYPES.items()}
_METADATA = "__metadata__"
_NOTE = "recio"
_MAX_HEADER = 100_000_000


class SafetensorsStore(Store):
    label = "safetensors"
    notes_values = True

    def __init__(self, path: str) -> None:
        library = require("safetensors", "safetensors", "Reading safetensors")
        self.path, self.specs = path, {}
        self._file = _core.PlainFile(path)
        try:
            with library.safe_open(path, "numpy") as valid:
                self.note = json.loads((valid.metadata() or {}).get(_NOTE, "{}"))
        except (library.SafetensorError, ValueError, RecursionError) as error:
            raise self.damaged(error) from error
        self._file.read([0], [size := bytearray(8)])
        self._file.read([8], [text := bytearray(int.from_bytes(size, "little"))])
        header = json.loads(text)
        header.pop(_METADATA, None)
        self._offsets = {}
        for name, entry in header.items():
            if entry["dtype"] not in _DTYPES:
                raise ValueError(f"{path}, key {name}: NumPy has no dtype for {entry['dtype']}")
            self.specs[name] = Spec(tuple(entry["shape"]), from_name(_DTYPES[entry["dtype"]]))
            self._offsets[name] = 8 + len(text) + entry["data_offsets"][0]

    def close(self) -> None:
        del self._file

    def read(self, name: str, box: Box) -> Array:
        start, spec = self._offsets[name], self.spec(name)
        return gather(lambda offsets, out: self._file.read(offsets, [out]), start, spec, box)

    @staticmethod
    def stored_dtype(dtype: DType) -> DType | None:
        stored = dtype if is_ml(dtype) else dtype.newbyteorder("<")
        return stored if name_of(stored) in _CODES else None

    @staticmethod
    def check_names(names: Sequence[str]) -> None:
        refuse_names(names, _METADATA.__eq__, f"and in safetensors not {_METADATA}")

    @staticmethod
    def write(path: str, contents: Contents, level: int | None, sync: bool) -> None:
        arrays = [
            (name, contents.sources[number], contents.dtypes[number])
            for name, number in zip(contents.names, contents.numbers, strict=True)
            if number is not None
        ]
        # The format has no padding, so this order is what aligns the items.
        arrays.sort(key=lambda array: -array[2].itemsize)
        header: dict[str, Any] = {_METADATA: {_NOTE: json.dumps(contents.note)}}
        end = 0
        for name, source, dtype in arrays:
            start, end = end, end + Spec(source.shape, dtype).nbytes
            code = _CODES[name_of(dtype) or ""]
            header[name] = {"dtype": code, "shape": source.shape, "data_offsets": [start, end]}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        if len(text) > _MAX_HEADER:
            raise ValueError("safetensors holds at most 100 MB of names, scalars and strings")
        with replacing(path, sync) as staged, open(staged, "r+b") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            for _, source, dtype in arrays:
                file.writelines(as_bytes(piece) for _, piece in pieces(source, dtype))
