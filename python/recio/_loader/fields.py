"""The fields of samples, as the items of a batch."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from recio import _core
from recio._errors import CorruptionError
from recio._loader.batch import Batch, FieldBatch
from recio._loader.dataset import ImageDataset, LabelKind
from recio._records.samples import field_names, fields_of_some, find_fields, some_of, stack
from recio._types import Array

_LABEL = "label"
_SAMPLES_TO_TELL_THE_LABELS = 32


class Fields:
    """The image and a label in the header come as in any batch. The rest are `carried`."""

    def __init__(self, names: Sequence[str], dataset: ImageDataset) -> None:
        self._names, path = field_names(names), dataset.reader.paths[0]
        if len(set(self._names)) < len(self._names):
            raise ValueError(f"fields names a field twice: {self._names}")
        found = find_fields(dataset._images, self._names, path)
        own = [name for name in self._names if name in found and found[name].is_in_record]
        images = [name for name in own if name != _LABEL]
        self._image = min(images, key=lambda name: name != "image", default="")
        if len(dataset) and not self._image:
            raise ValueError(
                f"{path}: fields must include the samples' own image, and {self._names} does not. "
                "To read only other fields, use recio.SampleDataset"
            )
        self._label = _LABEL if _LABEL in own else None
        others = found.keys() - {self._image, self._label}
        self.carried = {name: found[name].type for name in self._names if name in others}
        self._followed: list[str] = []
        seen = fields_of_some(dataset._images, _SAMPLES_TO_TELL_THE_LABELS)
        kind = seen[_LABEL].type if _LABEL in seen else "none"
        self.has_raw_labels = kind not in ("int", "bool", "text", "none")
        self._has_classes = "labels" in seen
        self._has_mask = "mask" in self.carried and has_mask(dataset._images)

    def fitting_labels(self) -> LabelKind | None:
        """What the loader's `labels` must be, if not `"class"`."""
        if "boxes" in self.unfollowed() and self._has_classes:
            return "boxes"
        return "mask" if "mask" in self.unfollowed() else "raw" if self.has_raw_labels else None

    def follow(self, dataset: ImageDataset) -> None:
        """The fields that are part of the targets will come from there, and not as stored."""
        parts = ["boxes", "labels", *dataset._objects.per_object] if dataset._objects else []
        parts += ["mask"] * (dataset._kind == "mask")
        self._followed = [name for name in self.carried if name in parts]
        self.carried = {name: kind for name, kind in self.carried.items() if name not in parts}

    def unfollowed(self) -> list[str]:
        """The fields that describe the image's pixels, and would come as they are stored."""
        names = ["boxes", "mask"] if self._has_mask else ["boxes"]
        return [name for name in names if name in self.carried]

    def columns(
        self, samples: list[dict[str, Any]], targets: Any, convert: Callable[[Array], Any]
    ) -> dict[str, Any]:
        columns = {
            name: stack([sample[name] for sample in samples], kind)
            for name, kind in self.carried.items()
        }
        stored = {name: one if type(one) is list else convert(one) for name, one in columns.items()}
        return stored | {name: _part(targets, name) for name in self._followed}

    def batch(
        self, images: Any, labels: Any, columns: dict[str, Any], attributes: dict[str, Any]
    ) -> Batch:
        items = {**columns, self._image: images, self._label or "": labels}
        attributes = attributes | {
            "_names": self._names,
            "_image_name": self._image,
            "_label_name": self._label,
            "_labels": labels,
        }
        return FieldBatch(*(items[name] for name in self._names))._describe(attributes)


def has_mask(images: _core.images.Images) -> bool:
    """Whether the field `mask` is an image, and not something such as a text's attention mask."""
    decoder = _core.samples.Decoder(["mask"], False)
    for index in some_of(images, _SAMPLES_TO_TELL_THE_LABELS):
        with suppress(CorruptionError):
            if (mask := decoder.get(images, index)["mask"]) is not None:
                return isinstance(mask, bytes) or getattr(mask, "ndim", 0) > 1
    return False


def _part(targets: Any, name: str) -> Any:
    """One field of each target, of each view if there are several."""
    if name == "mask":
        return targets
    return [_part(one, name) if type(one) is list else one.get(name) for one in targets]


def unpack(
    records: list[bytes], names: list[str], dataset: ImageDataset, indices: Array
) -> list[dict[str, Any]]:
    """The named fields of the records that the threads have made of them."""
    if not names:
        return [{}] * len(indices)
    decoder, samples = _core.samples.Decoder(names, True), []
    for record, index in zip(records, indices, strict=True):
        try:
            samples.append(decoder.unpack(record))
        except ValueError as error:
            # A read from the file raises the same fault, and names its place.
            decoder.get(dataset._images, index)
            raise CorruptionError(str(error)) from None
    return samples
