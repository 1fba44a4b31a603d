//! What a dataset's records are, from their headers alone.

use std::collections::{BTreeMap, BTreeSet};

use recio_format::census::Census;
use recio_format::header::Header;
use recio_format::sample::Sample;
use recio_records::dialects::detection::detection_layout;
use recio_records::dialects::sagemaker;
use recio_records::{RecordFile, batch};
use recio_storage::Result;
use serde::Serialize;

use crate::context::{Images, Progress};

#[derive(Default, Serialize)]
pub struct Summary {
    pub records: usize,
    /// The least, total and greatest length of a payload.
    pub sizes: (usize, u64, usize),
    pub formats: BTreeMap<&'static str, usize>,
    pub protobufs: usize,
    /// How many records have named fields, and which.
    pub samples: usize,
    pub fields: Census,
    /// How many labels the images have.
    pub label_counts: BTreeSet<usize>,
    /// How many images each class has, or each identity if they are faces.
    pub classes: BTreeMap<i64, usize>,
    /// The least and the greatest width, and the same of the heights, as the headers state them.
    pub pixels: Option<[(usize, usize); 2]>,
    pub fractional_labels: usize,
    pub box_classes: BTreeSet<i64>,
}

/// Progress is in records.
pub fn summarise(
    file: &RecordFile,
    positions: &[u32],
    images: &dyn Images,
    progress: Progress<'_>,
) -> Result<Summary> {
    let mut summary = Summary::default();
    for batch in positions.chunks(1024) {
        let lines = Vec::from_iter(batch.iter().map(|&position| (file, position as usize)));
        batch::read(&lines, &batch::fetch(&lines)?, |records| {
            records
                .iter()
                .for_each(|record| summary.add(&record.frames.payload(), images));
            Ok(())
        })?;
        progress(batch.len() as u64)?;
    }
    Ok(summary)
}

/// The width and height that an image's header states, before any EXIF rotation.
pub fn stored_size(image: &[u8]) -> Option<[usize; 2]> {
    let size = imagesize::blob_size(image).ok()?;
    Some([size.width, size.height])
}

impl Summary {
    fn add(&mut self, payload: &[u8], images: &dyn Images) {
        let ((least, total, greatest), len) = (self.sizes, payload.len());
        let least = if self.records == 0 {
            len
        } else {
            least.min(len)
        };
        self.sizes = (least, total + len as u64, greatest.max(len));
        self.records += 1;
        let parsed = Header::parse(payload).ok();
        let sample = parsed.and_then(|(header, body)| Sample::parse(header, body).ok()?);
        let format = parsed.and_then(|(_, body)| images.format(body));
        let Some((header, body)) = parsed.filter(|_| sample.is_some() || format.is_some()) else {
            self.protobufs += usize::from(sagemaker::is_message(payload));
            return;
        };
        if let Some(format) = format {
            *self.formats.entry(format).or_default() += 1;
        }
        if let Some(size) = format.and_then(|_| stored_size(body)) {
            let ranges = self.pixels.get_or_insert([(usize::MAX, 0); 2]);
            for (range, side) in ranges.iter_mut().zip(size) {
                *range = (range.0.min(side), range.1.max(side));
            }
        }
        if let Some(sample) = sample {
            self.samples += 1;
            self.fields.add(&sample);
            if sample.label().is_none() && header.flag() == 0 {
                return;
            }
        }
        let labels: Vec<f32> = header.labels().collect();
        self.label_counts.insert(labels.len());
        self.fractional_labels += usize::from(labels.iter().any(|label| label.fract() != 0.0));
        if let Some(class) = header.class(true) {
            *self.classes.entry(class).or_default() += 1;
        }
        if let Some((head, object)) = detection_layout(&labels) {
            self.box_classes.extend(
                labels[head..]
                    .iter()
                    .step_by(object)
                    .filter(|&&class| class >= 0.0)
                    .map(|&class| class as i64),
            );
        }
    }
}
