//! One `.rec` with its index and checksums, open for reading. Immutable, so it needs no lock.

use std::borrow::Cow;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Corruption, Error, Result, optional};
use crate::excerpt::Excerpt;
use crate::files::{IDX, RECX, beside};
use crate::frame::{Fault, Frames};
use crate::idx::{self, Index};
use crate::keys::{Key, Keys};
use crate::parts::Parts;
use crate::recx::{Entry, Layout, Recx};
use crate::storage::{self, Storage};
use crate::{checksum, mistaken, publish};

const CHECK_IT: &str = "`recio verify` shows what is damaged, and `recio repair` saves the rest";
const TWO_CAUSES: &str = "Either the data is damaged, or another tool rewrote the .rec and left \
                          the old .recx. Run `recio verify`";

/// Where the list of records comes from.
#[derive(Clone, Copy)]
pub enum IndexSource<'a> {
    /// The `.idx` beside the file, else the `.recx`, else a scan.
    Beside,
    File(&'a Path),
    /// The same, but a key such as `3.0` stays text.
    VerbatimFile(&'a Path),
    /// No list: records are read by offset.
    Nothing,
}

pub struct RecordFile {
    rec: Storage,
    recx: Option<(Storage, Layout)>,
    index: Arc<Index>,
    parts: Parts,
    /// Set if `index` holds only some lines of the file's index.
    pub(crate) excerpt: Option<Excerpt>,
}

impl RecordFile {
    /// With `checksums` false, any `.recx` is ignored.
    pub fn open(path: &Path, source: IndexSource<'_>, checksums: bool) -> Result<Self> {
        let file = publish::open_consistently(path, || {
            let rec = Storage::open(path)?;
            mistaken::refuse(path, rec.bytes_from(0))?;
            let mut file = Self {
                rec,
                parts: Parts::default(),
                recx: if checksums { open_recx(path)? } else { None },
                index: Arc::default(),
                excerpt: None,
            };
            file.index = Arc::new(file.load_index(source)?);
            Ok(file)
        });
        storage::distrust_signal_handler();
        file
    }

    /// Opens the file with lines that another process has read, so without parsing or scanning.
    pub fn open_excerpt(
        path: &Path,
        lines: Index,
        excerpt: Excerpt,
        checksums: bool,
    ) -> Result<Self> {
        let mut file = Self::open(path, IndexSource::Nothing, checksums)?;
        (file.index, file.excerpt) = (Arc::new(lines), Some(excerpt));
        Ok(file)
    }

    fn in_whole_index(&self, position: usize) -> usize {
        position.saturating_add(self.excerpt.as_ref().map_or(0, |excerpt| excerpt.first))
    }

    pub(crate) fn load_index(&self, source: IndexSource<'_>) -> Result<Index> {
        let text = match source {
            IndexSource::Nothing => return Ok(Index::default()),
            IndexSource::File(path) | IndexSource::VerbatimFile(path) => Storage::open(path)?,
            IndexSource::Beside => match optional(Storage::open(&beside(self.path(), IDX)))? {
                Some(text) => text,
                None => return self.find_records(),
            },
        };
        let parsed = idx::parse(text.bytes_from(0)).and_then(|index| {
            let rec = self.rec.bytes_from(0);
            if index.offsets.is_empty() && !rec.is_empty() && matches!(source, IndexSource::Beside)
            {
                return Err("line 1 is missing, so it lists none of the records".into());
            }
            // A `.recx` would catch the wrong record by its key.
            if self.recx.is_none() && idx::may_be_cut(text.bytes_from(0), &index, rec) {
                return Err(
                    "its last line has no line end, so the offset there may be cut short".into(),
                );
            }
            Ok(index)
        });
        text.check()?;
        if let Ok(index) = &parsed {
            mistaken::refuse_index(text.path(), text.bytes_from(0), index)?;
        }
        let mut index = parsed.map_err(|cause| {
            let cause =
                format!("{cause}. Mend the line, or rebuild the file with `recio index --force`");
            Corruption::new(text.path(), cause)
        })?;
        let is_recorded_so = |offset| {
            let entry = self.recx().and_then(|recx| recx.find(offset, 0));
            entry.is_some_and(|entry| entry.key == Some(index.keys.get(0)))
        };
        if !matches!(source, IndexSource::VerbatimFile(_))
            && !index.offsets.first().copied().is_some_and(is_recorded_so)
        {
            idx::restore_integers(&mut index.keys);
        }
        Ok(index)
    }

    fn find_records(&self) -> Result<Index> {
        if let Some((side, layout)) = &self.recx {
            if self.rec.len() > layout.rec_len {
                return Err(self.wrong_length(layout));
            }
            let index = layout.over(side.bytes_from(0)).to_index();
            side.check()?;
            return index.ok_or_else(|| damaged_recx(side.path(), "its table is damaged"));
        }
        let (mut index, mut offset) = (Index::default(), 0);
        while let Some(record) = self.next_record(offset, index.offsets.len())? {
            index.offsets.push(offset);
            offset = record.end();
        }
        Ok(index)
    }

    /// Lists the records that come before the first damage, and ignores the side files.
    pub fn open_whole_start(path: &Path) -> Result<Self> {
        let mut file = Self::open(path, IndexSource::Nothing, false)?;
        let records = file.in_file_order().map_while(Result::ok);
        let offsets = records.map(|(record, _)| record.offset()).collect();
        file.index = Arc::new(Index {
            offsets,
            keys: Keys::default(),
        });
        Ok(file)
    }

    /// Has split records read as SageMaker's writers mean them, even if the file does not show it.
    pub fn concatenate_parts(mut self, concatenate: bool) -> Self {
        self.parts = Parts::new(concatenate);
        self
    }

    pub fn path(&self) -> &Path {
        self.rec.path()
    }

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

    /// Tells this data from other data at the same path, without reading much of it.
    ///
    /// With `use_recx` it covers every checksum, but changes when the `.recx` is rebuilt. Saved
    /// loader states hold the value without, so that one must stay the same in every release.
    pub fn fingerprint(&self, use_recx: bool) -> Result<u64> {
        self.fingerprint_of(0..self.offsets().len(), use_recx)
    }

    /// The same, of the file's length and some `positions`, which must exist.
    pub fn fingerprint_of(&self, positions: Range<usize>, use_recx: bool) -> Result<u64> {
        const SAMPLES: usize = 16;
        let count = positions.len();
        let (offsets, mut summary) = (self.offsets(), Vec::new());
        summary.extend(self.rec.len().to_le_bytes());
        if let Some((_, layout)) = self.recx.as_ref().filter(|_| use_recx) {
            summary.extend(layout.table_checksum.to_le_bytes());
        }
        for position in positions.rev().step_by(count / SAMPLES + 1) {
            summary.extend(offsets[position].to_le_bytes());
            summary.extend(self.rec.bytes_from(offsets[position]).iter().take(1024));
            if let Some(keys) = self.known_keys() {
                keys.get(position).write_to(&mut summary);
            }
        }
        self.rec.check()?;
        storage::distrust_signal_handler();
        Ok((count as u64) << 32 | u64::from(checksum(&summary)))
    }

    /// Starts loading the record at `position` into the cache.
    #[inline]
    pub fn prefetch(&self, position: usize) {
        self.prefetched(position);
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
        let place = Place {
            offset: self.index.offsets[position],
            position,
            is_listed: true,
        };
        self.record_at(place, self.prefetched(position))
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
        self.record_at(place, self.rec.bytes_from(offset))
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
            let end = record.map_or(u64::MAX, |record| record.end());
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
    fn record_at<'a>(&'a self, place: Place, bytes: &'a [u8]) -> Result<Record<'a>> {
        let frames = match Frames::parse(bytes) {
            Ok(frames) if place.offset.is_multiple_of(4) => frames,
            Ok(_) => return Err(self.bad_frame(place, Fault::NotAStart)),
            Err(fault) => return Err(self.bad_frame(place, fault)),
        };
        let checksum = match self.recx {
            Some(_) => Some(self.entry(place)?.checksum),
            None => None,
        };
        let record = Record {
            file: self,
            place,
            frames,
            checksum,
        };
        if frames.is_split() {
            return self.join_parts(record);
        }
        Ok(record)
    }

    #[cold]
    fn join_parts<'a>(&'a self, record: Record<'a>) -> Result<Record<'a>> {
        let joined = self.parts.join(record.frames, self.rec.bytes_from(0));
        let frames = joined.map_err(|fault| record.damage(fault))?;
        if frames.payload_len() == record.payload_len() {
            return Ok(record);
        }
        // The checksum is of the record as it reads on its own.
        record.payload()?;
        Ok(Record {
            frames,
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
    fn damage(&self, place: Place, cause: impl Display) -> Error {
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

    fn wrong_length(&self, layout: &Layout) -> Error {
        let (now, then) = (self.rec.len(), layout.rec_len);
        let cause = format!("the file has {now} bytes, and its .recx expects {then}. {TWO_CAUSES}");
        Corruption::new(self.path(), cause).at(now.min(then)).into()
    }
}

fn open_recx(rec: &Path) -> Result<Option<(Storage, Layout)>> {
    let Some(side) = optional(Storage::open(&beside(rec, RECX)))? else {
        return Ok(None);
    };
    let layout = Layout::parse(side.bytes_from(0));
    side.check()?;
    let layout = layout.map_err(|cause| damaged_recx(side.path(), cause))?;
    Ok(Some((side, layout)))
}

pub(crate) fn damaged_recx(side: &Path, cause: impl Display) -> Error {
    let cause = format!("{cause}. `recio index --accept-changed` rebuilds it from the .rec");
    Corruption::new(side, cause).into()
}

#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    /// `usize::MAX` if it is unknown.
    position: usize,
    /// Whether the index gave the offset.
    is_listed: bool,
}

/// A record whose frames are whole. Its bytes are checked as they are taken.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    file: &'a RecordFile,
    place: Place,
    frames: Frames<'a>,
    checksum: Option<u32>,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn payload_len(&self) -> usize {
        self.frames.payload_len()
    }

    pub fn offset(&self) -> u64 {
        self.place.offset
    }

    /// The frames, whose bytes are not checked.
    pub fn frames(&self) -> Frames<'a> {
        self.frames
    }

    pub(crate) fn checksum(&self) -> Option<u32> {
        self.checksum
    }

    /// The offset of the record after this one.
    #[inline]
    pub fn end(&self) -> u64 {
        self.place.offset + self.frames.stored().len() as u64
    }

    /// Fills all of `out`, which has the payload's length.
    #[inline]
    pub fn copy_to(&self, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.check(self.frames.copy_to(out))
    }

    /// The checked payload, in place unless it is split. Call [`Record::check_intact`] after use.
    pub fn payload(&self) -> Result<Cow<'a, [u8]>> {
        let payload = self.frames.payload();
        self.check(&payload).map(|()| payload)
    }

    /// Fails if the file has shrunk, so that bytes seen in place may have been zeros.
    #[inline]
    pub fn check_intact(&self) -> Result<()> {
        if self.file.rec.is_intact() {
            Ok(())
        } else {
            Err(self.damage(""))
        }
    }

    /// What the `.recx` holds for this record besides its checksum: often nothing.
    pub fn attachment(&self) -> Result<Vec<u8>> {
        let Some((side, layout)) = &self.file.recx else {
            return Ok(Vec::new());
        };
        let entry = self.file.entry(self.place)?;
        let attachment = layout
            .over(side.bytes_from(0))
            .attachment(entry)
            .map(<[u8]>::to_vec);
        side.check()?;
        attachment.ok_or_else(|| {
            self.damage("its entry points in the .recx are damaged. `recio index` rebuilds them")
        })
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
