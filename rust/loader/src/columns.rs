//! A sample, and a batch's samples as the consumer wants them, so that its thread has little to do for each.

use recio_records::dialects::detection::Extras;
use recio_records::{Corruption, Error as RecordError, Image};

use crate::plan::Viewed;

pub enum Label {
    Class(i64),
    Number(f32),
    Array(Vec<f32>),
}

impl Label {
    pub fn of(image: &Image<'_>, raw: bool) -> Result<Self, RecordError> {
        Ok(match (raw, image.header.flag()) {
            (false, _) => Self::Class(image.class()?),
            (true, 0) => Self::Number(image.header.label),
            (true, _) => Self::Array(image.header.labels().collect()),
        })
    }
}

pub struct Sample {
    /// The image that is shown: another than was asked for, if that one is bad.
    pub image: usize,
    pub label: Label,
    /// A record of [`Recipe::fields`] alone. It is empty if none is wanted.
    pub fields: Vec<u8>,
    pub views: Vec<Viewed>,
    /// The upright width and height.
    pub size: [usize; 2],
    pub extras: Extras,
    /// What was wrong with the image that was asked for.
    pub replaces: Option<Box<Corruption>>,
}

/// What belongs to views has all the samples of the first view, then those of the next.
#[derive(Default)]
pub struct Columns {
    pub images: Vec<i64>,
    pub labels: Vec<Label>,
    pub sizes: Vec<[i64; 2]>,
    pub flipped: Vec<bool>,
    pub crops: Vec<[i64; 4]>,
    pub matrices: Vec<[f64; 6]>,
    /// For each view, the samples that hold pixels or targets of their own.
    pub owners: Vec<Vec<Viewed>>,
    /// Empty unless the samples have boxes.
    pub extras: Vec<Extras>,
    /// Empty unless fields are wanted.
    pub fields: Vec<Vec<u8>>,
    /// What was wrong with the images that were replaced.
    pub damages: Vec<Corruption>,
}

impl Columns {
    pub(crate) fn new(samples: Vec<Sample>, views: usize, has_boxes: bool) -> Self {
        let mut columns = Self::default();
        for viewed in (0..views).flat_map(|view| samples.iter().map(move |one| &one.views[view])) {
            let crop = viewed.crop;
            columns.flipped.push(viewed.is_flipped);
            let crop = [crop.left, crop.top, crop.width, crop.height];
            columns.crops.push(crop.map(|pixels| pixels as i64));
            columns.matrices.push(viewed.matrix);
        }
        columns.owners.resize_with(views, Vec::new);
        for sample in samples {
            columns.images.push(sample.image as i64);
            columns.labels.push(sample.label);
            columns.sizes.push(sample.size.map(|side| side as i64));
            for (owners, viewed) in columns.owners.iter_mut().zip(sample.views) {
                let (pixels, mask) = &viewed.own;
                if has_boxes || viewed.opaque.is_some() || !pixels.is_empty() || !mask.is_empty() {
                    owners.push(viewed);
                }
            }
            columns.extras.extend(has_boxes.then_some(sample.extras));
            if !sample.fields.is_empty() {
                columns.fields.push(sample.fields);
            }
            columns
                .damages
                .extend(sample.replaces.map(|damage| *damage));
        }
        columns
    }
}
