//! Opens a [`RecordFile`]: finds its side files, and lists its records.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Corruption, Error, Result, optional};
use crate::excerpt::Excerpt;
use crate::fetch::Memory;
use crate::files::{IDX, RECX, beside};
use crate::idx::{self, Index};
use crate::keys::Keys;
use crate::parts::Parts;
use crate::record_file::RecordFile;
use crate::recx::{self, Layout};
use crate::storage::{self, Storage};
use crate::{mistaken, publish};

/// Where the list of records comes from.
#[derive(Clone, Copy)]
pub enum IndexSource<'a> {
    /// The `.idx` beside the file, else the `.recx`, else a scan.
    Beside,
    File(&'a Path),
    /// The same, but a key such as `3.0` stays text.
    VerbatimFile(&'a Path),
    /// No list: records are read by offset.
    Nothing,
}

impl RecordFile {
    /// With `checksums` false, any `.recx` is ignored.
    pub fn open(path: &Path, source: IndexSource<'_>, checksums: bool) -> Result<Self> {
        match Self::open_in(Storage::open_lazily, path, source, checksums) {
            Err(error @ Error::Io(_)) if !error.is_not_found() => Err(error),
            // An unfinished job explains any other failure.
            opened => publish::unfinished::refuse(path).and(opened),
        }
    }

    /// Takes even a file whose job has not finished.
    pub(crate) fn open_in(
        storage: fn(&Path) -> Result<Storage>,
        path: &Path,
        source: IndexSource<'_>,
        checksums: bool,
    ) -> Result<Self> {
        let file = publish::open_consistently(path, || {
            let rec = storage(path)?;
            publish::bucket::refuse_interrupted(path)?;
            mistaken::refuse(path, &rec.read([0..512; 1])?[0])?;
            let recx = checksums.then(|| optional(storage(&beside(path, RECX))));
            let mut file = Self {
                rec,
                parts: Parts::default(),
                memory: Memory::new(),
                recx: recx.transpose()?.flatten().map(open_recx).transpose()?,
                index: Arc::default(),
                excerpt: None,
            };
            file.index = Arc::new(file.load_index(source)?);
            Ok(file)
        });
        storage::distrust_signal_handler();
        file
    }

    /// Opens the file with lines that another process has read, so without parsing or scanning.
    pub fn open_excerpt(
        path: &Path,
        lines: Index,
        excerpt: Excerpt,
        checksums: bool,
    ) -> Result<Self> {
        let mut file = Self::open(path, IndexSource::Nothing, checksums)?;
        (file.index, file.excerpt) = (Arc::new(lines), Some(excerpt));
        Ok(file)
    }

    pub(crate) fn load_index(&self, source: IndexSource<'_>) -> Result<Index> {
        let text = match source {
            IndexSource::Nothing => return Ok(Index::default()),
            IndexSource::File(path) | IndexSource::VerbatimFile(path) => Storage::open(path)?,
            IndexSource::Beside => match optional(Storage::open(&beside(self.path(), IDX)))? {
                Some(text) => text,
                None => return self.find_records(),
            },
        };
        let parsed = idx::parse(text.bytes_from(0)).and_then(|index| {
            if index.offsets.is_empty()
                && !self.rec.is_empty()
                && matches!(source, IndexSource::Beside)
            {
                return Err("line 1 is missing, so it lists none of the records".into());
            }
            // A `.recx` would catch the wrong record by its key.
            if self.recx.is_none() && idx::may_be_cut(text.bytes_from(0), &index, &self.rec) {
                return Err(
                    "its last line has no line end, so the offset there may be cut short".into(),
                );
            }
            Ok(index)
        });
        text.check()?;
        if let Ok(index) = &parsed {
            mistaken::refuse_index(text.path(), text.bytes_from(0), index)?;
        }
        let mut index = parsed.map_err(|cause| {
            let cause =
                format!("{cause}. Mend the line, or rebuild the file with `recio index --force`");
            Corruption::new(text.path(), cause)
        })?;
        let is_recorded_so = |offset| {
            let entry = self.recx().and_then(|recx| recx.find(offset, 0));
            entry.is_some_and(|entry| entry.key == Some(index.keys.get(0)))
        };
        if !matches!(source, IndexSource::VerbatimFile(_))
            && !index.offsets.first().copied().is_some_and(is_recorded_so)
        {
            idx::restore_integers(&mut index.keys);
        }
        Ok(index)
    }

    fn find_records(&self) -> Result<Index> {
        if let Some((side, layout)) = &self.recx {
            if self.rec.len() > layout.rec_len {
                return Err(self.wrong_length(layout));
            }
            let index = layout.over(side.bytes_from(0)).to_index();
            side.check()?;
            return index.ok_or_else(|| damaged_recx(side.path(), "its table is damaged"));
        }
        let (mut index, mut offset) = (Index::default(), 0);
        while let Some(record) = self.next_record(offset, index.offsets.len())? {
            index.offsets.push(offset);
            offset = record.end();
        }
        Ok(index)
    }

    /// Lists the records that come before the first damage, and ignores the side files.
    pub fn open_whole_start(path: &Path) -> Result<Self> {
        let mut file = Self::open_in(Storage::open_lazily, path, IndexSource::Nothing, false)?;
        let records = file.in_file_order().map_while(Result::ok);
        let offsets = records.map(|(record, _)| record.offset()).collect();
        file.index = Arc::new(Index {
            offsets,
            keys: Keys::default(),
        });
        Ok(file)
    }

    /// Has split records read as SageMaker's writers mean them, even if the file does not show it.
    pub fn concatenate_parts(mut self, concatenate: bool) -> Self {
        self.parts = Parts::new(concatenate);
        self
    }
}

fn open_recx(mut side: Storage) -> Result<(Storage, Layout)> {
    if let Some(object) = side.object() {
        // Without the attachments, which are most of it.
        let [header] = side.read([0..recx::HEADER_LEN as u64; 1])?;
        let parts = [
            0..recx::HEADER_LEN as u64,
            recx::table_start(&header)..u64::MAX,
        ];
        side = Storage::map(side.path(), &object.download(&parts)?)?;
    }
    let layout = Layout::parse(side.bytes_from(0));
    side.check()?;
    let layout = layout.map_err(|cause| damaged_recx(side.path(), cause))?;
    Ok((side, layout))
}

pub(crate) fn damaged_recx(side: &Path, cause: impl Display) -> Error {
    let cause = format!("{cause}. `recio index --accept-changed` rebuilds it from the .rec");
    Corruption::new(side, cause).into()
}
