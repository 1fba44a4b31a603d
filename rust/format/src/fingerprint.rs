//! Telling whether a path still holds the data that it held.

use std::ops::Range;

use crate::error::Result;
use crate::record_file::RecordFile;
use crate::{checksum, storage};

impl RecordFile {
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
        summary.extend(self.storage().len().to_le_bytes());
        if let Some((_, layout)) = self.recx.as_ref().filter(|_| use_recx) {
            summary.extend(layout.table_checksum.to_le_bytes());
        }
        let sampled = positions.rev().step_by(count / SAMPLES + 1);
        let mut starts = sampled
            .clone()
            .map(|position| offsets[position]..offsets[position].saturating_add(1024));
        let starts: [_; SAMPLES] = std::array::from_fn(|_| starts.next().unwrap_or_default());
        for (position, start) in sampled.zip(self.storage().read(starts)?) {
            summary.extend(offsets[position].to_le_bytes());
            summary.extend(&*start);
            if let Some(keys) = self.known_keys() {
                keys.get(position).write_to(&mut summary);
            }
        }
        self.storage().check()?;
        storage::distrust_signal_handler();
        Ok((count as u64) << 32 | u64::from(checksum(&summary)))
    }
}
