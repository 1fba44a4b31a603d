//! The images among a set's records, and their labels.

use std::sync::Arc;

use recio_format::header::Header;
use recio_format::sample::{Sample, image_of, is_marked};
use recio_storage::{Error, Result};

use crate::batch;
use crate::dialects::detection::{are_mostly_boxes, detection_layout};
use crate::dialects::faces::{evenly_spaced, extras_of_each};
use crate::fetched::Fetched;
use crate::fetching::Need;
use crate::record_file::Record;
use crate::record_set::RecordSet;

/// The images of a record set, numbered from 0 in its order.
pub struct ImageSet {
    records: RecordSet,
    /// For each record that is no image, how many images come before it.
    images_before_extra: Vec<usize>,
    /// The addresses of the files that are face sets, sorted.
    face_files: Vec<usize>,
}

impl ImageSet {
    pub fn new(records: RecordSet) -> Result<Self> {
        let (mut extras, mut face_files) = (Vec::new(), Vec::new());
        let found = extras_of_each(records.files())?;
        for (number, (file, found)) in records.files().iter().zip(found).enumerate() {
            if let Some(found) = found {
                extras.extend(
                    found
                        .iter()
                        .flat_map(|&extra| records.positions_of(number, extra)),
                );
                face_files.push(Arc::as_ptr(file).addr());
            }
        }
        extras.sort_unstable();
        face_files.sort_unstable();
        for (earlier_extras, position) in extras.iter_mut().enumerate() {
            *position -= earlier_extras;
        }
        recio_storage::distrust_signal_handler();
        Ok(Self {
            records,
            images_before_extra: extras,
            face_files,
        })
    }

    pub fn records(&self) -> &RecordSet {
        &self.records
    }

    pub fn len(&self) -> usize {
        self.records.len() - self.images_before_extra.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The position among the records of an `image` under [`ImageSet::len`].
    pub fn position(&self, image: usize) -> usize {
        image
            + self
                .images_before_extra
                .partition_point(|&before| before <= image)
    }

    /// The number of the image at a position among the records.
    pub fn image_at(&self, position: usize) -> Option<usize> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.position(middle) < position {
                low = middle + 1
            } else {
                high = middle
            }
        }
        (low < self.len() && self.position(low) == position).then_some(low)
    }

    /// Waits until these images are at hand, and gives what [`ImageSet::with_image`] takes for each.
    pub fn fetch_for(
        &self,
        images: impl Iterator<Item = usize>,
        need: Need,
    ) -> Result<impl Iterator<Item = Fetched>> {
        let lines = self.records.lines(images.map(|image| self.position(image)));
        Ok(batch::fetch_for(&lines, need)?
            .into_iter()
            .chain(std::iter::repeat(None)))
    }

    /// What a pass needs that decodes `count` of the images.
    pub fn need_of_pass(&self, count: usize) -> Need {
        let all = || {
            self.records
                .files()
                .iter()
                .map(|file| file.likely_count())
                .sum()
        };
        let reads_most = self.records.is_remote() && 2 * count.min(self.len()) > all();
        Need::Decoding { reads_most }
    }

    /// Whether most of some evenly spaced images have boxes for labels.
    pub fn is_detection_set(&self) -> Result<bool> {
        let labels = |(image, fetched)| {
            let labels =
                self.with_image(image, fetched, |image| Ok(image.header.labels().collect()));
            labels.unwrap_or_default()
        };
        let sample = evenly_spaced(self.len());
        Ok(are_mostly_boxes(
            sample
                .clone()
                .zip(self.fetch_for(sample, Need::Labels)?)
                .map(labels),
        ))
    }

    /// Lends `work` a checked image record. Whatever it made of a shrinking file is dropped.
    pub fn with_image<T>(
        &self,
        image: usize,
        fetched: Fetched,
        work: impl FnOnce(&Image<'_>) -> Result<T>,
    ) -> Result<T> {
        let (file, position) = self.records.locate(self.position(image));
        let is_face = self
            .face_files
            .binary_search(&Arc::as_ptr(file).addr())
            .is_ok();
        file.prefetch(position);
        let attachment = fetched.as_ref().and_then(|fetch| fetch.attachment.clone());
        file.read(file.place(position), fetched, |record| {
            let payload = record.payload()?;
            let (header, body) = Header::parse(&payload).map_err(|cause| record.damage(cause))?;
            work(&Image {
                record,
                header,
                bytes: image_of(&header, body),
                body,
                is_face,
                attachment: attachment.as_deref(),
            })
        })
    }
}

pub struct Image<'a> {
    pub record: Record<'a>,
    pub header: Header<'a>,
    /// The encoded image.
    pub bytes: &'a [u8],
    /// The image, and the fields if it is a sample.
    body: &'a [u8],
    is_face: bool,
    /// As it is stored, if it has been fetched.
    attachment: Option<&'a [u8]>,
}

impl<'a> Image<'a> {
    /// Empty if it has none, or if they are remote and were not fetched with it.
    pub fn entry_points(&self) -> Result<Vec<u8>> {
        self.record.attachment_in(self.attachment)
    }

    pub fn is_sample(&self) -> bool {
        is_marked(&self.header)
    }

    /// The record's fields. Those of an ordinary record are its image and its label.
    pub fn sample(&self) -> Result<Sample<'a>> {
        let parsed =
            Sample::parse(self.header, self.body).map_err(|cause| self.record.damage(cause))?;
        Ok(
            parsed.unwrap_or_else(|| match self.header.class(self.is_face) {
                Some(class) => {
                    let (label, array) = (class as f32, &[][..]);
                    Sample::plain(
                        Header {
                            label,
                            array,
                            ..self.header
                        },
                        self.body,
                    )
                }
                None => Sample::plain(self.header, self.body),
            }),
        )
    }

    /// The one whole-numbered label: in a face set, the identity.
    pub fn class(&self) -> Result<i64> {
        if let Some(class) = self.header.class(self.is_face) {
            return Ok(class);
        }
        let cause = match (self.header.flag(), self.header.labels().next()) {
            (count, Some(label)) if count <= 1 + usize::from(self.is_face) => {
                format!("its label is {label}")
            }
            (count, _) => format!("it has {count} labels"),
        };
        let layout = detection_layout(&Vec::from_iter(self.header.labels()));
        let or_boxes = layout.map_or("", |_| " or labels=\"boxes\"");
        Err(self.refusal(format!(
            "{cause}, and labels=\"class\" needs one whole number. Use labels=\"raw\"{or_boxes}"
        )))
    }

    /// An error that names this record, for a request that does not fit it.
    pub fn refusal(&self, cause: String) -> Error {
        Error::Invalid(self.record.damage(cause).to_string().into())
    }
}
