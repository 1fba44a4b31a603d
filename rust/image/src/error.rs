use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};

use image::ImageError;

#[derive(Debug)]
pub enum BadImage {
    /// Not in any format that recio decodes.
    Unknown,
    /// A rare variant of a format, such as a TIFF in Lab colours.
    Unsupported(String),
    Broken(String),
    /// It may be sound, but takes this many bytes to decode, which the process may not have.
    NoMemory(usize),
}

impl BadImage {
    pub(crate) fn broken(cause: impl Display) -> Self {
        Self::Broken(format!(
            "the image cannot be decoded: {}",
            cause.to_string().trim()
        ))
    }

    pub(crate) fn cut_short(format: &str) -> Self {
        Self::Broken(format!("the {format} is cut short"))
    }

    /// Other crates decode untrusted bytes, and their panics must not reach a user.
    pub(crate) fn catching<T>(decode: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        catch_unwind(AssertUnwindSafe(decode))
            .unwrap_or_else(|_| Err(Self::broken("its decoder failed")))
    }
}

impl Display for BadImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("not a JPEG, PNG, WebP, BMP, TIFF, GIF or PNM image"),
            Self::Unsupported(cause) => write!(f, "{cause}. `recio pack` converts such images"),
            Self::Broken(cause) => f.write_str(cause),
            Self::NoMemory(bytes) => write!(
                f,
                "the image needs up to {} MiB, more than this process's memory limit leaves",
                bytes >> 20
            ),
        }
    }
}

impl From<recio_jpeg::Error> for BadImage {
    fn from(error: recio_jpeg::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<ImageError> for BadImage {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Unsupported(_) => Self::Unsupported(error.to_string()),
            _ => Self::broken(error),
        }
    }
}

impl From<tiff::TiffError> for BadImage {
    fn from(error: tiff::TiffError) -> Self {
        match error {
            tiff::TiffError::UnsupportedError(_) => Self::Unsupported(error.to_string()),
            _ => Self::broken(error),
        }
    }
}
