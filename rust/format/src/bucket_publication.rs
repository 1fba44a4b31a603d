//! Publishes a dataset's files in an object store, from nameless local files.
//!
//! Each object appears whole, but no store swaps several at once. So every upload is sent first,
//! then the old side files go, then the new files appear, the `.rec` first. A stop in between leaves
//! one whole `.rec` that lacks side files, and never one with another's.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{IoContext, Result, optional};
use crate::files::{IDX, RECX, beside};
use crate::remote::request;
use crate::sink::Sink;

#[derive(Default)]
pub(crate) struct Staged(Mutex<Vec<(PathBuf, Option<File>)>>);

impl Staged {
    fn lock(&self) -> MutexGuard<'_, Vec<(PathBuf, Option<File>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, target: &Path, file: Option<File>) {
        self.lock().push((target.into(), file));
    }

    pub fn add(&self, target: &Path) -> Result<Sink> {
        // A mistake in the name or the credentials shows now, and not after hours of writing.
        if self.lock().is_empty() {
            request(target, |store, url| store.check_writable(url))?;
        }
        let folder = std::env::temp_dir();
        let file = tempfile::tempfile().on(&folder)?;
        self.push(target, Some(file.try_clone().on(&folder)?));
        Ok(Sink::new(file, target, false))
    }

    pub fn remove(&self, target: &Path) {
        self.push(target, None);
    }

    /// The sinks must be finished.
    pub fn publish(&self, rec: &Path) -> Result<()> {
        let mut staged = std::mem::take(&mut *self.lock());
        let (idx, recx) = (beside(rec, IDX), beside(rec, RECX));
        // The `.idx` comes last, so that a dataset that has one is complete.
        staged.sort_by_key(|(target, _)| (target != rec, *target == idx, *target != recx));
        let replaces_rec = staged.first().is_some_and(|(target, _)| target == rec);
        let mut uploads = Vec::new();
        for (target, file) in &staged {
            if let Some(file) = file {
                uploads.push((
                    target,
                    request(target, |store, url| store.upload(url, file))?,
                ));
            }
        }
        for (target, file) in staged.iter().rev() {
            // Asked first, so that a first write needs no right to delete.
            if target != rec
                && (replaces_rec || file.is_none())
                && optional(request(target, |store, url| store.head(url)))?.is_some()
            {
                request(target, |store, url| store.remove(url))?;
            }
        }
        uploads
            .into_iter()
            .try_for_each(|(target, complete)| request(target, |_, _| complete()))
    }
}
