"""Named arrays: checkpoints and lazy columns. Importing this package imports NumPy."""

from recio.arrays._checkpoints import load, save
from recio.arrays._dtypes import Spec
from recio.arrays._params import load_params, save_params
from recio.arrays._serializers import (
    Deserializer,
    HDF5Deserializer,
    HDF5Serializer,
    Serializer,
    load_hdf5,
    save_hdf5,
)
from recio.arrays._table import Column, Table, open_arrays

__all__ = [
    "Column",
    "Deserializer",
    "HDF5Deserializer",
    "HDF5Serializer",
    "Serializer",
    "Spec",
    "Table",
    "load",
    "load_hdf5",
    "load_params",
    "open_arrays",
    "save",
    "save_hdf5",
    "save_params",
]
