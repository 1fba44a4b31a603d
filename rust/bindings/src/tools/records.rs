//! What the commands ask of an open file.

use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use pythonize::depythonize;
use recio_format::Key;
use recio_format::header::Header;
use recio_format::sample::Sample;
use recio_records::dialects::faces;
use recio_tools as tools;
use recio_tools::Images;

use super::jobs::{Pixels, report};
use crate::errors::OrRaise;
use crate::file::RecordFile;
use crate::keys;
use crate::progress::{interruptible, with_progress};
use crate::reader::position_in;
use crate::writer::Writer;

/// From a buffer of native `u32`.
fn numbers_in(buffer: &Bound<'_, PyAny>) -> PyResult<Vec<u32>> {
    // An empty buffer may be misaligned, which `PyBuffer` refuses.
    match buffer.is_empty()? {
        true => Ok(Vec::new()),
        false => PyBuffer::get(buffer)?.to_vec(buffer.py()),
    }
}

fn positions_in(file: &RecordFile, positions: &Bound<'_, PyAny>) -> PyResult<Vec<u32>> {
    let positions = numbers_in(positions)?;
    let len = file.0.offsets().len();
    match positions.iter().find(|&&position| position as usize >= len) {
        Some(position) => Err(PyIndexError::new_err(format!("no position {position}"))),
        None => Ok(positions),
    }
}

/// The file with only the records before its first damage, and without keys.
#[pyfunction]
pub fn open_intact_start(
    py: Python<'_>,
    path: PathBuf,
    concatenate_parts: bool,
) -> PyResult<RecordFile> {
    RecordFile::open(py, concatenate_parts, || {
        recio_records::RecordFile::open_intact_start(&path)
    })
}

#[pyfunction]
pub fn has_keys(file: &RecordFile) -> bool {
    file.0.known_keys().is_some()
}

/// Whether the keys are 0, 1, 2... in any order, and so say nothing about the records.
#[pyfunction]
pub fn keys_only_count(file: &RecordFile) -> bool {
    file.0.known_keys().is_none_or(|keys| {
        (0..keys.len() as i64).all(|number| keys.find(Key::Int(number)).is_some())
    })
}

/// Whether every key is known, and is an integer of 0 or more.
#[pyfunction]
pub fn keys_are_natural(file: &RecordFile) -> bool {
    let keys = file.0.known_keys();
    keys.is_some_and(|keys| keys.iter().all(|key| matches!(key, Key::Int(0..))))
}

/// A key that two lines share, and the numbers of their files.
#[pyfunction]
pub fn repeated_key(
    py: Python<'_>,
    files: Vec<Bound<'_, RecordFile>>,
) -> PyResult<Option<(String, usize, usize)>> {
    let keys = files.iter().map(|file| file.get().0.keys().or_raise());
    let keys = keys.collect::<PyResult<Vec<_>>>()?;
    let repeated = interruptible(py, |progress| tools::repeated_key(&keys, progress))?;
    Ok(repeated.map(|(key, first, second)| (key.to_string(), first, second)))
}

#[pyfunction]
pub fn is_array_store(py: Python<'_>, file: &RecordFile) -> PyResult<bool> {
    let start = py.detach(|| file.0.input().start(512)).or_raise()?;
    Ok(recio_arrays::is_array_store(&start))
}

/// For a face set, the positions of its records that are no images.
#[pyfunction]
pub fn face_set_extras(py: Python<'_>, file: &RecordFile) -> PyResult<Option<Vec<usize>>> {
    py.detach(|| faces::face_set_extras(&file.0)).or_raise()
}

#[pyfunction]
pub fn declared_identities(py: Python<'_>, file: &RecordFile) -> PyResult<Option<u64>> {
    py.detach(|| faces::declared_identities(&file.0)).or_raise()
}

/// Raises unless the file ends where its side files say, with a complete record.
/// Returns how many bytes follow the last record of the index.
#[pyfunction]
pub fn check_end(py: Python<'_>, file: &RecordFile) -> PyResult<u64> {
    py.detach(|| file.0.check_end()).or_raise()
}

/// Every position but the sorted `excluded`, as native `u32`.
#[pyfunction]
pub fn positions_without(py: Python<'_>, count: u32, excluded: Vec<u32>) -> Bound<'_, PyBytes> {
    let mut excluded = excluded.into_iter().peekable();
    let kept = (0..count).filter(|position| excluded.next_if_eq(position).is_none());
    PyBytes::new(
        py,
        Vec::from_iter(kept.map(u32::to_ne_bytes)).as_flattened(),
    )
}

/// From and to native `u32`.
#[pyfunction]
pub fn shuffled<'py>(numbers: &Bound<'py, PyAny>, seed: u32) -> PyResult<Bound<'py, PyByteArray>> {
    let (py, mut numbers) = (numbers.py(), numbers_in(numbers)?);
    interruptible(py, |progress| tools::shuffle(&mut numbers, seed, progress))?;
    let bytes = Vec::from_iter(numbers.into_iter().map(u32::to_ne_bytes));
    Ok(PyByteArray::new(py, bytes.as_flattened()))
}

/// A key, an offset, a size, labels and an image format.
type Row<'py> = (
    Option<Bound<'py, PyAny>>,
    u64,
    usize,
    Vec<f32>,
    Option<&'static str>,
);

/// It reads only the record's header, so no checksum is checked.
#[pyfunction]
pub fn row<'py>(file: &RecordFile, position: &Bound<'py, PyAny>) -> PyResult<Row<'py>> {
    let (py, file) = (position.py(), &file.0);
    let position = position_in(file.offsets().len(), position)?;
    let key = file.known_keys().map(|keys| keys.get(position));
    let key = key.map(|key| keys::to_python(py, key)).transpose()?;
    crate::reading::read(py, file, file.place(position), |record| {
        let payload = record.frames.payload();
        let parsed = Header::parse(&payload).ok();
        let lacks_label = matches!(Sample::of_record(&payload), Ok(Some(s)) if s.label().is_none());
        let labelled = parsed
            .iter()
            .filter(|(header, _)| !lacks_label || header.flag() > 0);
        let labels = Vec::from_iter(labelled.flat_map(|(header, _)| header.labels()));
        let format = parsed.and_then(|(_, body)| Pixels.format(body));
        Ok((key, record.offset(), payload.len(), labels, format))
    })
}

#[pyfunction]
pub fn summarise<'py>(
    file: &RecordFile,
    positions: &Bound<'py, PyAny>,
    advance: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let positions = positions_in(file, positions)?;
    report(advance, |progress| {
        tools::summarise(&file.0, &positions, &Pixels, progress)
    })
}

#[pyfunction]
pub fn copy(
    file: &RecordFile,
    positions: &Bound<'_, PyAny>,
    out: &Writer,
    changes: &Bound<'_, PyAny>,
    advance: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let (positions, changes) = (positions_in(file, positions)?, depythonize(changes)?);
    out.lend(advance.py(), |out| {
        with_progress(advance, |progress| {
            tools::copy(&file.0, &positions, &changes, out, progress)
        })
    })
}
