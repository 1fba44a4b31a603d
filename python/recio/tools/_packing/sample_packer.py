"""Turns samples into the records of one split, on all cores and in order."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import tee
from typing import Any, NamedTuple

from recio import _core
from recio._core import Writer
from recio._records.encoder import SampleEncoder, encoded
from recio._records.headers import pack, unpack
from recio.tools._lists import Item, format_lines
from recio.tools._packing.numbering import Numbering
from recio.tools._packing.packer import (
    BadFile,
    Loaded,
    check_crop,
    load_file,
    load_in_order,
    skip_or_raise,
)
from recio.tools._packing.recipe import Recipe
from recio.tools._packing.sources.stream import UNLABELLED, EncodedImage, Sample


class Job(NamedTuple):
    """The options of `pack` that say how to store samples."""

    recipe: Recipe
    names: list[str] | None
    label_kind: str | None
    schema: Mapping[str, str]
    threads: int | None
    ray: bool
    skip_bad: bool


class SamplePacker:
    def __init__(self, job: Job, first_key: int = 0) -> None:
        self._job, self._first_key = job, first_key
        self._numbering = Numbering(job.names)
        self._encoder: SampleEncoder | None = None
        self.records = self.reencoded = 0
        self.skipped: list[BadFile] = []
        self.doubts: list[str] = []
        """The turned images whose size does not tell which way up they were annotated."""

    @property
    def schema(self) -> dict[str, str]:
        return self._encoder.schema if self._encoder else {}

    @property
    def label_kind(self) -> str | None:
        return self._numbering.kind

    def intact(self, samples: Iterable[Sample | BadFile]) -> Iterator[Sample]:
        for sample in samples:
            if isinstance(sample, BadFile):
                skip_or_raise(sample, self._job.skip_bad, self.skipped)
            else:
                yield sample

    def write(
        self,
        writer: Writer,
        samples: Iterable[Sample | BadFile],
        writes_list: bool,
        advance: Callable[[int], object],
    ) -> None:
        """Also writes the `.lst`, if the samples have names and `writes_list` is true."""
        job, has_list = self._job, None
        ahead, behind = tee(self.intact(samples))
        images = map(_work_for, ahead)
        loading = load_in_order(partial(_load, job.recipe), "", images, job.threads, job.ray)
        with closing(loading):
            for outcome in loading:
                sample = next(behind)
                advance(1)
                if sample.fields and not isinstance(outcome, BadFile):
                    outcome = self._problem_of_further_images(sample) or outcome
                if isinstance(outcome, BadFile):
                    place = ", ".join(filter(None, (sample.place, outcome.path)))
                    skip_or_raise(BadFile(place, outcome.cause), job.skip_bad, self.skipped)
                    continue
                if has_list is None:
                    has_list = writes_list and sample.name is not None
                image, targets, is_in_doubt = outcome
                if targets:
                    sample = sample._replace(fields=sample.fields | targets)
                if is_in_doubt:
                    self.doubts.append(sample.name or sample.place)
                try:
                    self._write(writer, sample, image, has_list)
                except (ValueError, OverflowError) as error:
                    raise ValueError(f"{sample.place or sample.image}: {error}") from None
        if writes_list and not has_list:
            writer._remove_side_file("lst")

    def _write(self, writer: Writer, sample: Sample, image: Loaded, has_list: bool) -> None:
        data, entry_points, was_reencoded = image
        key, label = self._first_key + self.records, self._numbering.number(sample.label)
        labels = label if isinstance(label, tuple) else (UNLABELLED if label is None else label,)
        if not self.records:
            check_crop(self._job.recipe, [labels])
        if sample.fields or label is None or self._encoder:
            record = self._with_fields(sample, data, label, key)
        else:
            record = pack((0, label, key, 0), data)
        writer._write_attached(record, key, entry_points)
        if has_list:
            if label is None and "boxes" in sample.fields and (header := unpack(record)[0]).flag:
                labels = tuple(header.label.tolist())
            name = " ".join((sample.name or "").split("\t")).replace("\n", " ").replace("\r", " ")
            writer._write_side_file("lst", format_lines([Item(key, labels, name.rstrip() or "?")]))
        self.records += 1
        self.reencoded += was_reencoded

    def _further_images(self, sample: Sample) -> dict[str, bytes]:
        return {
            name: value
            for name, value in sample.fields.items()
            if type(value) is EncodedImage and self._job.schema.get(name, "image") == "image"
        }

    def _problem_of_further_images(self, sample: Sample) -> BadFile | None:
        for name, image in self._further_images(sample).items():
            try:
                if _core.images.inspect_image(bytes(image), False) is None:
                    return BadFile(f"field {name}", "it is no image that recio can read")
            except ValueError as error:
                return BadFile(f"field {name}", str(error))
        return None

    def _with_fields(self, sample: Sample, image: bytes, label: Any, key: int) -> bytes:
        images = self._further_images(sample)
        if self._encoder is None or (images and images.keys() - self.schema.keys()):
            declared = dict.fromkeys(["image", *images], "image") | dict(self._job.schema)
            self._encoder = SampleEncoder(declared | self.schema)
        if isinstance(label, tuple):
            import numpy as np

            label = np.array(label, np.float32 if isinstance(sample.label, frozenset) else float)
        labelled = {} if label is None else {"label": label}
        return self._encoder.record({"image": image, **labelled, **sample.fields}, key)


def _work_for(sample: Sample) -> tuple[Any, Any]:
    """Its image, and what gives its targets if it has any."""
    if sample.targets or not ("boxes" in sample.fields or "mask" in sample.fields):
        return sample.image, sample.targets
    from recio.tools._packing.targets import follow_image

    return sample.image, partial(follow_image, sample.fields)


def _load(
    recipe: Recipe, root: str, work: tuple[Any, Any]
) -> tuple[Loaded, dict[str, Any], bool] | BadFile:
    image, targets = work

    def apply(data: bytes, name: str) -> tuple[Loaded, dict[str, Any], bool]:
        if targets is None:
            return recipe.apply(data, name), {}, False
        from recio.tools._packing.targets import apply_with_targets

        return apply_with_targets(recipe, targets, data, name)

    if isinstance(image, str):
        return load_file(apply, os.path.join(root, image), "")
    try:
        return apply(encoded(image), "")
    except ValueError as error:
        return BadFile("", str(error))
