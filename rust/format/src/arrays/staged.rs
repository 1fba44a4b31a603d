//! Atomic replacement for a file that another library writes.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::publish::{Change, Publication};

/// Dropping it without [`StagedFile::commit`] leaves the old file as it was.
pub struct StagedFile(Publication);

impl StagedFile {
    pub fn begin(target: &Path, sync: bool) -> Result<Self> {
        Publication::begin(target, sync).map(Self)
    }

    /// An empty file, to be written in place and closed before the commit.
    pub fn path(&self) -> PathBuf {
        self.0.staged_path()
    }

    pub fn commit(self) -> Result<()> {
        self.0.stage_rec()?.finish(&[])?;
        self.0.commit(Change::Replace)
    }
}
