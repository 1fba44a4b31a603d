"""The fields of samples as Arrow columns."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from ray.data.extensions import (
    ArrowPythonObjectArray,
    ArrowTensorArray,
    ArrowVariableShapedTensorArray,
)

from recio import _core
from recio._loader.fields import has_mask
from recio._records.boxes import COORDINATES
from recio._records.reader import Reader
from recio._records.samples import Field, census, field_names, fields_of_some, find_fields

_SAMPLES_TO_TELL_THE_COLUMNS = 1000


class FieldColumns:
    """Each block has the fields that the driver saw in a sample, and any others that it holds."""

    def __init__(self, reader: Reader, names: Sequence[str] | None, decode: bool) -> None:
        images = _core.images.Images(reader)
        self._names, self._decode = None if names is None else field_names(names), decode
        found = fields_of_some(images, _SAMPLES_TO_TELL_THE_COLUMNS)
        if self._names:
            found = find_fields(images, self._names, reader.paths[0]) | found
        self.types = {name: found[name].type for name in self._names or found if name in found}
        self._is_beside_images = False
        self._targets: list[str] = []
        self._own = _own(found.values())

    @classmethod
    def beside_images(
        cls, reader: Reader, names: Sequence[str] | None, options: dict[str, Any]
    ) -> Self | None:
        """All but the records' own image and label. Only a task can tell that there are none."""
        if names is not None and not len(names):
            return None
        try:
            fields = cls(reader, names, decode=False)
        except ValueError:
            if names is None:
                return None  # Reading the images names the record that has none.
            raise
        fields._is_beside_images = True
        fields.types = {n: kind for n, kind in fields.types.items() if n not in fields._own}
        images = _core.images.Images(reader)
        fields._targets = ["boxes"] * ("boxes" in fields.types)
        fields._targets += ["mask"] * ("mask" in fields.types and has_mask(images))
        cropped_away = sorted(COORDINATES & fields.types.keys()) if "crop" in options else []
        if options and (stray := fields._targets + cropped_away):
            raise ValueError(
                f'{reader.paths[0]}: the field "{stray[0]}" would not fit a resized image. Leave '
                "out size, or leave the field out of fields. recio.ImageLoader resizes boxes "
                "and masks"
            )
        return fields

    def read(self, images: _core.images.Images, indices: range) -> dict[str, Any]:
        left_out: set[str] = set()
        if self._is_beside_images:
            here = census(images, indices)
            left_out = _own(here) - self.types.keys()
            if not self.types and all(field.name in left_out for field in here):
                return {}
        samples = _core.samples.Decoder(self._names, self._decode).get_many(images, indices)
        if self._targets:
            # Decoding them turns them upright, as the image is.
            targets = _core.samples.Decoder(self._targets, True).get_many(images, indices)
            samples = [sample | own for sample, own in zip(samples, targets, strict=True)]
        names = {**self.types, **{name: None for sample in samples for name in sample}}
        return {
            name: _column([sample.get(name) for sample in samples], self.types.get(name))
            for name in names
            if name not in left_out
        }


def _own(fields: Iterable[Field]) -> set[str]:
    """The fields that `image` and `label` repeat. One of several images may not be, in some row."""
    own = {field.name for field in fields if field.is_in_record}
    return {"image"} | (own if len(own - {"label"}) < 2 else own & {"label"})


def _column(values: list[Any], kind: str | None) -> Any:
    present = set(map(type, values)) - {type(None)}
    if not present:
        return pa.nulls(len(values))
    if present == {np.ndarray}:
        are_tensors = all(value is not None and value.ndim and value.size for value in values)
        forms = {(value.dtype, value.ndim) for value in values} if are_tensors else set()
        if len(forms) == 1 and values[0].dtype.kind != "c":
            if len({value.shape for value in values}) == 1:
                return ArrowTensorArray.from_numpy(np.stack(values))
            return ArrowVariableShapedTensorArray.from_numpy(values)
    elif kind == "float" and present <= {int, float}:
        return pa.array(values, pa.float64())
    elif kind != "json" and len(present) == 1 and present <= {bytes, str, int, float, bool}:
        return pa.array(values)
    # Arrow's own types would give JSON objects each other's keys.
    return ArrowPythonObjectArray.from_objects(values)
