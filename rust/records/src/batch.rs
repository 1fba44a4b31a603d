//! Reads many records at a time, so that the waits for a cold disk or an object store overlap.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use recio_format::frame::Frames;
use recio_storage::{Mapped, Result};

use crate::fetched::Fetched;
use crate::fetching::{Batch, Need};
use crate::read_ahead::LONGEST_GUESS;
use crate::record_file::{Record, RecordFile};

/// A file, and a position in its index.
pub type Line<'a> = (&'a RecordFile, usize);

/// Asking the kernel for each record costs ten times a cached read of a small one. So it is done
/// only for this many batches after opening a file, or after a wait for the disk.
const COLD_FOR_BATCHES: u8 = 4;
static COLD_BATCHES: AtomicU8 = AtomicU8::new(0);
const GROUP: usize = 32;
const SLOW_GROUP: Duration = Duration::from_micros(100);

pub(crate) fn expect_cold_disk() {
    COLD_BATCHES.store(COLD_FOR_BATCHES, Relaxed);
}

pub fn is_disk_cold() -> bool {
    COLD_BATCHES.load(Relaxed) > 0
}

/// Lends `work` the records, with what [`fetch`] gave for them.
pub fn read<T>(
    lines: &[Line<'_>],
    fetched: &[Fetched],
    work: impl FnOnce(&[Record<'_>]) -> Result<T>,
) -> Result<T> {
    Mapped::with_each(lines.iter().map(|line| line.0.mapped()), |files| {
        let mut records = Vec::with_capacity(lines.len());
        for (number, (&(file, position), all)) in lines.iter().zip(files).enumerate() {
            let place = file.place(position);
            let bytes = match fetched.get(number) {
                Some(Some(fetch)) => &fetch.record,
                _ => place.onwards(all),
            };
            file.parse(place, bytes, |record| {
                records.push(record);
                Ok(())
            })?;
        }
        work(&records)
    })?
}

/// Waits until the records are at hand. The result has one item a line, or none if all are mapped.
pub fn fetch(lines: &[Line<'_>]) -> Result<Vec<Fetched>> {
    fetch_for(lines, Need::Records)
}

pub(crate) fn fetch_for(lines: &[Line<'_>], need: Need) -> Result<Vec<Fetched>> {
    let is_cold = is_disk_cold();
    warm_up(lines, need.has_attachments());
    if lines.iter().all(|line| line.0.is_mapped()) {
        return Ok(Vec::new());
    }
    let mut batch = Batch::new(lines, need);
    if is_cold {
        batch.expect_peeks();
    }
    let start = Instant::now();
    let copied = batch.peek();
    // From memory, a byte takes well under a nanosecond.
    if start.elapsed() > Duration::from_nanos((2 * copied + 10_000 * lines.len()) as u64) {
        expect_cold_disk();
    }
    batch.finish()
}

fn extent(&(file, position): &Line<'_>) -> std::ops::Range<u64> {
    file.read_ahead.extent(file.offsets(), position)
}

/// A page fault reads one place at a time, and far around it. Requests overlap, and are exact.
fn warm_up(lines: &[Line<'_>], with_attachments: bool) {
    let count_down = |left: u8| left.checked_sub(1);
    let mut is_requested = COLD_BATCHES
        .fetch_update(Relaxed, Relaxed, count_down)
        .is_ok();
    if is_requested {
        request(lines, with_attachments);
    }
    // A failure shows again when the records are read.
    let _ = Mapped::with_each(lines.iter().map(|line| line.0.mapped()), |files| {
        for (number, (group, files)) in lines.chunks(GROUP).zip(files.chunks(GROUP)).enumerate() {
            let start = Instant::now();
            group
                .iter()
                .for_each(|&(file, position)| file.prefetch(position));
            for (&(file, position), all) in group.iter().zip(files) {
                let bytes = file.place(position).onwards(all);
                // This waits for the start of the record, which tells how much more there is.
                let len = Frames::parse(bytes).map_or(0, |frames| frames.stored().len() as u64);
                if std::hint::black_box(len) > LONGEST_GUESS
                    && let Some(rec) = file.mapped().filter(|_| is_requested)
                {
                    let offset = file.offsets()[position];
                    rec.request(std::iter::once(offset + LONGEST_GUESS..offset + len));
                }
            }
            if start.elapsed() > SLOW_GROUP {
                expect_cold_disk();
                if !std::mem::replace(&mut is_requested, true) {
                    request(&lines[number * GROUP..], with_attachments);
                }
            }
        }
    });
}

fn request(lines: &[Line<'_>], with_attachments: bool) {
    for same_file in lines.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let file = same_file[0].0;
        let Some(rec) = file.mapped() else { continue };
        rec.request(same_file.iter().map(extent));
        if let Some(side) = file.recx.as_ref().filter(|_| with_attachments) {
            let _ = side.with(|recx| {
                let places = same_file.iter().map(|line| file.place(line.1));
                let entries = places.filter_map(|at| recx.find(at.offset, file.line_of(at)));
                side.table
                    .request(entries.filter_map(|entry| recx.attachment_range(entry)));
            });
        }
    }
}
