//! Names the files that people take for RecordIO.

use std::path::Path;

use crate::error::{Corruption, Result};
use crate::frame::MAGIC;
use crate::idx::Index;
use crate::keys::Key;

/// Where a signature stands, the signature, and what it means.
const SIGNATURES: [(usize, &[u8], &str); 10] = [
    (
        0,
        b"version https://git-lfs",
        "a Git LFS pointer. `git lfs pull` fetches the data",
    ),
    (0, b"PK\x03\x04", "a zip archive. Unpack it first"),
    (257, b"ustar", "a tar archive. Unpack it first"),
    (
        0,
        b"\x1f\x8b\x08",
        "a gzip file. Unpack it, or use `recio.stream(gzip.open(path))`",
    ),
    (
        0,
        b"\x0a\x23\xd7\x3e",
        "OR-Tools' recordio, another format of the same name",
    ),
    (
        0,
        b"\x04\x03\x02\x01",
        "PaddlePaddle's recordio, another format of the same name",
    ),
    (
        0,
        b"<!DOCTYPE html",
        "a web page, as a failed download leaves. Fetch the data again",
    ),
    (
        0,
        b"<html",
        "a web page, as a failed download leaves. Fetch the data again",
    ),
    (
        0,
        b"\xff\xd8\xff",
        "a JPEG image. `recio pack` packs a folder of images",
    ),
    (0, b"0\t", "a .idx or a .lst. Give the .rec instead"),
];

/// Fails if a file that starts with `bytes` is in another format that we can name.
pub(crate) fn refuse(path: &Path, bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(&MAGIC) {
        return Ok(());
    }
    let stands_at = |at, signature: &[u8]| {
        let found = bytes.get(at..at + signature.len());
        found.is_some_and(|found: &[u8]| found.eq_ignore_ascii_case(signature))
    };
    let what = match SIGNATURES
        .iter()
        .find(|(at, signature, _)| stands_at(*at, signature))
    {
        _ if is_tfrecord(bytes) => "a TFRecord file, which TensorFlow reads",
        Some((.., what)) => what,
        None => return Ok(()),
    };
    Err(Corruption::new(path, format!("this is not MXNet's RecordIO but {what}")).into())
}

/// A TFRecord starts with a 64-bit length and its masked CRC-32C.
fn is_tfrecord(bytes: &[u8]) -> bool {
    bytes.first_chunk::<12>().is_some_and(|start| {
        let crc = crc_fast::crc32_iscsi(&start[..8]);
        crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes() == start[8..]
    })
}

/// Fails on the index of a TFRecord, whose `offset size` lines parse as keys and offsets.
pub(crate) fn refuse_index(path: &Path, text: &[u8], index: &Index) -> Result<()> {
    const SMALLEST_TFRECORD: u64 = 16;
    let follows = |end: u64, (key, &size): (Key<'_>, &u64)| {
        (key == Key::Int(end as i64) && size >= SMALLEST_TFRECORD).then(|| end.wrapping_add(size))
    };
    let end = index.keys.iter().zip(&index.offsets).try_fold(0, follows);
    if end.is_some_and(|end| end > 0) && !text.contains(&b'\t') && text.contains(&b' ') {
        let cause = "this is the index of a TFRecord file, with offsets and sizes. \
                     `recio index --force` builds one for the .rec";
        return Err(Corruption::new(path, cause).into());
    }
    Ok(())
}
