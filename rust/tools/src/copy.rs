//! Copies records from one dataset to another, with their checksums and entry points.

use std::ops::Range;

use recio_format::header::Header;
use recio_format::sample::Sample;
use recio_format::{Key, Keys, checksum};
use recio_records::dialects::detection_label::renumbered;
use recio_records::{Framed, Record, RecordFile, Writer, batch};
use recio_storage::{Error, Result, threads};
use serde::Deserialize;

use crate::context::Progress;

/// What happens to records on their way. Image bytes never change.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    /// Whether keys go on from the output's last, instead of being kept.
    pub renumber: bool,
    /// Whether a label array shrinks to its first number: a face's identity.
    pub first_label_only: bool,
    /// The new number of each class. If it is empty, they keep theirs.
    pub classes: Vec<u32>,
    /// Is added to each class.
    pub shift: u32,
    /// Whether the classes are those of the images' objects.
    pub has_boxes: bool,
}

impl Changes {
    fn new_class(&self, old: Option<i64>) -> Result<u32, String> {
        let old = old.and_then(|old| u32::try_from(old).ok());
        let class = match &*self.classes {
            [] => old,
            classes => old.and_then(|old| classes.get(old as usize).copied()),
        };
        let class = class.ok_or("its label is not one of its set's classes")?;
        let class = u64::from(class) + u64::from(self.shift);
        if class > 1 << f32::MANTISSA_DIGITS {
            return Err(format!(
                "its class would be {class}, which float32 cannot hold"
            ));
        }
        Ok(class as u32)
    }

    /// The record with its new header, or `None` if it stays as it is.
    pub(crate) fn apply(&self, payload: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let is_relabelled = self.shift > 0 || !self.classes.is_empty();
        if !is_relabelled && !self.first_label_only {
            return Ok(None);
        }
        if self.has_boxes {
            return renumbered(payload, |old| self.new_class(old)).map(Some);
        }
        let (header, body) = Header::parse(payload).map_err(|short| short.to_string())?;
        if let Some(sample) = Sample::parse(header, body).map_err(|fault| fault.to_string())? {
            let has = |name| is_relabelled && sample.fields().any(|field| field.name == name);
            match sample.label() {
                label if (has("boxes") && has("labels")) || (has("mask") && label.is_none()) => {
                    return Err("the classes of its mask or its boxes cannot be renumbered".into());
                }
                Some(label) if label.is_in_record() => {}
                Some(_) if is_relabelled => return Err("its label is not an int".into()),
                _ => return Ok(None),
            }
        }
        if self.first_label_only && header.flag() > 2 {
            return Err(format!("it has {} labels, so it is no face", header.flag()));
        }
        let mut label = header.labels().next().unwrap_or(header.label);
        if is_relabelled {
            label = self.new_class(header.class(self.first_label_only))? as f32;
        } else if header.flag() == 0 {
            return Ok(None);
        }
        let header = Header {
            label,
            array: &[],
            ..header
        };
        Ok(Some([&header.to_bytes(), body].concat()))
    }
}

/// A checked record.
struct Ready<'a> {
    key: Option<Key<'a>>,
    /// Where its frames are: in the file, or among the gathered ones.
    stored: Range<u64>,
    checksum: u32,
    attachment: Vec<u8>,
    /// If the frames cannot be copied as they stand.
    payload: Option<Vec<u8>>,
}

/// Adds the records at `positions`, which exist, to `out`. Progress is in records.
pub fn copy(
    file: &RecordFile,
    positions: &[u32],
    changes: &Changes,
    out: &mut Writer,
    progress: Progress<'_>,
) -> Result<()> {
    const BATCH_BYTES: u64 = 8 << 20;
    /// The addresses of this many scattered records stay in the processor's caches.
    const GROUP: usize = 256;
    let keys = (!changes.renumber).then(|| file.keys()).transpose()?;
    let mean_len = file.input().size() / file.offsets().len().max(1) as u64;
    let batches: Vec<_> = positions
        .chunks((BATCH_BYTES / mean_len.max(1)).clamp(1, 4096) as usize)
        .collect();
    if positions.len() * 2 >= file.offsets().len()
        && positions.is_sorted()
        && let Some(rec) = file.mapped()
    {
        rec.expect_one_pass();
    }
    let prepare = |position: usize, record: &Record<'_>| {
        let payload = record.payload()?;
        let changed = changes
            .apply(&payload)
            .map_err(|cause| Error::Invalid(record.damage(cause).to_string().into()))?;
        Ok::<_, Error>(Ready {
            key: keys.map(|keys| keys.get(position)),
            stored: record.offset()..record.end(),
            checksum: record.checksum.unwrap_or_else(|| checksum(&payload)),
            attachment: record.attachment()?,
            // How parts join depends on the file that they stand in.
            payload: changed.or_else(|| {
                (record.frames.is_split() || !file.is_mapped()).then(|| payload.to_vec())
            }),
        })
    };
    let prepare_batch = |batch: usize| {
        let batch = batches[batch];
        // In file order, the kernel's own read-ahead is the fastest.
        let is_in_order = batch.is_sorted() && file.is_mapped();
        // Small records are copied while they are in this core's cache.
        let mut gathered = (!is_in_order && mean_len < 16 << 10)
            .then(|| Vec::with_capacity((mean_len as usize + 4) * batch.len()));
        let mut prepared = Vec::with_capacity(batch.len());
        for group in batch.chunks(if file.is_mapped() { GROUP } else { batch.len() }) {
            let lines = Vec::from_iter(group.iter().map(|&position| (file, position as usize)));
            let fetched = match is_in_order {
                true => Vec::new(),
                false => batch::fetch(&lines)?,
            };
            batch::read(&lines, &fetched, |records| {
                for (line, record) in lines.iter().zip(records) {
                    let mut ready = prepare(line.1, record)?;
                    if let Some(frames) = gathered.as_mut().filter(|_| ready.payload.is_none()) {
                        let start = frames.len() as u64;
                        frames.extend_from_slice(record.frames.stored());
                        ready.stored = start..frames.len() as u64;
                    }
                    prepared.push(ready);
                }
                Ok(())
            })?;
        }
        Ok::<_, Error>((prepared, gathered))
    };
    threads::map_in_order(batches.len(), prepare_batch, |batch| {
        let (batch, gathered) = batch?;
        let are_adjacent = |a: &Ready<'_>, b: &Ready<'_>| {
            a.stored.end == b.stored.start && a.payload.is_none() && b.payload.is_none()
        };
        for run in batch.chunk_by(are_adjacent) {
            write_run(file, gathered.as_deref(), run, out)?;
        }
        progress(batch.len() as u64)
    })
}

/// Records that are neighbours in the source go out in one piece, with no copy on the way.
fn write_run(
    file: &RecordFile,
    gathered: Option<&[u8]>,
    run: &[Ready<'_>],
    out: &mut Writer,
) -> Result<()> {
    let (first, last) = (&run[0], &run[run.len() - 1]);
    if let Some(payload) = &first.payload {
        return out.write(first.key, payload, &first.attachment);
    }
    let records = run.iter().map(|record| Framed {
        key: record.key,
        stored_len: record.stored.end - record.stored.start,
        checksum: record.checksum,
        attachment: &record.attachment,
    });
    let stored = first.stored.start..last.stored.end;
    match gathered {
        Some(all) => out.write_framed(&all[stored.start as usize..stored.end as usize], records),
        None => (file.input()).with([stored], |[frames]| out.write_framed(frames, records))?,
    }
}

/// A key that two lines share, and the numbers of their files.
pub fn repeated_key<'a>(
    files: &[&'a Keys],
    progress: Progress<'_>,
) -> Result<Option<(Key<'a>, usize, usize)>> {
    let numbered = || {
        files
            .iter()
            .enumerate()
            .flat_map(|(number, keys)| keys.iter().map(move |key| (number, key)))
    };
    let joined;
    let all = match files {
        [keys] => *keys,
        _ => {
            joined = Keys::from_iter(numbered().map(|(_, key)| key));
            &joined
        }
    };
    if all.count_up() {
        return Ok(None);
    }
    for (place, (first, key)) in numbered().enumerate() {
        if let Some(later) = all.find(key).filter(|&later| later != place) {
            return Ok(numbered()
                .nth(later)
                .map(|(second, _)| (key, first, second)));
        }
        if place % 4096 == 0 {
            progress(0)?;
        }
    }
    Ok(None)
}
