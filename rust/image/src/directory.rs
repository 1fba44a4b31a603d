//! The first directory of tags in a TIFF, which is also the layout of an EXIF block.
//!
//! The `tiff` crate allocates what a tag declares, and needs an image after the tags.

use tiff::tags::Tag;

const ENTRY_LEN: usize = 12;

pub(crate) struct Entry {
    pub tag: Tag,
    pub count: usize,
    /// The first value, if it is an unsigned integer, and where its lowest byte is.
    pub value: Option<(usize, usize)>,
}

/// `None`, for all entries or for one, where the bytes end too early.
pub(crate) fn entries(bytes: &[u8]) -> Option<impl Iterator<Item = Option<Entry>>> {
    let is_big_endian = bytes.starts_with(b"MM");
    let number = move |at: usize, len: usize| {
        let digits = bytes.get(at..at + len)?.iter();
        let append = |number: usize, &digit: &u8| number << 8 | usize::from(digit);
        Some(match is_big_endian {
            true => digits.fold(0, append),
            false => digits.rfold(0, append),
        })
    };
    let directory = number(4, 4)?;
    Some((0..number(directory, 2)?).map(move |n| {
        let entry = directory + 2 + n * ENTRY_LEN;
        let (count, elsewhere) = (number(entry + 4, 4)?, number(entry + 8, 4)?);
        let len = match number(entry + 2, 2)? {
            1 => Some(1),
            3 => Some(2),
            4 => Some(4),
            _ => None,
        };
        let value = len.and_then(|len| {
            let at = if count * len <= 4 {
                entry + 8
            } else {
                elsewhere
            };
            Some((
                number(at, len)?,
                at + usize::from(is_big_endian) * (len - 1),
            ))
        });
        let tag = Tag::from_u16_exhaustive(number(entry, 2)? as u16);
        Some(Entry { tag, count, value })
    }))
}

/// A tag's first value, and where its lowest byte is.
pub(crate) fn find(bytes: &[u8], tag: Tag) -> Option<(usize, usize)> {
    entries(bytes)?
        .map_while(|entry| entry)
        .find(|entry| entry.tag == tag)?
        .value
}
