//! The one mapping from Rust errors to Python exceptions.

use std::io::{self, ErrorKind};

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;
use recio_storage::{Error, Noted};

pyo3::import_exception!(recio._errors, CorruptionError);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(to_python)
    }
}

/// A `ValueError`.
#[cold]
pub fn refusal(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

#[cold]
pub fn to_python(error: Error) -> PyErr {
    Python::attach(|py| exception(py, error).unwrap_or_else(|failure| failure))
}

fn exception(py: Python<'_>, error: Error) -> PyResult<PyErr> {
    let message = error.to_string();
    Ok(match error {
        Error::Invalid(_) => PyValueError::new_err(message),
        Error::Corrupt(damage) => {
            let key = damage.key.as_deref().map(recio_format::Key::from_text);
            let key = key.map(|key| crate::keys::to_python(py, key).map(Bound::unbind));
            let path = damage.path.into_os_string();
            CorruptionError::new_err((
                message,
                path,
                key.transpose()?,
                damage.position,
                damage.offset,
            ))
        }
        Error::Io(failure) => {
            let (path, source) = *failure;
            let (source, note) = match source.downcast::<Noted>() {
                Ok(Noted(source, note)) => (source, Some(note)),
                Err(source) => (source, None),
            };
            let source = match raised(py, source) {
                Ok(raised) => {
                    note.map_or(Ok(()), |note| raised.add_note(py, note))?;
                    return Ok(raised);
                }
                Err(source) => source,
            };
            let (errno, text) = if let Some(code) = source.raw_os_error() {
                let suffix = format!(" (os error {code})");
                (code, source.to_string().replace(&suffix, ""))
            } else {
                let name = match source.kind() {
                    ErrorKind::IsADirectory => "EISDIR",
                    ErrorKind::WouldBlock => "EAGAIN",
                    ErrorKind::NotFound => "ENOENT",
                    ErrorKind::PermissionDenied => "EACCES",
                    ErrorKind::OutOfMemory => "ENOMEM",
                    ErrorKind::TimedOut => "ETIMEDOUT",
                    _ => "EIO",
                };
                (
                    py.import("errno")?.getattr(name)?.extract()?,
                    source.to_string(),
                )
            };
            let text = note.map_or(text.clone(), |note| format!("{text}. {note}"));
            // On Windows, the fourth argument is the system's own code, and sets the errno.
            PyOSError::new_err((errno, text, path.into_os_string(), source.raw_os_error()))
        }
    })
}

/// The exception that `error` carries, or that Ctrl-C means if it has ended another thread's wait.
fn raised(py: Python<'_>, error: io::Error) -> Result<PyErr, io::Error> {
    match error.downcast::<PyErr>() {
        Err(error) if error.kind() == ErrorKind::Interrupted && error.raw_os_error().is_none() => {
            Ok((py.check_signals().err()).unwrap_or_else(|| PyKeyboardInterrupt::new_err(())))
        }
        carried => carried,
    }
}

/// Takes a Python exception through Rust code. [`to_python`] gives it back.
#[cold]
pub fn carry(raised: PyErr) -> Error {
    Error::io("".as_ref(), io::Error::other(raised))
}
