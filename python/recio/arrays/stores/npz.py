"""NumPy's zip of `.npy` files. `np.load` and `np.savez` would take only whole arrays."""

import contextlib
import errno
import io
import json
import os
import pickletools
import shutil
import struct
import tempfile
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from recio import _core
from recio._types import Array
from recio.arrays._boxes import Box, gather, shape_of, take
from recio.arrays._dtypes import DType, Spec, name_of
from recio.arrays._tree import flatten, nest, outline
from recio.arrays.stores.base import (
    Contents,
    Store,
    as_bytes,
    pieces,
    raw_if_ml,
    refuse_names,
    replacing,
)

# The note is the zip's comment, which NumPy ignores, or a member if it is too long for that.
_NOTE_START = b"recio:"
_NOTE_MEMBER = "recio-note.json"
_MAX_COMMENT = _MAX_NAME = 0xFFFF
_MAX_EXPANSION = 1032  # of deflate
_CHUNK = 1 << 20
_SMALL_MEMBER = 64 << 10


class _Member(NamedTuple):
    info: zipfile.ZipInfo
    header_len: int
    is_fortran: bool


class NpzStore(Store):
    label = "NPZ"
    codec = ("deflate", range(10), 6)

    def __init__(self, path: str) -> None:
        self.path, self.specs = path, {}
        self._members: dict[str, _Member] = {}
        self._unpacked: dict[str, tuple[_core.PlainFile, int]] = {}
        self._file = _core.PlainFile(path)
        with self._reading():
            self._zip = zipfile.ZipFile(path)
            self.note = self._read_note()
        for info in self._zip.infolist():
            name = info.filename.removesuffix(".npy")
            # Opening compares the name's two copies, so a damaged suffix cannot hide an array.
            with self._reading(name), self._zip.open(info) as member:
                if name != info.filename:
                    self._add(name, info, member)
        if not self.specs and set(self._zip.namelist()) - {_NOTE_MEMBER}:
            raise ValueError(f"{path}: this zip holds no .npy arrays, so it is not an .npz")

    def _read_note(self) -> Any:
        if not self._zip.comment.startswith(_NOTE_START):
            return {}
        text = self._zip.comment[len(_comment(b"")) :]
        if self._zip.comment != _comment(text):
            raise ValueError("the zip's comment does not match its checksum")
        return json.loads(text or self._zip.read(_NOTE_MEMBER))

    def _add(self, name: str, info: zipfile.ZipInfo, member: IO[bytes]) -> None:
        formats = np.lib.format
        readers = {(1, 0): formats.read_array_header_1_0, (2, 0): formats.read_array_header_2_0}
        if (version := formats.read_magic(member)) not in readers:
            raise ValueError(f"recio reads versions 1 and 2 of .npy, not {version[0]}")
        shape, is_fortran, dtype = readers[version](member)
        spec = self.specs[name] = Spec(shape, dtype)
        self._members[name] = _Member(info, member.tell(), is_fortran)
        if dtype.hasobject:
            if not shape and _is_pickled_none(member.read(1024)):
                self.specs[name] = None
        elif (
            min(shape, default=0) < 0
            or member.tell() + spec.nbytes != info.file_size
            or info.file_size > _MAX_EXPANSION * os.path.getsize(self.path)
        ):
            raise ValueError("the array's size does not match its header")

    def close(self) -> None:
        self._zip.close()
        self._unpacked.clear()
        del self._file

    def read(self, name: str, box: Box) -> Array:
        spec, member = self.spec(name), self._members[name]
        if spec.dtype.hasobject:
            cause = "it is a pickled array of objects, and recio never unpickles"
            raise ValueError(f"{self.path}, key {name}: {cause}")
        if member.is_fortran:
            spec, box = Spec(spec.shape[::-1], spec.dtype), box[::-1]
        if shape_of(box) == spec.shape or spec.nbytes < _SMALL_MEMBER:
            array = np.empty(*spec)
            out = memoryview(as_bytes(array))
            with self._reading(name), self._zip.open(member.info) as stream:
                stream.read(member.header_len)
                for start in range(0, len(out), _CHUNK):
                    out[start : start + _CHUNK] = stream.read(_CHUNK)
            array = take(array, box)
        else:
            file, start = self._unpacked.get(name) or self._unpack(name)
            start += member.header_len
            array = gather(lambda offsets, out: file.read(offsets, [out]), start, spec, box)
        return np.asarray(array.T if member.is_fortran else array, order="C")

    def _unpack(self, name: str) -> tuple[_core.PlainFile, int]:
        """Checks a member, which has one checksum for all of it, and gives random access to it."""
        info = self._members[name].info
        if info.compress_type == zipfile.ZIP_STORED:
            self.check([name])
            self._file.read([info.header_offset], [header := bytearray(30)])
            name_len, extra_len = struct.unpack_from("<HH", header, 26)
            place = (self._file, info.header_offset + len(header) + name_len + extra_len)
        else:
            with tempfile.NamedTemporaryFile(prefix="recio-") as copy:
                with self._reading(name), self._zip.open(info) as stream:
                    shutil.copyfileobj(stream, copy, _CHUNK)
                copy.flush()
                place = (_core.PlainFile(copy.name), 0)
        self._unpacked[name] = place
        return place

    def check(self, names: Sequence[str]) -> None:
        for name in names:
            with self._reading(name), self._zip.open(self._members[name].info) as stream:
                while stream.read(_CHUNK):
                    pass

    @contextlib.contextmanager
    def _reading(self, name: str | None = None) -> Iterator[None]:
        bad_zip = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError)
        try:
            yield
        except (*bad_zip, ValueError, SyntaxError, tokenize.TokenError) as error:
            raise self.damaged(str(error) or "the data ends early", name) from error
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            raise self.damaged("an offset lies outside the file", name) from error

    @staticmethod
    def stored_dtype(dtype: DType) -> DType | None:
        name = name_of(dtype) or ""
        # Other field names need a version of .npy that NumPy has no public functions for.
        return raw_if_ml(dtype) if max(name) <= "\xff" and len(name) < 9000 else None

    @staticmethod
    def check_names(names: Sequence[str]) -> None:
        def is_bad(name: str) -> bool:
            return len(f"{name}.npy".encode(errors="replace")) > _MAX_NAME

        refuse_names(names, is_bad, "and in NPZ under 64 KiB")

    @staticmethod
    def write(path: str, contents: Contents, level: int | None, sync: bool) -> None:
        note = dict(contents.note)
        if note.get("tree") == outline(flatten(nest(dict.fromkeys(contents.names))).root):
            del note["tree"]
        text = json.dumps(note, separators=(",", ":")).encode()
        method = zipfile.ZIP_STORED if level is None else zipfile.ZIP_DEFLATED
        with (
            replacing(path, sync) as staged,
            zipfile.ZipFile(staged, "w", method, compresslevel=level) as archive,
        ):
            for name, number in zip(contents.names, contents.numbers, strict=True):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    if number is None:
                        np.lib.format.write_array(member, np.array(None))
                    else:
                        _write_array(member, contents.sources[number], contents.dtypes[number])
            if len(_comment(text)) > _MAX_COMMENT:
                archive.writestr(_NOTE_MEMBER, text)
                text = b""
            archive.comment = _comment(text) if note else b""


def _comment(text: bytes) -> bytes:
    return b"%s%08x%s" % (_NOTE_START, zlib.crc32(text), text)


def _write_array(member: IO[bytes], source: Any, dtype: DType) -> None:
    with warnings.catch_warnings(action="ignore"):  # h5py's metadata is dropped
        description = np.lib.format.dtype_to_descr(dtype)
    header = {"descr": description, "fortran_order": False, "shape": source.shape}
    np.lib.format.write_array_header_1_0(member, header)
    for _, piece in pieces(source, dtype):
        member.write(as_bytes(piece))


def _is_pickled_none(data: bytes) -> bool:
    """Reads the opcodes, and runs none: an array's pickle ends with the list of its items."""
    try:
        names = [opcode.name for opcode, _, _ in pickletools.genops(io.BytesIO(data))]
    except ValueError:
        return False
    names = [name for name in names if name not in ("MEMOIZE", "BINPUT")]
    return names[-6:] == ["EMPTY_LIST", "NONE", "APPEND", "TUPLE", "BUILD", "STOP"]
