//! Gets records from a cold disk or an object store, many at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::frame::{Fault, Frames, Walk};
use crate::record_file::RecordFile;
use crate::remote::Bytes;
use crate::storage::Object;
use crate::{Record, threads};

/// The gap to the next listed record may hold unlisted ones, so only this much is read on trust.
const LONGEST_GUESS: u64 = 256 << 10;
const LONGEST_READ_AHEAD: usize = 32 << 20;
const FILES_AT_ONCE: usize = 32;

/// Asking the kernel for each record costs ten times a cached read of a small one. So it is done
/// only for this many batches after opening a file, or after a wait for the disk.
const COLD_FOR_BATCHES: u8 = 4;
static COLD_BATCHES: AtomicU8 = AtomicU8::new(0);
const GROUP: usize = 32;
const SLOW_GROUP: Duration = Duration::from_micros(100);

/// A record's frames from an object store. A mapped file needs none.
pub type Fetched = Option<Bytes>;

/// What a file remembers between reads. No thread ever waits for it, so it is safe under `fork`.
pub(crate) struct Memory {
    /// The offsets in order, or nothing if the index has them so.
    sorted: OnceLock<Vec<u64>>,
    /// The last bytes that were read ahead, and their offset.
    ahead: Mutex<(Bytes, u64)>,
}

impl Memory {
    pub fn new() -> Self {
        COLD_BATCHES.store(COLD_FOR_BATCHES, Relaxed);
        Self {
            sorted: OnceLock::new(),
            ahead: Mutex::default(),
        }
    }
}

pub fn is_disk_cold() -> bool {
    COLD_BATCHES.load(Relaxed) > 0
}

impl RecordFile {
    /// The bytes that the record at `position` probably takes.
    pub(crate) fn extent(&self, position: usize) -> Range<u64> {
        let (offsets, offset) = (self.offsets(), self.offsets()[position]);
        if self.memory.sorted.get().is_none() {
            let mut sorted = if offsets.is_sorted() {
                Vec::new()
            } else {
                offsets.to_vec()
            };
            sorted.sort_unstable();
            let _ = self.memory.sorted.set(sorted);
        }
        let next = match self.memory.sorted.get().filter(|sorted| !sorted.is_empty()) {
            Some(sorted) => sorted.get(sorted.partition_point(|&other| other <= offset)),
            None => offsets[position..]
                .iter()
                .take(64)
                .find(|&&other| other > offset),
        };
        offset
            ..offset
                .saturating_add(LONGEST_GUESS)
                .min(*next.unwrap_or(&u64::MAX))
    }

    /// Bytes that start with the record at `guess`. Reads in file order fetch ever more at once.
    pub(crate) fn fetch_one(&self, object: &Object, mut guess: Range<u64>) -> Result<Bytes> {
        let (ahead, start) = self
            .memory
            .ahead
            .try_lock()
            .map(|ahead| ahead.clone())
            .unwrap_or_default();
        if let Some(at) = guess
            .start
            .checked_sub(start)
            .filter(|&at| at <= ahead.len() as u64)
        {
            let rest = ahead.slice(at as usize..);
            if !matches!(Frames::parse(&rest), Err(Fault::Cut)) {
                return Ok(rest);
            }
            guess.end = guess
                .end
                .max(guess.start + LONGEST_READ_AHEAD.min(4 * ahead.len()) as u64);
        }
        let start = guess.start;
        let bytes = whole_records(object, vec![guess])?.remove(0);
        if let Ok(mut ahead) = self.memory.ahead.try_lock() {
            *ahead = (bytes.clone(), start);
        }
        Ok(bytes)
    }

    /// Waits for the start of the record, and requests what lies past the first `requested` bytes.
    #[inline]
    fn touch(&self, position: usize, requested: Option<u64>) {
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

    fn request_attachments(&self, positions: impl Iterator<Item = usize>) {
        if let (Some((side, _)), Some(recx), false) = (&self.recx, self.recx(), self.is_remote()) {
            let entries = positions.filter_map(|position| {
                recx.find(self.offsets()[position], self.in_whole_index(position))
            });
            side.request(entries.map(|entry| recx.attachment_range(entry)).collect());
        }
    }

    /// The records at `positions`, fetched together.
    pub fn records(&self, positions: impl Iterator<Item = usize>) -> Result<Vec<Record<'_>>> {
        records(&Vec::from_iter(positions.map(|position| (self, position))))
    }
}

/// Reads each range, and then more of those that end inside their record.
fn whole_records(object: &Object, mut ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
    let mut found = vec![Bytes::new(); ranges.len()];
    let mut unfinished: Vec<usize> = (0..ranges.len()).collect();
    while !unfinished.is_empty() {
        let wanted = Vec::from_iter(unfinished.iter().map(|&number| ranges[number].clone()));
        for (&number, bytes) in unfinished.iter().zip(object.read(&wanted)?) {
            found[number] = bytes;
        }
        unfinished.retain(|&number| {
            let (range, bytes, mut walk) = (&mut ranges[number], &found[number], Walk::default());
            let is_cut =
                range.end < object.size() && matches!(walk.advance(bytes), Err(Fault::Cut));
            range.end = range.start.saturating_add(walk.likely_len(bytes) as u64);
            is_cut
        });
    }
    Ok(found)
}

pub(crate) fn records<'a>(places: &[(&'a RecordFile, usize)]) -> Result<Vec<Record<'a>>> {
    let mut fetched = fetch(places, false)?.into_iter();
    let mut records = Vec::with_capacity(places.len());
    for &(file, position) in places {
        records.push(file.fetched_record(position, fetched.next().flatten())?);
    }
    Ok(records)
}

/// Waits until the records are at hand. The result has one item a place, or none if all are local.
pub fn fetch(places: &[(&RecordFile, usize)], with_attachments: bool) -> Result<Vec<Fetched>> {
    warm_up(places, with_attachments);
    let file_of = |&number: &usize| std::ptr::from_ref(places[number].0);
    let mut remote =
        Vec::from_iter((0..places.len()).filter(|&number| places[number].0.is_remote()));
    if remote.is_empty() {
        return Ok(Vec::new());
    }
    remote.sort_by_key(file_of);
    let mut found = Vec::from_iter(remote.iter().map(|&number| (number, None)));
    let by_file = Vec::from_iter(found.chunk_by_mut(|a, b| file_of(&a.0) == file_of(&b.0)));
    threads::try_for_each(
        by_file.len().min(FILES_AT_ONCE),
        by_file.into_iter(),
        |found| {
            let file = places[found[0].0].0;
            let ranges = found
                .iter()
                .map(|&(number, _)| file.extent(places[number].1))
                .collect();
            let records = file
                .storage()
                .object()
                .map(|object| whole_records(object, ranges));
            for ((_, out), bytes) in found
                .iter_mut()
                .zip(records.transpose()?.unwrap_or_default())
            {
                *out = Some(bytes);
            }
            Ok::<_, crate::Error>(())
        },
    )?;
    let mut fetched = vec![None; places.len()];
    for (number, bytes) in found {
        fetched[number] = bytes;
    }
    Ok(fetched)
}

/// A page fault reads one place at a time, and far around it. Requests overlap, and are exact.
fn warm_up(places: &[(&RecordFile, usize)], with_attachments: bool) {
    let request = |places: &[(&RecordFile, usize)]| {
        for same_file in places.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
            let (file, positions) = (same_file[0].0, same_file.iter().map(|place| place.1));
            file.storage().request(
                positions
                    .clone()
                    .map(|position| file.extent(position))
                    .collect(),
            );
            if with_attachments {
                file.request_attachments(positions);
            }
        }
    };
    let mut is_requested = COLD_BATCHES
        .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
        .is_ok();
    if is_requested {
        request(places);
    }
    for (number, group) in places.chunks(GROUP).enumerate() {
        let start = Instant::now();
        group
            .iter()
            .for_each(|&(file, position)| file.prefetch(position));
        group.iter().for_each(|&(file, position)| {
            file.touch(position, is_requested.then_some(LONGEST_GUESS))
        });
        if start.elapsed() > SLOW_GROUP {
            COLD_BATCHES.store(COLD_FOR_BATCHES, Relaxed);
            if !std::mem::replace(&mut is_requested, true) {
                request(&places[number * GROUP..]);
            }
        }
    }
}
