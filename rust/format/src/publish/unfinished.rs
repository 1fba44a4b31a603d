//! `.NAME.unfinished`: marks a `.rec` that may look whole while its job is not done.
//!
//! Two jobs cannot be atomic: writing straight to the final path, as MXNet does, and replacing
//! several shards. A writer of the first kind locks its mark, and may be read meanwhile.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::bucket;
use super::folder::{busy, is_abandoned, is_at, sync_folder};
use crate::error::{Corruption, IoContext, Result};
use crate::files::{self, hidden};
use crate::fork::Unshared;
use crate::os::{is_locked, try_lock};
use crate::remote::is_url;

fn mark_of(rec: &Path) -> PathBuf {
    hidden(rec, "unfinished")
}

fn is_there(mark: &Path) -> Result<bool> {
    match is_url(mark) {
        true => Ok(bucket::find_hidden(mark)?.is_some()),
        false => Ok(mark.exists()),
    }
}

pub(crate) fn mark(rec: &Path) -> Result<()> {
    let mark = mark_of(rec);
    if is_url(rec) {
        return bucket::put(&mark, |_| Ok(()));
    }
    File::create(&mark).on(rec)?;
    sync_folder(&mark, true)
}

pub(crate) fn clear(rec: &Path) -> Result<()> {
    let mark = mark_of(rec);
    if is_there(&mark)? {
        files::remove(&mark)?;
        sync_folder(&mark, !is_url(rec))?;
    }
    Ok(())
}

pub(super) fn is_streaming(rec: &Path) -> bool {
    is_locked(&mark_of(rec))
}

pub(crate) fn refuse(rec: &Path) -> Result<()> {
    let mark = mark_of(rec);
    if is_there(&mark)? && (is_url(rec) || is_abandoned(&mark)) {
        let cause = format!(
            "the job that wrote this file or its fellow shards has not finished, so records may be \
             missing or old. If it was stopped, run that command again, with --force if it has that \
             option, or save the records that are here with `recio repair`. If you have put a whole \
             file here since, delete {}",
            mark.display()
        );
        return Err(Corruption::new(rec, cause).into());
    }
    Ok(())
}

/// The locked mark of a writer that writes to the final path. Dropping it leaves the mark.
pub(crate) struct Streaming(Unshared, PathBuf);

impl Streaming {
    /// The caller holds the dataset's publication, so no other writer starts meanwhile.
    pub fn begin(rec: &Path) -> Result<Self> {
        // Processes in two containers can have one number.
        static SALT: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let (mark, process) = (mark_of(rec), SALT.hash_one(std::process::id()).to_string());
        if is_locked(&mark) {
            // MXNet programs open a path again before the earlier writer has been collected.
            if fs::read_to_string(&mark).ok().as_ref() != Some(&process) {
                return Err(busy(rec));
            }
            files::remove(&mark)?;
        }
        let file = Unshared::new(File::create(&mark).on(rec)?);
        // A reader's look at the mark holds the lock for a moment.
        while !try_lock(&file) {
            std::thread::yield_now();
        }
        (&*file).write_all(process.as_bytes()).on(rec)?;
        Ok(Self(file, mark))
    }

    pub fn finish(self) -> Result<()> {
        match is_at(&self.0, &self.1) {
            true => files::remove(&self.1),
            false => Ok(()),
        }
    }
}
