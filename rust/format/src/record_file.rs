//! One `.rec` with its index and checksums, open for reading. Immutable, so it needs no lock.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Corruption, Error, Result, optional};
use crate::excerpt::Excerpt;
use crate::fetch::{Fetched, Memory};
use crate::files::{IDX, RECX, beside};
use crate::frame::{Fault, Frames, Shape};
use crate::idx::{self, Index};
use crate::keys::{Key, Keys};
use crate::parts::Parts;
use crate::record::{Place, Record};
use crate::recx::{self, Entry, Layout, Recx};
use crate::storage::{self, Chunk, Storage};
use crate::{mistaken, publish};

const CHECK_IT: &str = "`recio verify` shows what is damaged, and `recio repair` saves the rest";
pub(crate) const TWO_CAUSES: &str = "Either the data is damaged, or another tool rewrote the .rec and left \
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
    pub(crate) recx: Option<(Storage, Layout)>,
    index: Arc<Index>,
    parts: Parts,
    pub(crate) memory: Memory,
    /// Set if `index` holds only some lines of the file's index.
    pub(crate) excerpt: Option<Excerpt>,
}

impl RecordFile {
    /// With `checksums` false, any `.recx` is ignored.
    pub fn open(path: &Path, source: IndexSource<'_>, checksums: bool) -> Result<Self> {
        Self::open_in(Storage::open_lazily, path, source, checksums)
    }

    pub(crate) fn open_in(
        storage: fn(&Path) -> Result<Storage>,
        path: &Path,
        source: IndexSource<'_>,
        checksums: bool,
    ) -> Result<Self> {
        let file = publish::open_consistently(path, || {
            let rec = storage(path)?;
            mistaken::refuse(path, &rec.read([0..512; 1])?[0])?;
            let recx = checksums.then(|| optional(storage(&beside(path, RECX))));
            let mut file = Self {
                rec,
                parts: Parts::default(),
                memory: Memory::new(),
                recx: recx.transpose()?.flatten().map(open_recx).transpose()?,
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
            if index.offsets.is_empty()
                && !self.rec.is_empty()
                && matches!(source, IndexSource::Beside)
            {
                return Err("line 1 is missing, so it lists none of the records".into());
            }
            // A `.recx` would catch the wrong record by its key.
            if self.recx.is_none() && idx::may_be_cut(text.bytes_from(0), &index, &self.rec) {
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

    /// Waits for the start of the record, and requests what lies past the first `requested` bytes.
    #[inline]
    pub(crate) fn touch(&self, position: usize, requested: Option<u64>) {
        let offset = self.index.offsets[position];
        let frames = std::hint::black_box(Frames::parse(self.rec.bytes_from(offset)));
        if let (Ok(frames), Some(requested)) = (frames, requested)
            && frames.stored().len() as u64 > requested
        {
            self.rec.request(vec![
                offset + requested
                    ..offset + frames.stored().len() as u64;
                1
            ]);
        }
    }

    pub(crate) fn request_attachments(&self, positions: impl Iterator<Item = usize>) {
        if let (Some((side, _)), Some(recx), false) = (&self.recx, self.recx(), self.is_remote()) {
            let entries = positions.filter_map(|position| {
                recx.find(self.offsets()[position], self.in_whole_index(position))
            });
            side.request(entries.map(|entry| recx.attachment_range(entry)).collect());
        }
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

    fn wrong_length(&self, layout: &Layout) -> Error {
        let (now, then) = (self.rec.len(), layout.rec_len);
        let cause = format!("the file has {now} bytes, and its .recx expects {then}. {TWO_CAUSES}");
        Corruption::new(self.path(), cause).at(now.min(then)).into()
    }
}

fn open_recx(mut side: Storage) -> Result<(Storage, Layout)> {
    if let Some(object) = side.object() {
        // Without the attachments, which are most of it.
        let [header] = side.read([0..recx::HEADER_LEN as u64; 1])?;
        let parts = [
            0..recx::HEADER_LEN as u64,
            recx::table_start(&header)..u64::MAX,
        ];
        side = Storage::map(side.path(), &object.download(&parts)?)?;
    }
    let layout = Layout::parse(side.bytes_from(0));
    side.check()?;
    let layout = layout.map_err(|cause| damaged_recx(side.path(), cause))?;
    Ok((side, layout))
}

pub(crate) fn damaged_recx(side: &Path, cause: impl Display) -> Error {
    let cause = format!("{cause}. `recio index --accept-changed` rebuilds it from the .rec");
    Corruption::new(side, cause).into()
}
