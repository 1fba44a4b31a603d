//! Buckets and web servers, through the `object_store` crate, with its retries and credentials.

mod clients;
mod errors;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::{self, FuturesUnordered, StreamExt, TryStreamExt};
use object_store::{GetOptions, MultipartUpload, ObjectStoreExt};
use recio_format::remote::{CHANGED, ObjectStore, Upload, Url, Version};

pub use clients::on_waiting;
use clients::{client, object, wait_for};
use errors::to_io;

const REQUESTS_IN_FLIGHT: usize = 64;
const PARTS_IN_FLIGHT: usize = 4;
const SMALLEST_PART: u64 = 8 << 20;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;

pub struct Stores;

impl ObjectStore for Stores {
    fn head(&self, url: Url<'_>) -> io::Result<Version> {
        let (store, key) = object(url)?;
        let found = wait_for(async { store.head(&key).await.map_err(to_io) })?;
        Ok(Version {
            len: found.size,
            modified: found.last_modified.timestamp(),
            tag: found.e_tag,
        })
    }

    fn read(
        &self,
        url: Url<'_>,
        version: &Version,
        ranges: &[Range<u64>],
    ) -> io::Result<Vec<Bytes>> {
        let (store, key) = object(url)?;
        let read = |(number, range): (usize, &Range<u64>)| {
            let (store, key, version) = (store.clone(), key.clone(), version.clone());
            let (options, len) = (
                GetOptions::new().with_range(Some(range.clone())),
                range.end - range.start,
            );
            async move {
                // A weak tag never matches in a request for a range.
                let strong = version.tag.clone().filter(|tag| !tag.starts_with("W/"));
                let answer = store.get_opts(&key, options.with_if_match(strong)).await;
                let answer = answer.map_err(|error| match to_io(error) {
                    gone if gone.kind() == io::ErrorKind::NotFound => CHANGED.into(),
                    other => other,
                })?;
                // Some servers ignore the condition.
                let is_other = match (&version.tag, &answer.meta.e_tag) {
                    (Some(then), Some(now)) => then != now,
                    _ => version.modified != answer.meta.last_modified.timestamp(),
                };
                if is_other || answer.meta.size != version.len {
                    return Err(CHANGED.into());
                }
                match answer.bytes().await.map_err(to_io)? {
                    bytes if bytes.len() as u64 == len => Ok((number, bytes)),
                    _ => Err(io::Error::other(
                        "the server sent fewer bytes than it was asked for",
                    )),
                }
            }
        };
        let requests = stream::iter(ranges.iter().enumerate()).map(read);
        let mut answers: Vec<_> =
            wait_for(requests.buffer_unordered(REQUESTS_IN_FLIGHT).try_collect())?;
        answers.sort_unstable_by_key(|(number, _)| *number);
        Ok(answers.into_iter().map(|(_, bytes)| bytes).collect())
    }

    fn check_writable(&self, url: Url<'_>) -> io::Result<()> {
        if url.scheme.starts_with("http") {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "a web server can only be read",
            ));
        }
        let (store, key) = object(url)?;
        let started = wait_for(async { store.put_multipart(&key).await.map_err(to_io) });
        started.map(|upload| drop(Unfinished(upload, true)))
    }

    fn upload(&self, url: Url<'_>, mut file: &File) -> io::Result<Upload> {
        let (store, key) = object(url)?;
        let len = file.metadata()?.len();
        let part_len = len.div_ceil(MAX_PARTS).max(SMALLEST_PART);
        file.rewind()?;
        let next_part = || {
            let mut part = Vec::with_capacity(part_len.min(len) as usize);
            file.take(part_len).read_to_end(&mut part).map(|_| part)
        };
        // Even a small file goes as a part, so that it is sent before anything is replaced.
        if len == 0 {
            let empty = object_store::PutPayload::new();
            return Ok(Box::new(move || {
                wait_for(async { store.put(&key, empty).await.map(drop).map_err(to_io) })
            }));
        }
        let started = wait_for(async { store.put_multipart(&key).await.map_err(to_io) })?;
        let mut upload = Unfinished(started, true);
        wait_for(async {
            let mut sending = FuturesUnordered::new();
            for _ in 0..len.div_ceil(part_len) {
                if sending.len() == PARTS_IN_FLIGHT {
                    sending.try_next().await.map_err(to_io)?;
                }
                sending.push(upload.0.put_part(next_part()?.into()));
            }
            sending.try_collect::<()>().await.map_err(to_io)
        })?;
        Ok(Box::new(move || upload.complete()))
    }

    fn remove(&self, url: Url<'_>) -> io::Result<()> {
        let (store, key) = object(url)?;
        wait_for(async { store.delete(&key).await.map_err(to_io) })
    }

    fn list(&self, folder: Url<'_>) -> io::Result<Vec<String>> {
        let (store, key) = client(folder)?;
        let keys = store
            .list(Some(&key))
            .map_ok(|object| object.location.into());
        wait_for(keys.map_err(to_io).try_collect())
    }
}

/// Parts that would stay in the bucket, and be billed, if nobody removed them.
struct Unfinished(Box<dyn MultipartUpload>, bool);

impl Unfinished {
    fn complete(mut self) -> io::Result<()> {
        wait_for(async { self.0.complete().await.map_err(to_io) })?;
        self.1 = false;
        Ok(())
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if self.1 {
            let _ = wait_for(async { self.0.abort().await.map_err(to_io) });
        }
    }
}
