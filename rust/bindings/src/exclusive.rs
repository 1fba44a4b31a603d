//! Locks that lean on the GIL: a mutex's two atomic instructions are a fifth of a small write.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use recio_format::Process;

use crate::errors::OrRaise;

/// Is taken and released under the GIL, but may be held while the GIL is not.
pub struct GilLock<T> {
    value: UnsafeCell<T>,
    is_held: AtomicBool,
}

// SAFETY: the module declares that it needs the GIL, which orders every use of `is_held`.
unsafe impl<T: Send> Sync for GilLock<T> {}

/// The token keeps it on its thread, and out of code that runs without the GIL.
pub struct Held<'a, T>(&'a GilLock<T>, Python<'a>);

impl<T> GilLock<T> {
    pub fn new(value: T) -> Self {
        Self {
            value: UnsafeCell::new(value),
            is_held: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn lock<'a>(&'a self, py: Python<'a>) -> Held<'a, T> {
        while self.is_held.load(Relaxed) {
            pause(py);
        }
        self.is_held.store(true, Relaxed);
        Held(self, py)
    }
}

#[cold]
fn pause(py: Python<'_>) {
    py.detach(|| std::thread::sleep(Duration::from_micros(100)));
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: there is one `Held` at a time.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one `Held` at a time.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let Self(lock, _under_the_gil) = self;
        lock.is_held.store(false, Relaxed);
    }
}

/// A writer that threads may share, and that a forked child may not touch.
pub struct Exclusive<W> {
    writer: GilLock<Option<W>>,
    process: Process,
}

impl<W> Exclusive<W> {
    pub fn new(writer: Option<W>) -> Self {
        Self {
            writer: GilLock::new(writer),
            process: Process::current(),
        }
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }

    #[inline]
    pub fn lock<'a>(&'a self, py: Python<'a>) -> PyResult<Held<'a, Option<W>>> {
        if self.is_inherited() {
            return Err(PyRuntimeError::new_err(
                "a writer works only in the process that opened it",
            ));
        }
        Ok(self.writer.lock(py))
    }

    #[inline]
    pub fn with<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut W) -> recio_format::Result<T>,
    ) -> PyResult<T> {
        let outcome = self.lock(py)?.as_mut().map(work);
        outcome
            .ok_or_else(|| PyValueError::new_err("the writer is closed"))?
            .or_raise()
    }
}
