//! Replaces a dataset's files as one.
//!
//! Each new file is staged as `.NAME.partial` beside its target. The staged `.rec` is also the lock.
//! Renaming it to `.NAME.commit` is the point of no return: until that file is gone, readers wait or
//! refuse, and the next writer or `recio index` can finish the job.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::bucket_publication::Staged;
use crate::error::{Corruption, Error, IoContext, Result, optional};
use crate::files::{
    IDX, RECX, SIDE_FILES, beside, follow_links, hidden, identity, require_writable,
};
use crate::fork::Process;
use crate::remote::is_url;
use crate::sink::Sink;

const STAGED: &str = "partial";
const TO_REMOVE: &str = "remove";

/// What a publication does to the `.rec`.
#[derive(Clone, Copy)]
pub enum Change {
    Replace,
    /// Adds the staged bytes, perhaps none, to a file of this length.
    Append(u64),
}

/// The names of the staged `.rec` once it is committed.
const REPLACING: &str = "commit";
const APPENDING: &str = "append";

/// The right to change a dataset. Dropping it discards what was staged.
pub struct Publication(Target);

enum Target {
    Folder(InFolder),
    Bucket(PathBuf, Staged),
}

impl Publication {
    pub fn begin(rec: &Path, sync: bool) -> Result<Self> {
        Ok(Self(match is_url(rec) {
            true => Target::Bucket(rec.into(), Staged::default()),
            false => Target::Folder(InFolder::begin(rec, sync)?),
        }))
    }

    pub fn rec_path(&self) -> &Path {
        match &self.0 {
            Target::Folder(InFolder { rec, .. }) | Target::Bucket(rec, _) => rec,
        }
    }

    pub fn stage_rec(&self) -> Result<Sink> {
        match &self.0 {
            Target::Folder(folder) => folder.stage_rec(),
            Target::Bucket(rec, staged) => staged.add(rec),
        }
    }

    pub(crate) fn staged_path(&self) -> PathBuf {
        hidden(self.rec_path(), STAGED)
    }

    fn side_path(&self, extension: &str) -> Result<PathBuf> {
        if !SIDE_FILES.contains(&extension) {
            return Err(Error::invalid(
                self.rec_path(),
                format!(".{extension} is no side file"),
            ));
        }
        Ok(beside(self.rec_path(), extension))
    }

    pub fn stage(&self, extension: &str) -> Result<Sink> {
        let target = self.side_path(extension)?;
        match &self.0 {
            Target::Folder(folder) => folder.stage(&target),
            Target::Bucket(_, staged) => staged.add(&target),
        }
    }

    /// Has the commit remove a side file that it would outdate.
    pub fn stage_removal(&self, extension: &str) -> Result<()> {
        let target = self.side_path(extension)?;
        match &self.0 {
            Target::Folder(_) if target.exists() => {
                drop(File::create(hidden(&target, TO_REMOVE)).on(&target)?)
            }
            Target::Folder(_) => {}
            Target::Bucket(_, staged) => staged.remove(&target),
        }
        Ok(())
    }

    /// Publishes the staged files, whose sinks must be finished.
    pub fn commit(self, change: Change) -> Result<()> {
        match self.0 {
            Target::Folder(folder) => folder.commit(change),
            Target::Bucket(rec, staged) => staged.publish(&rec),
        }
    }
}

struct InFolder {
    rec: PathBuf,
    lock: File,
    sync: bool,
    process: Process,
    is_committed: bool,
}

impl InFolder {
    fn begin(rec: &Path, sync: bool) -> Result<Self> {
        if rec.is_dir() {
            return Err(Error::io(rec, io::ErrorKind::IsADirectory.into()));
        } else if rec.exists() && !rec.is_file() {
            return Err(Error::invalid(rec, "only a regular file can be replaced"));
        }
        let rec = std::path::absolute(rec).on(rec)?;
        let staged = hidden(&rec, STAGED);
        let mut options = File::options();
        let lock = options.write(true).create(true).open(&staged).on(&rec)?;
        // The last holder may have renamed or removed the file between our opening and locking it.
        let is_ours = try_lock(&lock)
            && staged.metadata().ok().map(|now| identity(&now))
                == Some(identity(&lock.metadata().on(&rec)?));
        if !is_ours {
            return Err(busy(&rec));
        }
        if let Err(error) = finish_interrupted(&rec) {
            let _ = fs::remove_file(staged);
            return Err(error);
        }
        discard_side_files(&rec);
        // Only a leftover is emptied: ext4 writes a file out at close once it has been truncated.
        if lock.metadata().on(&rec)?.len() > 0 {
            lock.set_len(0).on(&rec)?;
        }
        Ok(Self {
            rec,
            lock,
            sync,
            process: Process::current(),
            is_committed: false,
        })
    }

    fn stage_rec(&self) -> Result<Sink> {
        require_writable(&self.rec)?;
        keep_permissions(&self.rec, &self.lock)?;
        let file = self.lock.try_clone().on(&self.rec)?;
        Ok(Sink::new(file, &self.rec, self.sync))
    }

    fn stage(&self, target: &Path) -> Result<Sink> {
        if target.is_dir() {
            return Err(Error::io(target, io::ErrorKind::IsADirectory.into()));
        }
        let file = File::create(hidden(target, STAGED)).on(target)?;
        keep_permissions(target, &file)?;
        Ok(Sink::new(file, target, self.sync))
    }

    fn commit(mut self, change: Change) -> Result<()> {
        let rec = &self.rec;
        let state = match change {
            Change::Replace => REPLACING,
            Change::Append(old_len) => {
                // Finishing an interrupted append needs to know where it began.
                self.lock.write_all(&old_len.to_le_bytes()).on(rec)?;
                if self.sync {
                    self.lock.sync_all().on(rec)?;
                }
                APPENDING
            }
        };
        let committed = hidden(rec, state);
        fs::rename(hidden(rec, STAGED), &committed).on(rec)?;
        self.is_committed = true;
        sync_folder(&committed, self.sync)?;
        if let Change::Append(old_len) = change
            && let Err(error) = append(&committed, rec, self.sync)
        {
            // A full disk, most likely. Nothing else has changed yet, so the old data can stand.
            let shorten = || File::options().write(true).open(rec)?.set_len(old_len);
            if rec.metadata().is_ok_and(|now| now.len() == old_len) || shorten().is_ok() {
                discard_side_files(rec);
                let _ = fs::remove_file(&committed);
            }
            return Err(error);
        }
        move_into_place(rec, state, self.sync)
    }
}

impl Drop for InFolder {
    fn drop(&mut self) {
        if !self.is_committed && self.process.is_current() {
            discard_side_files(&self.rec);
            let _ = fs::remove_file(hidden(&self.rec, STAGED));
        }
    }
}

/// Opens a dataset's files through `open`, so that all come from the same publication.
pub fn open_consistently<T>(rec: &Path, open: impl Fn() -> Result<T>) -> Result<T> {
    // A publication that leaves the `.rec` in place replaces a side file.
    let paths = [rec.into(), beside(rec, IDX), beside(rec, RECX)];
    let version = || {
        paths
            .each_ref()
            .map(|path: &PathBuf| path.metadata().ok().map(|f| identity(&f)))
    };
    let committed = [REPLACING, APPENDING].map(|state| hidden(rec, state));
    loop {
        let before = version();
        if let Some(path) = committed.iter().find(|path| path.exists()) {
            let is_held =
                |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
            if !File::open(path).is_ok_and(is_held) && path.exists() {
                let cause = "a writer was stopped while it published this dataset. \
                             Nothing is lost: `recio index` finishes the job";
                return Err(Corruption::new(rec, cause).into());
            }
            std::thread::sleep(Duration::from_millis(2));
            continue;
        }
        let opened = open();
        if !committed.iter().any(|path| path.exists()) && before == version() {
            return opened;
        }
    }
}

/// Whether a publication has passed its point of no return, and has not ended.
pub(crate) fn is_unfinished(rec: &Path) -> bool {
    [REPLACING, APPENDING]
        .iter()
        .any(|state| hidden(rec, state).exists())
}

/// True also where the file system has no locks.
fn try_lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

fn busy(rec: &Path) -> Error {
    let cause = "another writer has this dataset open";
    Error::io(rec, io::Error::new(io::ErrorKind::WouldBlock, cause))
}

fn keep_permissions(old: &Path, new: &File) -> Result<()> {
    if let Some(old_file) = optional(old.metadata().on(old))? {
        // Some file systems have no permissions to set.
        let _ = new.set_permissions(old_file.permissions());
    }
    Ok(())
}

fn discard_side_files(rec: &Path) {
    for extension in SIDE_FILES {
        for state in [STAGED, TO_REMOVE] {
            let _ = fs::remove_file(hidden(&beside(rec, extension), state));
        }
    }
}

fn finish_interrupted(rec: &Path) -> Result<()> {
    for state in [REPLACING, APPENDING] {
        let committed = hidden(rec, state);
        if let Some(file) = optional(File::open(&committed).on(&committed))? {
            if !try_lock(&file) {
                return Err(busy(rec));
            }
            if state == APPENDING {
                append(&committed, rec, true)?;
            }
            move_into_place(rec, state, true)?;
        }
    }
    Ok(())
}

fn append(committed: &Path, rec: &Path, sync: bool) -> Result<()> {
    let copy = || {
        let mut source = File::open(committed)?;
        let added = source.seek(SeekFrom::End(-8))?;
        if added == 0 {
            return Ok(());
        }
        let mut old_len = [0; 8];
        source.read_exact(&mut old_len)?;
        source.rewind()?;
        let mut target = File::options().write(true).open(rec)?;
        target.seek(SeekFrom::Start(u64::from_le_bytes(old_len)))?;
        io::copy(&mut source.take(added), &mut target)?;
        if sync { target.sync_all() } else { Ok(()) }
    };
    copy().on(rec)
}

/// Can be repeated after a stop at any point. The committed file goes last.
fn move_into_place(rec: &Path, state: &str, sync: bool) -> Result<()> {
    for extension in SIDE_FILES {
        let target = beside(rec, extension);
        let (staged, removal) = (hidden(&target, STAGED), hidden(&target, TO_REMOVE));
        if staged.exists() {
            optional(fs::remove_file(&removal).on(&target))?;
            fs::rename(&staged, follow_links(&target)).on(&target)?;
        } else if removal.exists() {
            optional(fs::remove_file(follow_links(&target)).on(&target))?;
            fs::remove_file(&removal).on(&target)?;
        } else {
            continue;
        }
        sync_folder(&staged, sync)?;
    }
    let committed = hidden(rec, state);
    match state {
        REPLACING => fs::rename(&committed, follow_links(rec)).on(rec)?,
        _ => fs::remove_file(&committed).on(rec)?,
    }
    sync_folder(&committed, sync)
}

fn sync_folder(file: &Path, sync: bool) -> Result<()> {
    match file.parent() {
        Some(folder) if sync && cfg!(unix) => File::open(folder).on(folder)?.sync_all().on(folder),
        _ => Ok(()),
    }
}
