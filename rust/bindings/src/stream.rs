use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use recio_format::{IndexSource, RecordFile, Stream};

use crate::buffers::{copy_record, detach_if, with_bytes};
use crate::errors::OrRaise;

/// The records of a regular file, in order.
#[pyclass(frozen, module = "recio._core")]
pub struct Scan {
    file: RecordFile,
    offset: AtomicU64,
    number: AtomicUsize,
}

#[pymethods]
impl Scan {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        checksums: bool,
        concatenate_parts: bool,
    ) -> PyResult<Self> {
        let file = py.detach(|| RecordFile::open(&path, IndexSource::Nothing, checksums));
        Ok(Self {
            file: file.or_raise()?.concatenate_parts(concatenate_parts),
            offset: AtomicU64::new(0),
            number: AtomicUsize::new(0),
        })
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (offset, number) = (self.offset.load(Relaxed), self.number.load(Relaxed));
        let next = detach_if(py, self.file.is_remote(), || {
            self.file.next_record(offset, number)
        });
        if self.offset.load(Relaxed) != offset {
            // Another thread took this record meanwhile.
            return self.__next__(py);
        }
        let Some(record) = next.or_raise()? else {
            return Ok(None);
        };
        self.offset.store(record.end(), Relaxed);
        self.number.store(number + 1, Relaxed);
        copy_record(py, record).map(Some)
    }
}

/// Is fed bytes, and yields the records that they complete.
#[pyclass(module = "recio._core")]
pub struct Parser(Stream);

#[pymethods]
impl Parser {
    #[new]
    fn new(name: PathBuf, concatenate_parts: bool) -> Self {
        Self(Stream::new(name, concatenate_parts))
    }

    fn feed(&mut self, data: &Bound<'_, PyAny>) -> PyResult<()> {
        with_bytes(data, |data| {
            self.0.feed(data);
            Ok(())
        })
    }

    fn finish(&self) -> PyResult<()> {
        self.0.finish().or_raise()
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        Ok(self
            .0
            .pop()
            .or_raise()?
            .map(|frames| PyBytes::new(py, &frames.payload())))
    }
}
