//! The header of an image record: `<IfQQ`, then `flag` float32 labels.

use std::fmt::{self, Display};

use crate::field;

pub const LEN: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header<'a> {
    /// The label of a record without a label array.
    pub label: f32,
    /// The label array: little-endian float32, empty when the flag is 0.
    pub array: &'a [u8],
    pub id: u64,
    pub id2: u64,
}

/// A record too short for the header that it declares.
#[derive(Debug)]
pub struct TooShort {
    len: usize,
    needed: u64,
}

impl Display for TooShort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { len, needed } = self;
        write!(
            f,
            "not an image record: it has {len} bytes, and its header and labels need {needed}"
        )
    }
}

impl<'a> Header<'a> {
    /// Splits a record into its header and the bytes after it.
    pub fn parse(record: &'a [u8]) -> Result<(Self, &'a [u8]), TooShort> {
        let flag = record.first_chunk().copied().map_or(0, u32::from_le_bytes);
        let flag = if record.len() < LEN { 0 } else { flag };
        let (len, needed) = (record.len(), LEN as u64 + 4 * u64::from(flag));
        if needed > len as u64 {
            return Err(TooShort { len, needed });
        }
        let (head, rest) = record.split_at(needed as usize);
        let header = Self {
            label: f32::from_le_bytes(field(head, 4)),
            id: u64::from_le_bytes(field(head, 8)),
            id2: u64::from_le_bytes(field(head, 16)),
            array: &head[LEN..],
        };
        Ok((header, rest))
    }

    pub fn flag(&self) -> usize {
        self.array.len() / 4
    }

    /// Every label: the array, or else the single one.
    pub fn labels(&self) -> impl Iterator<Item = f32> + 'a {
        let array = self.array.as_chunks().0.iter();
        let single = self.array.is_empty().then_some(self.label);
        array.map(|bytes| f32::from_le_bytes(*bytes)).chain(single)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [
            &(self.flag() as u32).to_le_bytes()[..],
            &self.label.to_le_bytes(),
            &self.id.to_le_bytes(),
            &self.id2.to_le_bytes(),
            self.array,
        ]
        .concat()
    }
}

/// The lengths of the header and of each object, if `labels` have the form of a detection label:
/// `A B [extras] (class xmin ymin xmax ymax [extras])*`.
pub fn detection_layout(labels: &[f32]) -> Option<(usize, usize)> {
    let whole =
        |label: f32, least| (label.fract() == 0.0 && label >= least).then_some(label as usize);
    let (head, object) = (whole(*labels.first()?, 2.0)?, whole(*labels.get(1)?, 5.0)?);
    let objects = labels.len().checked_sub(head)?;
    (objects > 0 && objects.is_multiple_of(object)).then_some((head, object))
}
