use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use image::ImageError;

#[derive(Debug, thiserror::Error)]
pub enum BadImage {
    #[error("not a JPEG, PNG, WebP, BMP, TIFF, GIF or PNM image")]
    Unknown,
    /// A rare variant of a format, such as a TIFF in Lab colours.
    #[error("{0}. {advice}", advice = recio_advice::CONVERT_IMAGES)]
    Unsupported(String),
    #[error("{0}")]
    Broken(String),
    /// It may be sound, but takes this many bytes to decode, which the process may not have.
    #[error("the image needs up to {} MiB, more than this process's memory limit leaves", .0.div_ceil(1 << 20))]
    NoMemory(usize),
}

impl BadImage {
    pub(crate) fn broken(cause: impl Display) -> Self {
        Self::Broken(format!(
            "the image cannot be decoded: {}",
            cause.to_string().trim()
        ))
    }

    pub(crate) fn truncated(format: &str) -> Self {
        Self::Broken(format!("the {format} is truncated"))
    }

    /// Other crates decode untrusted bytes, and their panics must not reach a user.
    pub fn catching<T>(decode: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        catch_unwind(AssertUnwindSafe(decode))
            .unwrap_or_else(|_| Err(Self::broken("its decoder failed")))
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
