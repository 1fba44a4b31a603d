//! The images among a set's records, and their labels.
//!
//! An InsightFace face set also holds records with labels but no image: key 0, and one for each
//! person. Their labels are ranges of keys, which float32 gets wrong above 2^24, so only the absence
//! of image bytes is trusted.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::fetch::{self, Fetched};
use crate::header::Header;
use crate::keys::Key;
use crate::record::Record;
use crate::record_file::RecordFile;
use crate::record_set::RecordSet;
use crate::storage::Storage;

/// A frame with a header and a few labels. Every image record is longer.
const LONGEST_WITHOUT_IMAGE: u64 = 64;

/// For a face set, the sorted positions of the records that are not images. `None` for other sets.
///
/// It reads only records that are likely to be such. An unreadable one counts as an image, so that
/// its damage is reported when it is read.
pub fn face_set_extras(file: &RecordFile) -> Result<Option<Vec<usize>>> {
    if let Some(excerpt) = &file.excerpt {
        return Ok(excerpt.face_set_extras.clone());
    }
    let first_labels_if_empty = |positions: &[usize]| -> Result<Vec<Option<f32>>> {
        let places = Vec::from_iter(positions.iter().map(|&position| (file, position)));
        let mut fetched = fetch::fetch(&places, false)?.into_iter();
        let label = |&position| {
            let record = file
                .fetched_record(position, fetched.next().flatten())
                .ok()?;
            let payload = record.payload().ok()?;
            let (header, image) = Header::parse(&payload).ok()?;
            header
                .labels()
                .next()
                .filter(|_| image.is_empty() && header.flag() > 0)
        };
        Ok(positions.iter().map(label).collect())
    };
    let keys = file.known_keys();
    let zero = keys.and_then(|keys| keys.find(Key::Int(0)));
    let first_person = first_labels_if_empty(zero.as_slice())?.pop().flatten();
    let is_declared = first_person.is_some() || has_property_file(file);
    if keys.is_some() && !is_declared {
        return Ok(None);
    }
    let is_extra_key = |position| match (keys.map(|keys| keys.get(position)), first_person) {
        (Some(Key::Int(key)), Some(first)) => key == 0 || key as f32 >= first,
        _ => false,
    };
    let offsets = file.offsets();
    let mut order: Vec<u32> = (0..offsets.len() as u32).collect();
    order.sort_by_key(|&position| offsets[position as usize]);
    let position_at = |place: usize| order[place] as usize;
    let is_likely = |&place: &usize| {
        let next = order.get(place + 1).map(|&next| offsets[next as usize]);
        let position = position_at(place);
        next.is_none_or(|next| next - offsets[position] <= LONGEST_WITHOUT_IMAGE)
            || is_extra_key(position)
    };
    // A filtered index hides sizes, so the neighbours of each find are tried too.
    let mut to_try: Vec<usize> = (0..order.len()).filter(is_likely).collect();
    let (mut tried, mut extras) = (vec![false; order.len()], Vec::new());
    while !to_try.is_empty() {
        let mut wave = to_try.split_off(to_try.len().saturating_sub(4096));
        wave.retain(|&place| {
            tried
                .get_mut(place)
                .is_some_and(|tried| !std::mem::replace(tried, true))
        });
        let positions = Vec::from_iter(wave.iter().map(|&place| position_at(place)));
        for (place, label) in wave.into_iter().zip(first_labels_if_empty(&positions)?) {
            if label.is_some() {
                extras.push(position_at(place));
                to_try.extend([place.wrapping_sub(1), place + 1]);
            }
        }
    }
    extras.sort_unstable();
    Ok((is_declared || !extras.is_empty()).then_some(extras))
}

/// InsightFace's `property` holds three numbers: classes, height and width.
pub(crate) fn has_property_file(file: &RecordFile) -> bool {
    let path = file.path().with_file_name("property");
    let has_three_numbers = |line: &[u8]| {
        let numbers = line.split(|byte| !byte.is_ascii_digit() && *byte != b'.');
        numbers.filter(|number| !number.is_empty()).count() == 3
    };
    let is_declared = |file: Storage| {
        let text = file.read([0..4096; 1]);
        text.is_ok_and(|[text]| text.split(|&byte| byte == b'\n').any(has_three_numbers))
    };
    Storage::open_lazily(&path).is_ok_and(is_declared)
}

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
        for (number, file) in records.files().iter().enumerate() {
            if let Some(found) = face_set_extras(file)? {
                extras.extend(
                    found
                        .iter()
                        .filter_map(|&extra| records.position_of(number, extra)),
                );
                face_files.push(Arc::as_ptr(file).addr());
            }
        }
        extras.sort_unstable();
        face_files.sort_unstable();
        for (earlier_extras, position) in extras.iter_mut().enumerate() {
            *position -= earlier_extras;
        }
        crate::storage::distrust_signal_handler();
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
    pub fn fetch(
        &self,
        images: impl Iterator<Item = usize>,
    ) -> Result<impl Iterator<Item = Fetched>> {
        let places = self
            .records
            .places(images.map(|image| self.position(image)));
        Ok(fetch::fetch(&places, true)?
            .into_iter()
            .chain(std::iter::repeat(None)))
    }

    /// Lends `work` a checked image record. Whatever it made of a shrinking file is dropped.
    pub fn with_image<T>(
        &self,
        image: usize,
        fetched: Fetched,
        work: impl FnOnce(&Image<'_>) -> Result<T>,
    ) -> Result<T> {
        let (file, position) = self.records.locate(self.position(image));
        let record = file.fetched_record(position, fetched)?;
        let payload = record.payload()?;
        let (header, bytes) = Header::parse(&payload).map_err(|cause| record.damage(cause))?;
        let is_face = self
            .face_files
            .binary_search(&Arc::as_ptr(file).addr())
            .is_ok();
        let outcome = work(&Image {
            record: &record,
            header,
            bytes,
            is_face,
        });
        record.check_intact().and(outcome)
    }
}

pub struct Image<'a> {
    pub record: &'a Record<'a>,
    pub header: Header<'a>,
    /// The encoded image.
    pub bytes: &'a [u8],
    is_face: bool,
}

impl Image<'_> {
    /// The one whole-numbered label: in a face set, the identity.
    pub fn class(&self) -> Result<i64> {
        let (count, label) = (
            self.header.flag(),
            self.header.labels().next().unwrap_or(0.0),
        );
        let cause = if count > 1 + usize::from(self.is_face) {
            format!("it has {count} labels")
        } else if label.fract() != 0.0 || label.abs() >= i64::MAX as f32 {
            format!("its label is {label}")
        } else {
            return Ok(label as i64);
        };
        Err(self.refusal(format!(
            "{cause}, and labels=\"class\" needs one whole number. Use labels=\"raw\""
        )))
    }

    /// An error that names this record, for a request that does not fit it.
    pub fn refusal(&self, cause: String) -> Error {
        Error::Invalid(self.record.damage(cause).to_string().into())
    }
}
