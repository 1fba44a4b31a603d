//! Boxes and masks, to and from arrays.

use numpy::{
    IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use recio_format::header::Header;
use recio_format::sample::Sample;
use recio_image::{BadImage, Ids, Mask, Stored};
use recio_loader::{Kind, Targets};
use recio_records::dialects::detection::{Extras, Object};

use crate::buffers::with_bytes;
use crate::errors::refusal;

/// `None` for the labels that are not targets.
pub fn kind_of(labels: &str) -> Option<Kind> {
    match labels {
        "boxes" => Some(Kind::Boxes),
        "mask" => Some(Kind::Mask),
        _ => None,
    }
}

fn no_memory(cause: BadImage) -> PyErr {
    PyMemoryError::new_err(cause.to_string())
}

/// A mask as an int64 array, or objects as their corners, their classes and their stored rows.
pub fn to_python<'py>(py: Python<'py>, targets: &Targets) -> PyResult<Bound<'py, PyAny>> {
    match targets {
        Targets::Mask(mask) => {
            let ([width, height], ids) = (mask.size(), mask.to_vec().map_err(no_memory)?);
            Ok(ids.into_pyarray(py).reshape([height, width])?.into_any())
        }
        Targets::Objects(objects) => {
            let corners = PyArray1::from_iter(py, objects.iter().flat_map(|one| one.corners));
            let parts = (
                corners.reshape([objects.len(), 4])?,
                PyArray1::from_iter(py, objects.iter().map(|one| one.class)),
                PyArray1::from_iter(py, objects.iter().map(|one| one.row)),
            );
            Ok(parts.into_pyobject(py)?.into_any())
        }
    }
}

/// A row for each stored object, or `None` if objects have nothing after their corners.
pub fn extras_to_python(
    py: Python<'_>,
    Extras { values, width }: Extras,
) -> PyResult<Option<Bound<'_, PyAny>>> {
    let rows = values.len().checked_div(width);
    rows.map(|rows| Ok(values.into_pyarray(py).reshape([rows, width])?.into_any()))
        .transpose()
}

/// The reverse of [`to_python`].
pub fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Targets> {
    if let Ok(mask) = value.extract::<PyReadonlyArray2<'_, i64>>() {
        let size = [mask.shape()[1], mask.shape()[0]];
        let ids = Ids::wide(mask.as_array().iter().copied()).map_err(no_memory)?;
        return Ok(Targets::Mask(Mask::new(ids, size)));
    }
    type Numbers<'py> = PyReadonlyArray1<'py, i64>;
    let (corners, classes, rows): (PyReadonlyArray2<'_, f32>, Numbers<'_>, Numbers<'_>) =
        value.extract()?;
    let corners = corners.as_slice()?.as_chunks().0.iter();
    let objects = corners.zip(classes.as_array()).zip(rows.as_array());
    let objects = objects.map(|((&corners, &class), &row)| Object {
        corners,
        class,
        row,
    });
    Ok(Targets::Objects(objects.collect()))
}

/// The `"boxes"` or the `"mask"` of a record's upright image, as [`to_python`] gives them.
#[pyfunction]
pub fn targets_of<'py>(record: &Bound<'py, PyAny>, kind: &str) -> PyResult<Bound<'py, PyAny>> {
    let (py, kind) = (record.py(), kind_of(kind).ok_or_else(|| refusal(kind))?);
    let read = |record: &[u8]| {
        let (header, body) = Header::parse(record).map_err(refusal)?;
        let sample = Sample::parse(header, body).map_err(refusal)?;
        let sample = sample.unwrap_or_else(|| Sample::plain(header, body));
        let stored = Stored::open(sample.image).map_err(refusal)?;
        Targets::read(&sample, kind, stored.size(), stored.orientation()).map_err(refusal)
    };
    to_python(
        py,
        &with_bytes(record, |record| py.detach(|| read(record)))?.0,
    )
}

/// The stored values of a palette or grey PNG, as uint8 or uint16.
#[pyfunction]
pub fn decode_mask<'py>(data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = data.py();
    let decoded = with_bytes(data, |bytes| {
        py.detach(|| recio_image::decode_mask(bytes))
            .map_err(refusal)
    })?;
    let (ids, size) = decoded.map_err(|cause| refusal(format!("the mask {cause}")))?;
    ids_to_python(py, ids, size)
}

pub fn ids_to_python(
    py: Python<'_>,
    ids: Ids,
    [width, height]: [usize; 2],
) -> PyResult<Bound<'_, PyAny>> {
    let ids = match ids {
        Ids::Bytes(ids) => ids.into_pyarray(py).into_any(),
        Ids::Wide(ids) => PyArray1::from_iter(py, ids.iter().map(|&id| id as u16)).into_any(),
    };
    ids.call_method1("reshape", (height, width))
}
