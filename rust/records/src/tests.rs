//! One table of files, read through every path and from every kind of local storage.

use std::fs::{self, File};
use std::path::Path;

use recio_format::frame::MAGIC;
use recio_storage::{Input, Pread};

use crate::*;

fn by_pread(path: &Path) -> Result<Input> {
    Input::open(path)?;
    let pread = Pread::new(path, File::open(path).unwrap())?;
    Ok(Input::Unmapped(Box::new(pread)))
}

fn payload(record: Record<'_>) -> Result<Vec<u8>> {
    Ok(record.payload()?.into_owned())
}

fn write(path: &Path, records: &[Vec<u8>], checksums: bool) {
    let options = WriteOptions {
        append: false,
        checksums,
        sync: false,
    };
    let mut writer = Writer::create(path, options).unwrap();
    for (number, record) in records.iter().enumerate() {
        writer.write(None, record, &b"abc"[..number % 3]).unwrap();
    }
    writer.close().unwrap();
}

/// Stored at 0, 12, 20 and 44.
fn records() -> Vec<Vec<u8>> {
    let split = [b"head", &MAGIC, b"tail"]
        .map(|part| part.to_vec())
        .concat();
    vec![b"one".into(), Vec::new(), split, vec![7; 300_000]]
}

#[test]
fn every_read_gives_the_record_or_fails() {
    type Harm = fn(&mut Vec<u8>);
    let cases: [(&str, Harm, bool, &[usize]); 6] = [
        ("intact", |_| {}, false, &[]),
        ("intact", |_| {}, true, &[]),
        ("truncated", |rec| rec.truncate(30), false, &[2, 3]),
        ("a magic word", |rec| rec[12] ^= 1, false, &[1]),
        ("a later part", |rec| rec[32] ^= 1, false, &[2]),
        ("a payload", |rec| rec[299_000] ^= 1, true, &[3]),
    ];
    let (folder, records) = (tempfile::tempdir().unwrap(), records());
    let path = folder.path().join("a.rec");
    for (name, harm, checksums, lost) in cases {
        write(&path, &records, checksums);
        let mut bytes = fs::read(&path).unwrap();
        harm(&mut bytes);
        fs::write(&path, bytes).unwrap();
        for open in [Input::open, by_pread] {
            let file = RecordFile::open_in(open, &path, IndexSource::Beside, true).unwrap();
            for (position, record) in records.iter().enumerate() {
                let expected = (!lost.contains(&position)).then_some(record);
                let line = [(&file, position)];
                let fetched = batch::fetch_for(&line, crate::fetching::Need::Attachments).unwrap();
                let reads = [
                    file.read(file.place(position), None, payload),
                    file.read(Place::at(file.offsets()[position], 0), None, payload),
                    batch::read(&line, &fetched, |records| payload(records[0])),
                ];
                assert!(
                    reads.iter().all(|read| read.as_ref().ok() == expected),
                    "{name}"
                );
            }
            let mut found = Vec::new();
            let walked = file.walk(Place::at(0, 0), |record| {
                payload(record).map(|bytes| found.push(bytes))
            });
            assert_eq!(walked.is_ok(), lost.is_empty(), "{name}");
            assert!(found == records[..*lost.first().unwrap_or(&4)], "{name}");
        }
    }
}

#[test]
fn attachments_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.rec");
    write(&path, &records(), true);
    for open in [Input::open, by_pread] {
        let file = RecordFile::open_in(open, &path, IndexSource::Beside, true).unwrap();
        for (position, expected) in ["", "a", "ab", ""].into_iter().enumerate() {
            let attachment = file.read(file.place(position), None, |record| record.attachment());
            assert_eq!(attachment.unwrap(), expected.as_bytes());
        }
    }
}
