//! An object in a bucket or on a web server, as it was when it was opened.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::merge;
use crate::error::{IoContext, Result};
use crate::remote::{self, Bytes, Version};

/// Long enough to pay for a request, and short enough that a long read is many at once.
const LONGEST_REQUEST: u64 = 4 << 20;

pub struct Object {
    path: PathBuf,
    version: Version,
}

impl Object {
    pub fn open(path: &Path) -> Result<Self> {
        let version = remote::request(path, |store, url| store.head(url))?;
        Ok(Self {
            path: path.into(),
            version,
        })
    }

    pub fn size(&self) -> u64 {
        self.version.len
    }

    /// The bytes of each range, up to the object's end. Neighbours share a request.
    pub fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let clamp = |range: &Range<u64>| range.start.min(self.size())..range.end.min(self.size());
        let requests = merge(ranges.iter().map(clamp).collect(), LONGEST_REQUEST);
        let answers = remote::request(&self.path, |store, url| {
            store.read(url, &self.version, &requests)
        })?;
        let assemble = |range: Range<u64>| {
            let first = requests.partition_point(|request| request.end <= range.start);
            let overlapping = requests[first..].iter().zip(&answers[first..]);
            let overlapping = overlapping.take_while(|(request, _)| request.start < range.end);
            let part = |(request, answer): (&Range<u64>, &Bytes)| {
                let within =
                    |at: u64| (at.clamp(request.start, request.end) - request.start) as usize;
                answer.slice(within(range.start)..within(range.end))
            };
            match &*Vec::from_iter(overlapping.map(part)) {
                [whole] => whole.clone(),
                parts => parts.concat().into(),
            }
        };
        Ok(ranges.iter().map(clamp).map(assemble).collect())
    }

    /// A nameless file of the object's length, which holds these ranges and is sparse elsewhere.
    pub fn download(&self, ranges: &[Range<u64>]) -> Result<File> {
        const STEP: u64 = 16 * LONGEST_REQUEST;
        let folder = std::env::temp_dir();
        let mut file = tempfile::tempfile().on(&folder)?;
        file.set_len(self.size()).on(&folder)?;
        for range in ranges {
            file.seek(SeekFrom::Start(range.start.min(self.size())))
                .on(&folder)?;
            let end = range.end.min(self.size());
            for step in (range.start..end).step_by(STEP as usize) {
                let requests = merge(vec![step..end.min(step + STEP); 1], LONGEST_REQUEST);
                for bytes in self.read(&requests)? {
                    file.write_all(&bytes).on(&folder)?;
                }
            }
        }
        Ok(file)
    }
}
