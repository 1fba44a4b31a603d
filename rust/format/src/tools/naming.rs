//! Keys for records that no side file names.

use super::Images;
use crate::header::Header;
use crate::keys::{Key, Keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeySource {
    Idx,
    Recx,
    /// The `id` of each header.
    Ids,
    /// Images from 1, then key 0 and the identities, as a face set has them.
    FaceLayout,
    Positions,
}

/// What a record says about its own key.
#[derive(Clone, Copy)]
pub(super) struct Clue {
    pub id: Option<i64>,
    /// The first key and the end of the range, in a face set's key 0 or identity record.
    pub range: Option<(f32, f32)>,
    pub has_two_labels: bool,
}

/// Key 0 and the identity records of a face set have a range for a label, and no image.
pub(super) fn is_face_range(header: &Header<'_>, body: &[u8]) -> bool {
    body.is_empty() && header.flag() == 2
}

impl Clue {
    #[inline]
    pub fn of(payload: &[u8], images: &dyn Images) -> Self {
        let parsed = Header::parse(payload).ok();
        // Many raw records parse as a header, but few of them with an `id2` of 0.
        let header =
            parsed.filter(|(header, body)| header.id2 == 0 || images.format(body).is_some());
        let range = parsed.filter(|(header, body)| is_face_range(header, body));
        Self {
            id: header.and_then(|(header, _)| header.id.try_into().ok()),
            range: range.and_then(|(header, _)| header.labels().next().zip(header.labels().nth(1))),
            has_two_labels: header.is_some_and(|(header, _)| header.flag() == 2),
        }
    }
}

pub(super) fn collect<'a>(keys: impl Iterator<Item = Key<'a>>) -> Keys {
    let mut column = Keys::default();
    keys.for_each(|key| column.push(key));
    column.refresh();
    column
}

/// The headers' ids, if every record has its own.
pub(super) fn unique_ids(clues: &[Clue]) -> Option<Keys> {
    let ids = collect(clues.iter().map_while(|clue| clue.id.map(Key::Int)));
    let is_unique = |(position, id)| ids.find(id) == Some(position);
    let are_keys = ids.len() == clues.len() && ids.iter().enumerate().all(is_unique);
    are_keys.then_some(ids)
}

/// A key for each record, from the records alone.
pub(super) fn from_clues(clues: &[Clue]) -> (Keys, KeySource) {
    if let Some(ids) = unique_ids(clues) {
        return (ids, KeySource::Ids);
    }
    let images = clues.iter().filter(|clue| clue.range.is_none()).count() as i64;
    let is_key_0 = |clue: &Clue| {
        clue.range
            .is_some_and(|range| range.0 == (images + 1) as f32)
    };
    let Some(key_0) = clues.iter().rposition(is_key_0).filter(|_| images > 0) else {
        let positions = (0..clues.len() as i64).map(Key::Int);
        return (collect(positions), KeySource::Positions);
    };
    let mut last = [0, images];
    let keys = clues.iter().enumerate().map(|(position, clue)| {
        if position == key_0 {
            return Key::Int(0);
        }
        let last = &mut last[usize::from(clue.range.is_some())];
        *last += 1;
        Key::Int(*last)
    });
    (collect(keys), KeySource::FaceLayout)
}

/// Gives each record without a key an integer above all of `taken`.
pub(super) fn fill_gaps<'a>(
    keys: impl Iterator<Item = Option<Key<'a>>>,
    taken: impl Iterator<Item = Key<'a>>,
) -> Keys {
    let number = |key| match key {
        Key::Int(number) => number,
        Key::Text(_) => -1,
    };
    let mut last = taken.map(number).fold(-1, i64::max);
    collect(keys.map(|key| {
        key.unwrap_or_else(|| {
            last = last.wrapping_add(1);
            Key::Int(last)
        })
    }))
}
