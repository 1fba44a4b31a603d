//! Sends a file in parts, so that the object changes only at the end.

use std::fs::File;
use std::io::{self, Read, Seek};

use futures_util::stream::{FuturesUnordered, TryStreamExt};
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};
use recio_format::remote::{Upload, Url};

use crate::clients::{ask, object, wait_for};
use crate::errors::to_io;

const PARTS_IN_FLIGHT: usize = 4;
const SMALLEST_PART: u64 = 8 << 20;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;

/// Even a small file goes as a part, so that it is sent before anything is replaced.
pub(crate) fn send(url: Url<'_>, mut file: &File) -> io::Result<Upload> {
    let len = file.metadata()?.len();
    if len == 0 {
        let (store, key) = object(url)?;
        return Ok(Box::new(move || {
            ask(store.put(&key, PutPayload::new())).map(drop)
        }));
    }
    let part_len = len.div_ceil(MAX_PARTS).max(SMALLEST_PART);
    file.rewind()?;
    let mut parts = Parts::start(url)?;
    wait_for(async {
        let mut sending = FuturesUnordered::new();
        for _ in 0..len.div_ceil(part_len) {
            if sending.len() == PARTS_IN_FLIGHT {
                sending.try_next().await.map_err(to_io)?;
            }
            let mut part = Vec::with_capacity(part_len.min(len) as usize);
            file.take(part_len).read_to_end(&mut part)?;
            sending.push(parts.upload.put_part(part.into()));
        }
        sending.try_collect::<()>().await.map_err(to_io)
    })?;
    Ok(Box::new(move || parts.complete()))
}

/// Dropping them removes them from the bucket, where they would stay and be billed.
pub(crate) struct Parts {
    upload: Box<dyn MultipartUpload>,
    is_complete: bool,
}

impl Parts {
    pub fn start(url: Url<'_>) -> io::Result<Self> {
        let (store, key) = object(url)?;
        Ok(Self {
            upload: ask(store.put_multipart(&key))?,
            is_complete: false,
        })
    }

    fn complete(mut self) -> io::Result<()> {
        ask(self.upload.complete())?;
        self.is_complete = true;
        Ok(())
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        if !self.is_complete {
            let _ = ask(self.upload.abort());
        }
    }
}
