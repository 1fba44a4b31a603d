use std::sync::{Arc, OnceLock};

use pyo3::exceptions::{PyIndexError, PyKeyError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyInt, PyList, PyMemoryView, PySlice, PyTuple};
use recio_format::Access;
use recio_records::{RecordSet, batch};

use crate::buffers::{LONG_COPY, detach_if, view_of};
use crate::errors::OrRaise;
use crate::file::RecordFile;
use crate::keys::{self, with_key};
use crate::lock::Lock;
use crate::reading::{copy, copy_all, read};

/// The base of `recio.Reader`, so that no Python code runs on a read.
#[pyclass(frozen, subclass, sequence, module = "recio._core")]
pub struct Records(OnceLock<RecordSet>);

impl Records {
    #[inline]
    pub fn set(&self) -> PyResult<&RecordSet> {
        self.0
            .get()
            .ok_or_else(|| PyValueError::new_err("Reader.__init__ has not been called"))
    }

    fn attach(&self, set: Option<RecordSet>) -> PyResult<()> {
        let set = set.ok_or_else(|| PyIndexError::new_err("the part leaves the records"))?;
        self.0
            .set(set)
            .map_err(|_| PyValueError::new_err("this reader is open already"))
    }
}

#[inline(always)]
fn copy_from_set<'py>(
    py: Python<'py>,
    set: &RecordSet,
    position: usize,
    access: Access,
) -> PyResult<Bound<'py, PyAny>> {
    let (file, position) = set.locate(position);
    if access == Access::Random {
        file.prefetch(position);
    }
    read(
        py,
        file,
        file.place(position),
        #[inline(always)]
        |record| copy(py, record, access),
    )
}

/// Goes by the length, since a tensor of one item is an integer too. The first test saves raising
/// an error for each of NumPy's integers.
#[inline(never)]
fn is_sequence(index: &Bound<'_, PyAny>) -> bool {
    // SAFETY: `index` keeps its type alive, and this thread is attached.
    let length = unsafe { ffi::PyType_GetSlot(index.get_type_ptr(), ffi::Py_sq_length) };
    !length.is_null() && index.len().is_ok()
}

/// A position as a `list` takes it.
#[inline]
pub fn position_in(len: usize, index: &Bound<'_, PyAny>) -> PyResult<usize> {
    let position = match index.extract::<isize>() {
        Ok(index @ 0..) => index as usize,
        Ok(index) => len.wrapping_add_signed(index),
        Err(error) if error.is_instance_of::<PyOverflowError>(index.py()) => usize::MAX,
        Err(error) => return Err(error),
    };
    if position >= len {
        return Err(PyIndexError::new_err(format!(
            "no position {index} among {len} records"
        )));
    }
    Ok(position)
}

#[pymethods]
impl Records {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(OnceLock::new())
    }

    fn _attach(
        &self,
        files: Vec<Bound<'_, RecordFile>>,
        part: Option<(usize, isize, usize)>,
    ) -> PyResult<()> {
        let whole = RecordSet::new(files.iter().map(|file| Arc::clone(&file.get().0)).collect());
        self.attach(match part {
            Some((first, step, len)) => whole.slice(first, step, len),
            None => Some(whole),
        })
    }

    fn _part(&self) -> PyResult<(usize, isize, usize)> {
        Ok(self.set()?.selection())
    }

    /// Becomes the records of `source` at `positions`, which are as `_chosen` gives them.
    fn _attach_chosen(&self, source: &Self, positions: &[u8]) -> PyResult<()> {
        let positions = positions.as_chunks().0.iter();
        self.attach(
            source
                .set()?
                .choose(positions.map(|&bytes| u64::from_le_bytes(bytes) as usize)),
        )
    }

    fn _attach_joined(&self, sources: Vec<Bound<'_, Self>>) -> PyResult<()> {
        let sets = sources.iter().map(|source| source.get().set());
        self.attach(Some(RecordSet::join(&sets.collect::<PyResult<Vec<_>>>()?)))
    }

    /// The position in the files of each record, as little-endian int64, unless `_part` tells it.
    fn _chosen<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        Ok(self.set()?.chosen().map(|chosen| {
            let bytes = chosen.iter().flat_map(|&at| (at as u64).to_le_bytes());
            PyBytes::new(py, &Vec::from_iter(bytes))
        }))
    }

    fn __len__(&self) -> PyResult<usize> {
        Ok(self.set()?.len())
    }

    fn __getitem__<'py>(
        slf: &Bound<'py, Self>,
        index: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let set = slf.get().set()?;
        if let Ok(slice) = index.cast::<PySlice>() {
            let chosen = slice.indices(set.len() as isize)?;
            let part = slf.call_method0("_blank_copy")?;
            let records = set.slice(chosen.start as usize, chosen.step, chosen.slicelength);
            part.cast::<Self>()?.get().attach(records)?;
            return Ok(part);
        }
        if !index.is_exact_instance_of::<PyInt>() && is_sequence(index) {
            return slf.call_method1("_subset", (index,));
        }
        let position = position_in(set.len(), index)?;
        copy_from_set(slf.py(), set, position, Access::Random)
    }

    fn __iter__(&self) -> PyResult<RecordIterator> {
        Ok(RecordIterator {
            set: self.set()?.clone(),
            next: Lock::new(0),
        })
    }

    /// Reads a batch of records. This is the fastest way to read, above all from a cold disk.
    ///
    /// Args:
    ///     positions: The position of each record, as integers or an array of them.
    ///
    /// Returns:
    ///     The records, in the order of `positions`.
    ///
    /// Raises:
    ///     IndexError: A position is out of range.
    ///     CorruptionError: One of the records is damaged.
    fn read_many<'py>(&self, positions: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let (py, set) = (positions.py(), self.set()?);
        let positions =
            match positions.is_instance_of::<PyList>() || !positions.hasattr("tolist")? {
                true => positions.clone(),
                false => positions.call_method0("tolist")?,
            };
        let checked = positions.try_iter()?.map(|index| match index? {
            mask if mask.is_instance_of::<PyBool>() => Err(PyTypeError::new_err(
                "read_many takes positions, not a mask",
            )),
            index => position_in(set.len(), &index),
        });
        let positions: Vec<usize> = checked.collect::<PyResult<_>>()?;
        let lines = set.lines(positions.into_iter());
        let is_long = lines.len() > 1024 || set.is_remote() || batch::is_disk_cold();
        let fetched = detach_if(py, is_long, || batch::fetch(&lines)).or_raise()?;
        let records = batch::read(&lines, &fetched, |records| copy_all(py, records));
        PyList::new(py, records.or_raise()?)
    }

    /// Reads the record that has a key. If the `.idx` repeats the key, its later line counts.
    ///
    /// Args:
    ///     key: An `int` or a `str`.
    ///
    /// Returns:
    ///     The record.
    ///
    /// Raises:
    ///     KeyError: No record has the key.
    ///     ValueError: Two of the files have the key, or a file's keys are unknown.
    ///     CorruptionError: The record is damaged.
    fn by_key<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match self._position(key)? {
            Some(position) => copy_from_set(key.py(), self.set()?, position, Access::Random),
            None => Err(PyKeyError::new_err((key.clone().unbind(),))),
        }
    }

    /// Gives a record without copying it, if it is in a local file and stored in one part.
    ///
    /// The record is checked once, by this call. If another program truncates the file later,
    /// the view may show zeros.
    ///
    /// Args:
    ///     position: The position of the record.
    ///
    /// Returns:
    ///     A read-only view, which stays valid after the reader is gone.
    ///
    /// Raises:
    ///     IndexError: The position is out of range.
    ///     CorruptionError: The record is damaged.
    fn view<'py>(&self, position: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyMemoryView>> {
        let set = self.set()?;
        let (file, in_file) = set.locate(position_in(set.len(), position)?);
        let py = position.py();
        read(py, file, file.place(in_file), |record| {
            let Some(payload) = record.frames.contiguous().filter(|_| file.is_mapped()) else {
                return copy(py, record, Access::Random).map(|bytes| PyMemoryView::from(&bytes));
            };
            detach_if(py, payload.len() >= LONG_COPY, || record.check(payload))?;
            // SAFETY: the file keeps its mapping.
            Ok(unsafe { view_of(py, file.clone(), payload) })
        })?
    }

    fn _position(&self, key: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        with_key(key, |key| self.set()?.find(key).or_raise())
    }

    fn _key<'py>(&self, position: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let set = self.set()?;
        keys::to_python(
            position.py(),
            set.key(position_in(set.len(), position)?).or_raise()?,
        )
    }

    fn _has_key(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        with_key(key, |key| {
            Ok(self
                .set()?
                .matches(key)
                .next()
                .transpose()
                .or_raise()?
                .is_some())
        })
    }

    fn _require_keys(&self) -> PyResult<()> {
        self.set()?.require_keys().or_raise()
    }
}

#[pyclass(frozen, module = "recio._core")]
struct RecordIterator {
    set: RecordSet,
    next: Lock<usize>,
}

#[pymethods]
impl RecordIterator {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut next = self.next.lock(py);
        let position = *next;
        if position == self.set.len() {
            return Ok(None);
        }
        *next += 1;
        drop(next);
        copy_from_set(py, &self.set, position, Access::Sequential).map(Some)
    }
}
