//! Whether a file's split records are MXNet's, or SageMaker's, whose parts are concatenated.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::error::Result;
use crate::frame::{Fault, Frames};
use crate::storage::Storage;

/// How far into a file to look, so that one split record does not cost a scan of all of it.
const PROBED_BYTES: usize = 64 << 20;

const UNDECIDED: u8 = 0;
const MXNET: u8 = 1;
const CONCATENATED: u8 = 2;

/// Decided at the first split record, without a lock: every thread comes to the same answer.
#[derive(Default)]
pub(crate) struct Parts(AtomicU8);

impl Parts {
    pub fn new(concatenate: bool) -> Self {
        Self(if concatenate { CONCATENATED } else { UNDECIDED }.into())
    }

    /// A split record of the file `rec`, as its writer meant it.
    pub fn join<'a>(&self, frames: Frames<'a>, rec: &Storage) -> Result<Result<Frames<'a>, Fault>> {
        if self.0.load(Relaxed) == UNDECIDED {
            let [start] = rec.read([0..2 * PROBED_BYTES as u64; 1])?;
            let is_shown = shows_concatenation(&start);
            self.0
                .store(if is_shown { CONCATENATED } else { MXNET }, Relaxed);
        }
        Ok(match self.0.load(Relaxed) {
            CONCATENATED => Ok(frames.concatenated()),
            _ if frames.is_concatenated() => Err(Fault::UnalignedPart),
            _ => Ok(frames),
        })
    }
}

/// Whether one of the first records is split where MXNet never splits.
pub(crate) fn shows_concatenation(rec: &[u8]) -> bool {
    let mut at = 0;
    while at < PROBED_BYTES
        && let Ok(frames) = Frames::parse(&rec[at..])
    {
        if frames.is_concatenated() {
            return true;
        }
        at += frames.stored().len();
    }
    false
}
