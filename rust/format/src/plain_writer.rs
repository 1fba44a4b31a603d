//! Writes as MXNet does: straight to the final paths, and nothing but the `.rec` and the `.idx`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext, Result};
use crate::files::{self, CLASSES, IDX, RECX, beside, follow_links, require_writable};
use crate::idx::{self, Index};
use crate::keys::Key;
use crate::publish::{
    Publication,
    bucket::Staged,
    unfinished::{self, Streaming},
};
use crate::remote::is_url;
use crate::sink::Sink;

pub struct PlainWriter {
    path: PathBuf,
    rec: Sink,
    idx: Option<Sink>,
    index: Index,
    line: Vec<u8>,
    /// Those of the files that go to an object store at the end.
    uploads: Staged,
    mark: Option<Streaming>,
}

impl PlainWriter {
    pub fn create(path: &Path, idx_path: Option<&Path>) -> Result<Self> {
        // Refuses while a `Writer` is at work here, and finishes what a stopped one left.
        let turn = (!is_special(path))
            .then(|| Publication::begin_beside_stream(path, false))
            .transpose()?;
        if idx_path.is_some_and(|idx| follow_links(idx) == follow_links(path)) {
            return Err(Error::invalid(path, "the index needs a path of its own"));
        }
        require_writable(path)?;
        files::require_own_side_files(path)?;
        // An empty one may be the caller's, who has opened it to write the lines by hand.
        let old_idx = beside(path, IDX);
        let outdates_idx =
            turn.is_some() && files::exists(path)? && files::size(&old_idx)? > Some(0);
        // A mistake in the index's path must not cost the old records, nor mark them.
        if let Some(idx) = idx_path.filter(|idx| !is_url(idx) && !is_special(idx)) {
            File::options()
                .append(true)
                .create(true)
                .open(idx)
                .on(idx)?;
        } else if let Some(folder) = idx_path.filter(|idx| idx.is_dir()) {
            return Err(Error::io(folder, std::io::ErrorKind::IsADirectory.into()));
        }
        let is_streamed = turn.is_some() && !is_url(path);
        let mark = is_streamed.then(|| Streaming::begin(path)).transpose()?;
        let uploads = Staged::default();
        let open = |path| {
            if is_url(path) {
                uploads.add(path)
            } else {
                fresh_file(path)
            }
        };
        let idx = idx_path.map(open).transpose()?;
        let rec = open(path)?;
        let is_rewritten = idx_path.is_some_and(|idx| files::is_same(idx, &old_idx));
        let old_idx = (outdates_idx && !is_rewritten).then_some(old_idx);
        let others = [RECX, CLASSES].map(|extension| beside(path, extension));
        for outdated in others.into_iter().chain(old_idx) {
            if is_url(path) {
                uploads.remove(&outdated);
            } else {
                files::remove(&follow_links(&outdated))?;
            }
        }
        Ok(Self {
            path: path.into(),
            rec,
            idx,
            index: Index::default(),
            line: Vec::new(),
            uploads,
            mark,
        })
    }

    pub fn tell(&self) -> u64 {
        self.rec.position()
    }

    /// Whether a record of `len` bytes is likely to be written without a system call.
    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.rec.has_room(len)
    }

    /// The lines written so far.
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Only a record with a key gets a line in the index.
    #[inline]
    pub fn write(&mut self, key: Option<Key<'_>>, payload: &[u8]) -> Result<()> {
        let offset = self.tell();
        key.map_or(Ok(()), |key| self.check_key(key))?;
        let written = self.rec.written();
        self.rec.put_record(payload)?;
        // So that a kill costs the index no more records than it costs the `.rec`.
        if let Some(idx) = self.idx.as_mut().filter(|_| self.rec.written() != written) {
            idx.flush()?;
        }
        key.map_or(Ok(()), |key| self.add_line(key, offset))
    }

    #[inline]
    pub fn add_line(&mut self, key: Key<'_>, offset: u64) -> Result<()> {
        self.check_key(key)?;
        if let Some(idx) = &mut self.idx {
            self.line.clear();
            idx::write_line(key, offset, &mut self.line);
            idx.put(&self.line)?;
            self.index.push(key, offset);
        }
        Ok(())
    }

    #[inline]
    fn check_key(&self, key: Key<'_>) -> Result<()> {
        idx::check_key(key).map_err(|cause| Error::invalid(&self.path, cause))
    }

    /// Fails if any write has failed.
    pub fn finish(&mut self) -> Result<()> {
        self.rec.flush()?;
        self.idx.as_mut().map_or(Ok(()), Sink::flush)?;
        if is_url(&self.path) && files::exists(&self.path)? {
            // The journal cannot hold an index of any name.
            unfinished::mark(&self.path)?;
        }
        self.uploads.publish(&self.path)?;
        match self.mark.take() {
            Some(mark) => mark.finish(),
            None => unfinished::clear(&self.path),
        }
    }

    pub fn into_index(self) -> Index {
        self.index
    }
}

/// A pipe or a device, which is written to and never replaced.
fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| !file.is_file())
}

/// A new file in place of the old one, which its open readers keep.
fn fresh_file(path: &Path) -> Result<Sink> {
    let old = path.metadata().ok().filter(fs::Metadata::is_file);
    if old.is_some() {
        files::remove(&follow_links(path))?;
    }
    let file = File::create(path).on(path)?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(old.permissions());
    }
    Ok(Sink::new(file, path, false))
}
