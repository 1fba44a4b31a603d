//! Cuts a file's index into parts for other processes, and opens the file with one.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use recio_format::excerpt::{self, Excerpt};
use recio_format::{Key, image_set};

use crate::errors::OrRaise;
use crate::reader::RecordFile;

#[pyclass(frozen, module = "recio._core")]
pub struct Excerpts(Arc<recio_format::RecordFile>);

impl Excerpts {
    fn positions(&self, start: usize, end: usize) -> PyResult<Range<usize>> {
        let fits = start < end && end <= self.__len__();
        fits.then_some(start..end)
            .ok_or_else(|| PyIndexError::new_err("the excerpt is empty or leaves the records"))
    }
}

#[pymethods]
impl Excerpts {
    #[new]
    fn new(file: &RecordFile) -> Self {
        Self(Arc::clone(&file.0))
    }

    fn __len__(&self) -> usize {
        self.0.offsets().len()
    }

    /// "int" if every key is one, else "str". None if the keys are unknown.
    fn key_type(&self) -> Option<&'static str> {
        let keys = self.0.known_keys()?;
        let are_ints = (0..keys.len()).all(|position| matches!(keys.get(position), Key::Int(_)));
        Some(if are_ints { "int" } else { "str" })
    }

    fn face_set_extras(&self, py: Python<'_>) -> PyResult<Option<Vec<usize>>> {
        py.detach(|| image_set::face_set_extras(&self.0)).or_raise()
    }

    fn lines(&self, start: usize, end: usize) -> PyResult<(Vec<u8>, Vec<u8>)> {
        Ok(excerpt::encode(&self.0, self.positions(start, end)?))
    }

    /// Covers the file's length, its checksums, and the starts of the first and the last record.
    fn fingerprint(&self, py: Python<'_>, start: usize, end: usize) -> PyResult<u64> {
        self.positions(start, end)?;
        let of = |at| {
            py.detach(|| self.0.fingerprint_of(at..at + 1, true))
                .or_raise()
        };
        Ok(of(start)? ^ of(end - 1)?.rotate_left(32))
    }

    #[staticmethod]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        lines: (PyBackedBytes, PyBackedBytes),
        first: usize,
        face_set_extras: Option<Vec<usize>>,
        checksums: bool,
        concatenate_parts: bool,
    ) -> PyResult<RecordFile> {
        let lines = excerpt::decode(&lines.0, &String::from_utf8_lossy(&lines.1));
        let excerpt = Excerpt {
            first,
            face_set_extras,
        };
        let open = || recio_format::RecordFile::open_excerpt(&path, lines, excerpt, checksums);
        let file = py.detach(open).or_raise()?;
        Ok(RecordFile(Arc::new(
            file.concatenate_parts(concatenate_parts),
        )))
    }
}
