use std::fmt;

/// Why a JPEG was not decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The JPEG may be sound, but needs another decoder.
    Unsupported(&'static str),
    /// The bytes are not a whole, well-formed JPEG.
    Damaged(&'static str),
    /// The image has more than 2^28 pixels.
    TooLarge { width: usize, height: usize },
    /// The region asked for is empty, or reaches outside the image.
    BadRegion,
}

pub(crate) const SHORT_HEADER: Error = Error::Damaged("it ends inside its headers");
pub(crate) const SHORT_SCAN: Error = Error::Damaged("its data ends before the image is complete");
pub(crate) const BAD_CODE: Error = Error::Damaged("its data holds an invalid Huffman code");

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsupported(feature) => write!(f, "unsupported JPEG: {feature}"),
            Self::Damaged(cause) => write!(f, "damaged JPEG: {cause}"),
            Self::TooLarge { width, height } => {
                write!(
                    f,
                    "the JPEG is {width}x{height}, over the limit of 2^28 pixels"
                )
            }
            Self::BadRegion => f.write_str("the region is empty or reaches outside the image"),
        }
    }
}

impl std::error::Error for Error {}
