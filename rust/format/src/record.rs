//! One record of a [`RecordFile`].

use std::borrow::Cow;
use std::fmt::Display;
use std::mem::MaybeUninit;

use crate::checksum;
use crate::error::{Error, Result};
use crate::frame::{Frames, Shape};
use crate::record_file::{RecordFile, TWO_CAUSES};
use crate::storage::Chunk;

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub offset: u64,
    /// `usize::MAX` if it is unknown.
    pub position: usize,
    /// Whether the index gave the offset.
    pub is_listed: bool,
}

/// A record whose frames are whole. Its bytes are checked as they are taken.
pub struct Record<'a> {
    pub(crate) file: &'a RecordFile,
    pub(crate) place: Place,
    /// They start with the frames.
    pub(crate) bytes: Chunk<'a>,
    pub(crate) shape: Shape,
    pub(crate) checksum: Option<u32>,
}

impl Record<'_> {
    #[inline]
    pub fn payload_len(&self) -> usize {
        self.shape.payload_len
    }

    pub fn offset(&self) -> u64 {
        self.place.offset
    }

    /// The frames, whose bytes are not checked.
    #[inline]
    pub fn frames(&self) -> Frames<'_> {
        self.shape.over(&self.bytes)
    }

    /// The offset of the record after this one.
    #[inline]
    pub fn end(&self) -> u64 {
        self.place.offset + self.shape.stored_len as u64
    }

    /// Fills all of `out`, which has the payload's length.
    #[inline]
    pub fn copy_to(&self, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.check(self.frames().copy_to(out))
    }

    /// The checked payload, in place unless it is split. Call [`Record::check_intact`] after use.
    pub fn payload(&self) -> Result<Cow<'_, [u8]>> {
        let payload = self.frames().payload();
        self.check(&payload).map(|()| payload)
    }

    /// Fails if the file has shrunk, so that bytes seen in place may have been zeros.
    #[inline]
    pub fn check_intact(&self) -> Result<()> {
        if self.file.storage().is_intact() {
            Ok(())
        } else {
            Err(self.damage(""))
        }
    }

    /// What the `.recx` holds for this record besides its checksum: often nothing.
    pub fn attachment(&self) -> Result<Vec<u8>> {
        self.file.attachment(self.place)
    }

    /// An error that names this record.
    #[cold]
    pub fn damage(&self, cause: impl Display) -> Error {
        self.file.damage(self.place, cause)
    }

    #[inline]
    fn check(&self, payload: &[u8]) -> Result<()> {
        if self
            .checksum
            .is_some_and(|stored| stored != checksum(payload))
        {
            return Err(self.damage(format_args!("the checksum does not match. {TWO_CAUSES}")));
        }
        self.check_intact()
    }
}
