//! Records into `bytes` objects, one at a time, in order, or in batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use recio_format::Access;
use recio_records::{Place, Record, RecordFile, Result};
use recio_storage::threads;

use crate::buffers::{LONG_COPY, blank_bytes, detach_if};
use crate::errors::{OrRaise, carry};
use crate::lock::Lock;

/// Lends `work` a record. Any wait for it is spent without the GIL.
#[inline(always)]
pub fn read<T>(
    py: Python<'_>,
    file: &RecordFile,
    place: Place,
    work: impl FnOnce(Record<'_>) -> Result<T>,
) -> PyResult<T> {
    let fetched = match file.is_mapped() {
        true => None,
        false => Some(py.detach(move || file.fetch(place)).or_raise()?),
    };
    file.read(place, fetched, work).or_raise()
}

#[inline(always)]
pub fn copy<'py>(py: Python<'py>, record: Record<'_>, access: Access) -> Result<Bound<'py, PyAny>> {
    match record.frames.contiguous() {
        // A short payload is checked faster in place than just after it has been stored.
        Some(payload) if payload.len() <= 1 << 10 => {
            record.check(payload)?;
            Ok(PyBytes::new(py, payload).into_any())
        }
        _ => {
            // SAFETY: `copy_to` fills all of `out`.
            let (bytes, out) = unsafe { blank_bytes(py, record.payload_len()) }.map_err(carry)?;
            match out.len() >= LONG_COPY {
                true => py.detach(move || record.copy_to(out, access))?,
                false => record.copy_to(out, access)?,
            }
            Ok(bytes)
        }
    }
}

/// Large batches are copied on several threads.
pub fn copy_all<'py>(py: Python<'py>, records: &[Record<'_>]) -> Result<Vec<Bound<'py, PyAny>>> {
    let total = records.iter().map(Record::payload_len).sum();
    keep_freed_memory(total);
    let (mut objects, mut outputs) = (
        Vec::with_capacity(records.len()),
        Vec::with_capacity(records.len()),
    );
    for record in records {
        // SAFETY: every output is filled below, or else all are dropped with the error.
        let (object, out) = unsafe { blank_bytes(py, record.payload_len()) }.map_err(carry)?;
        objects.push(object);
        outputs.push(out);
    }
    let threads = threads::for_copying(total, 8);
    let share = records.len().div_ceil(threads * threads).max(1);
    let jobs = records.chunks(share).zip(outputs.chunks_mut(share));
    detach_if(py, total >= LONG_COPY, || {
        threads::try_for_each(threads, jobs, |(records, outputs)| {
            let start = |record: &Record<'_>| record.frames.stored().as_ptr().addr();
            let accesses = records[1..].iter().map(start).map(Access::Before);
            let mut all = records
                .iter()
                .zip(outputs)
                .zip(accesses.chain([Access::Random]));
            all.try_for_each(|((record, out), access)| record.copy_to(out, access))
        })
    })?;
    Ok(objects)
}

/// Keeps glibc from returning a freed batch to the kernel, only to fault it in again.
///
/// glibc keeps free memory up to twice the largest block (under 32 MiB) that it has seen freed. This
/// shows it one. Unlike `mallopt`, that leaves its tuning automatic and a user's settings in force.
fn keep_freed_memory(batch: usize) {
    static LARGEST: AtomicUsize = AtomicUsize::new(64 << 10);
    let block = batch.saturating_mul(2).min(31 << 20);
    if cfg!(target_env = "gnu") && LARGEST.fetch_max(block, Relaxed) < block {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(block)));
    }
}

/// A file, and a place in it that moves on. Threads that share it never get the same record.
pub struct InOrder {
    pub file: Arc<RecordFile>,
    /// And whether the file may end there, which it may not where a key has led.
    next: Lock<(Place, bool)>,
}

impl InOrder {
    pub fn new(file: Arc<RecordFile>) -> Self {
        Self {
            file,
            next: Lock::new((Place::at(0, 0), true)),
        }
    }

    pub fn tell(&self, py: Python<'_>) -> u64 {
        self.next.lock(py).0.offset
    }

    #[inline]
    pub fn move_to(&self, py: Python<'_>, place: Place, may_end: bool) {
        *self.next.lock(py) = (place, may_end);
    }

    /// `None` at the end.
    #[inline]
    pub fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        loop {
            let (place, may_end) = *self.next.lock(py);
            if may_end && self.file.ends_at(place.offset).or_raise()? {
                return Ok(None);
            }
            let taken = read(py, &self.file, place, |record| {
                let mut next = self.next.lock(py);
                if next.0 != place {
                    // Another thread has moved it meanwhile.
                    return Ok(None);
                }
                *next = (record.next(), true);
                drop(next);
                copy(py, record, Access::Sequential).map(Some)
            })?;
            if taken.is_some() {
                return Ok(taken);
            }
        }
    }

    /// The record on a line of the index. The one after it comes next.
    #[inline]
    pub fn at<'py>(&self, py: Python<'py>, position: usize) -> PyResult<Bound<'py, PyAny>> {
        self.file.prefetch(position);
        read(py, &self.file, self.file.place(position), |record| {
            self.move_to(py, record.next(), true);
            copy(py, record, Access::Random)
        })
    }
}
