//! One `.rec` with its index and checksums, open for reading. Immutable, so it needs no lock.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Corruption, Error, Result};
use crate::excerpt::Excerpt;
use crate::fetch::{Fetched, Memory};
use crate::frame::{Fault, Frames, Shape};
use crate::idx::Index;
use crate::keys::{Key, Keys};
use crate::parts::Parts;
use crate::record::{Place, Record};
use crate::recx::{Entry, Layout, Recx};
use crate::storage::{self, Chunk, Storage};

const CHECK_IT: &str = "`recio verify` shows what is damaged, and `recio repair` saves the rest";
pub(crate) const TWO_CAUSES: &str = "Either the data is damaged, or another tool rewrote the .rec and left \
                          the old .recx. Run `recio verify`";

pub struct RecordFile {
    pub(crate) rec: Storage,
    pub(crate) recx: Option<(Storage, Layout)>,
    pub(crate) index: Arc<Index>,
    pub(crate) parts: Parts,
    pub(crate) memory: Memory,
    /// Set if `index` holds only some lines of the file's index.
    pub(crate) excerpt: Option<Excerpt>,
}

impl RecordFile {
    pub(crate) fn in_whole_index(&self, position: usize) -> usize {
        position.saturating_add(self.excerpt.as_ref().map_or(0, |excerpt| excerpt.first))
    }

    pub fn path(&self) -> &Path {
        self.rec.path()
    }

    /// Whether a read may wait for the network.
    #[inline]
    pub fn is_remote(&self) -> bool {
        self.rec.object().is_some()
    }

    #[inline]
    pub fn storage(&self) -> &Storage {
        &self.rec
    }

    #[inline]
    pub fn recx(&self) -> Option<Recx<'_>> {
        let (side, layout) = self.recx.as_ref()?;
        Some(layout.over(side.bytes_from(0)))
    }

    #[inline]
    pub fn offsets(&self) -> &[u64] {
        &self.index.offsets
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn shared_index(&self) -> Arc<Index> {
        Arc::clone(&self.index)
    }

    #[inline]
    pub fn known_keys(&self) -> Option<&Keys> {
        (self.index.keys.len() == self.index.offsets.len()).then_some(&self.index.keys)
    }

    #[inline]
    pub fn keys(&self) -> Result<&Keys> {
        self.known_keys().ok_or_else(|| {
            let cause = "its keys are unknown because it has no .idx. `recio index` builds one";
            Error::invalid(self.path(), cause)
        })
    }

    /// Starts loading the record at `position` into the cache.
    #[inline]
    pub fn prefetch(&self, position: usize) {
        self.prefetched(position);
    }

    pub(crate) fn attachment(&self, place: Place) -> Result<Vec<u8>> {
        // From an object store they would cost a second request for each record.
        let Some((side, layout)) = self.recx.as_ref().filter(|_| !self.is_remote()) else {
            return Ok(Vec::new());
        };
        let attachment = layout
            .over(side.bytes_from(0))
            .attachment(self.entry(place)?)
            .map(<[u8]>::to_vec);
        side.check()?;
        let cause = "its entry points in the .recx are damaged. `recio index` rebuilds them";
        attachment.ok_or_else(|| self.damage(place, cause))
    }

    #[inline]
    fn prefetched(&self, position: usize) -> &[u8] {
        let offset = self.index.offsets[position];
        let next = self.index.offsets.get(position + 1).unwrap_or(&0);
        let bytes = self.rec.bytes_from(offset);
        storage::prefetch(bytes, (next.wrapping_sub(offset) as usize).min(1024) + 63);
        bytes
    }

    /// The record on line `position` of the index, which must exist.
    #[inline]
    pub fn record(&self, position: usize) -> Result<Record<'_>> {
        self.fetched_record(position, None)
    }

    /// The checked payload of a short, mapped, unsplit record, at two thirds of a [`Record`]'s cost.
    ///
    /// For `None`, use [`RecordFile::record`], which also names any fault. Check the storage after.
    #[inline(always)]
    pub fn short_payload(&self, position: usize) -> Option<&[u8]> {
        const SHORT: usize = 1 << 10;
        let offset = self.index.offsets[position];
        let payload = Frames::parse(self.prefetched(position))
            .ok()?
            .contiguous()?;
        let is_sound = || {
            let entry = self.entry(Place {
                offset,
                position,
                is_listed: true,
            });
            entry.is_ok_and(|entry| entry.checksum == crate::checksum(payload))
        };
        (payload.len() <= SHORT && offset.is_multiple_of(4) && (self.recx.is_none() || is_sound()))
            .then_some(payload)
    }

    /// [`RecordFile::record`], with what `fetch` gave for it.
    #[inline]
    pub fn fetched_record(&self, position: usize, fetched: Fetched) -> Result<Record<'_>> {
        let place = Place {
            offset: self.index.offsets[position],
            position,
            is_listed: true,
        };
        let bytes = match (self.rec.object(), fetched) {
            (None, _) => Chunk::Mapped(self.prefetched(position)),
            (_, Some(bytes)) => Chunk::Fetched(bytes.into()),
            (Some(object), None) => {
                Chunk::Fetched(self.fetch_one(object, self.extent(position))?.into())
            }
        };
        self.record_at(place, bytes)
    }

    /// The record at `offset`, which is probably the `number`th. `None` at a clean end.
    #[inline]
    pub fn next_record(&self, offset: u64, number: usize) -> Result<Option<Record<'_>>> {
        if offset == self.rec.len() {
            return self.check_length().map(|()| None);
        }
        self.record_at_offset(offset, number).map(Some)
    }

    #[inline]
    pub fn record_at_offset(&self, offset: u64, number: usize) -> Result<Record<'_>> {
        let place = Place {
            offset,
            position: number,
            is_listed: false,
        };
        let guess = offset..offset.saturating_add(64 << 10);
        let bytes = match self.rec.object() {
            Some(object) => Chunk::Fetched(self.fetch_one(object, guess)?.into()),
            None => Chunk::Mapped(self.rec.bytes_from(offset)),
        };
        self.record_at(place, bytes)
    }

    /// Every record of the file, with its key if the index gives it exactly one.
    ///
    /// It fails, and then ends, at damage or at a line of the index that misses a record.
    pub fn in_file_order(&self) -> impl Iterator<Item = Result<(Record<'_>, Option<Key<'_>>)>> {
        let mut lines: Vec<u32> = (0..self.offsets().len() as u32).collect();
        lines.sort_by_key(|&line| self.offsets()[line as usize]);
        let mut lines = lines.into_iter().map(|line| line as usize).peekable();
        let mut step = move |offset, number| {
            let record = self.next_record(offset, number)?;
            let end = record.as_ref().map_or(u64::MAX, Record::end);
            let (mut key, mut is_unique) = (None, true);
            while let Some(line) = lines.next_if(|&line| self.offsets()[line] < end) {
                let listed = self.record(line)?;
                if listed.offset() != offset {
                    return Err(self.bad_frame(listed.place, Fault::NotAStart));
                }
                let listed = self.listed_key(listed.place);
                is_unique &= key.is_none() || key == listed;
                key = listed;
            }
            Ok(record.map(|record| (record, key.filter(|_| is_unique))))
        };
        let mut next = Some((0, 0));
        std::iter::from_fn(move || {
            let (offset, number) = next.take()?;
            let keyed = step(offset, number).transpose()?;
            next = keyed
                .as_ref()
                .ok()
                .map(|(record, _)| (record.end(), number + 1));
            Some(keyed)
        })
    }

    /// Fails unless the file is as long as its side files say.
    pub fn check_length(&self) -> Result<()> {
        if let Some((_, layout)) = &self.recx
            && layout.rec_len != self.rec.len()
        {
            return Err(self.wrong_length(layout));
        }
        match self.offsets().iter().position(|&at| at >= self.rec.len()) {
            Some(position) => self.record(position).map(drop),
            None => Ok(()),
        }
    }

    #[inline(always)]
    fn record_at<'a>(&'a self, place: Place, bytes: Chunk<'a>) -> Result<Record<'a>> {
        let frames = match Frames::parse(&bytes) {
            Ok(frames) if place.offset.is_multiple_of(4) => frames,
            Ok(_) => return Err(self.bad_frame(place, Fault::NotAStart)),
            Err(fault) => return Err(self.bad_frame(place, fault)),
        };
        let checksum = match self.recx {
            Some(_) => Some(self.entry(place)?.checksum),
            None => None,
        };
        let (shape, is_split) = (Shape::of(frames), frames.is_split());
        let record = Record {
            file: self,
            place,
            bytes,
            shape,
            checksum,
        };
        if is_split {
            return self.join_parts(record);
        }
        Ok(record)
    }

    #[cold]
    fn join_parts<'a>(&'a self, record: Record<'a>) -> Result<Record<'a>> {
        let joined = self.parts.join(record.frames(), &self.rec)?;
        let frames = joined.map_err(|fault| record.damage(fault))?;
        if frames.payload_len() == record.payload_len() {
            return Ok(record);
        }
        // The checksum is of the record as it reads on its own.
        record.payload()?;
        Ok(Record {
            shape: Shape::of(frames),
            checksum: None,
            ..record
        })
    }

    fn entry(&self, place: Place) -> Result<Entry<'_>> {
        let listed = self.listed_key(place);
        let entry = self
            .recx()
            .and_then(|recx| recx.find(place.offset, self.in_whole_index(place.position)));
        match entry.map(|entry| (entry, entry.key.zip(listed))) {
            Some((_, Some((recorded, listed)))) if recorded != listed => {
                let cause = format!(
                    "the .recx has key {recorded} at this offset, so the .idx is probably another \
                     file's. If it is not: {TWO_CAUSES}"
                );
                Err(self.damage(place, cause))
            }
            Some((entry, _)) => Ok(entry),
            None => Err(self.damage(
                place,
                format!("the .recx lists no record here. {TWO_CAUSES}"),
            )),
        }
    }

    #[inline]
    fn listed_key(&self, place: Place) -> Option<Key<'_>> {
        let keys = self.known_keys().filter(|_| place.is_listed)?;
        Some(keys.get(place.position))
    }

    #[cold]
    fn bad_frame(&self, place: Place, fault: Fault) -> Error {
        let hint = match fault {
            Fault::NotAStart if place.is_listed => {
                ", so the .idx is another file's or the data is damaged"
            }
            _ => "",
        };
        self.damage(place, format!("{fault}{hint}. {CHECK_IT}"))
    }

    #[cold]
    pub(crate) fn damage(&self, place: Place, cause: impl Display) -> Error {
        // Zeros from a file that has shrunk look like any other damage.
        let side = self.recx.as_ref().map(|(side, _)| side);
        let shrunk = [Some(&self.rec), side]
            .into_iter()
            .flatten()
            .find(|s| !s.is_intact());
        let mut damage =
            shrunk.map_or_else(|| Corruption::new(self.path(), cause), Storage::shrunk);
        damage.key = self.listed_key(place).map(|key| key.to_string());
        damage.position =
            Some(self.in_whole_index(place.position)).filter(|&position| position != usize::MAX);
        damage.at(place.offset).into()
    }

    pub(crate) fn wrong_length(&self, layout: &Layout) -> Error {
        let (now, then) = (self.rec.len(), layout.rec_len);
        let cause = format!("the file has {now} bytes, and its .recx expects {then}. {TWO_CAUSES}");
        Corruption::new(self.path(), cause).at(now.min(then)).into()
    }
}
