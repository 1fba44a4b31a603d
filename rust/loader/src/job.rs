//! One sample of a batch: its views, its label, and its substitute if it is bad.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use recio_image::{BadImage, Renderer, Stored};
use recio_records::{Error as RecordError, Fetched, Image, ImageSet};

use crate::columns::{Columns, Label, Sample};
use crate::error::{Error, Result};
use crate::pipeline::Job;
use crate::plan::Plan;
use crate::random::{Purpose, Random};
use crate::sampler::Order;
use crate::targets::{Kind, Targets};

/// All that one pass needs to make its samples.
pub struct Recipe {
    pub set: Arc<ImageSet>,
    pub order: Arc<Order>,
    pub plan: Plan,
    pub raw_labels: bool,
    pub targets: Option<Kind>,
    /// The fields that each sample carries besides its image and its label.
    pub fields: HashSet<String>,
    pub substitute: bool,
    pub seed: u64,
    pub epoch: u64,
}

/// Runs `work` on an image's bytes, and makes its failure name the record.
pub fn decoding<T>(image: &Image<'_>, work: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    if image.bytes.is_empty() {
        let cause = match image.is_sample() {
            true => "the sample has no image. `recio.SampleDataset` reads such samples",
            false => {
                "the record has no image. If this is a face set, put its `property` file beside it"
            }
        };
        return Err(image.record.damage(cause).into());
    }
    work(image.bytes).map_err(|error| match error {
        // Not damage, so it gets no substitute: samples must not depend on the memory at hand.
        Error::Image(cause @ BadImage::NoMemory(_)) => match image.record.damage(cause) {
            RecordError::Corrupt(place) => {
                let failure = io::Error::new(io::ErrorKind::OutOfMemory, place.to_string());
                RecordError::io(&place.path, failure).into()
            }
            other => other.into(),
        },
        Error::Image(cause) => image
            .record
            .damage(format!("{cause}. {}", recio_advice::VERIFY_IMAGES))
            .into(),
        Error::Unfit(cause) => image.refusal(cause).into(),
        Error::Foreign(raised, _) => Error::Foreign(
            raised,
            Some(
                image
                    .refusal("the transform raised this".into())
                    .to_string(),
            ),
        ),
        other => other,
    })
}

impl Job for Recipe {
    type Fetched = Fetched;
    type Memory = Renderer;
    type Sample = Sample;
    type Batch = Columns;

    fn sizes(&self) -> Vec<usize> {
        let buffers = 1 + usize::from(self.targets == Some(Kind::Mask));
        let views = self.plan.views.iter();
        views
            .flat_map(|view| view.bytes().into_iter().take(buffers))
            .collect()
    }

    fn may_fetch_for_long(&self) -> bool {
        self.set.records().is_remote()
    }

    fn fetch(&self, places: Range<usize>) -> Result<Vec<Fetched>> {
        let images = places.clone().map(|place| self.order.image(place));
        let need = self.set.need_of_pass(self.order.images.len());
        Ok(self
            .set
            .fetch_for(images, need)?
            .take(places.len())
            .collect())
    }

    fn sample(
        &self,
        place: usize,
        fetched: Fetched,
        renderer: &mut Renderer,
        outs: &mut [&mut [u8]],
    ) -> Result<Sample> {
        let wanted = self.order.image(place);
        // Damage without an offset is to a whole file, whose loss substitutes would hide.
        let damage = match self.load((wanted, place), fetched, renderer, outs) {
            Err(Error::Records(RecordError::Corrupt(damage)))
                if self.substitute && damage.offset.is_some() =>
            {
                damage
            }
            outcome => return outcome,
        };
        let sample = self.order.sample(wanted, place);
        let random = Random::new(Purpose::Substitute, self.seed, self.epoch, sample);
        for other in self.order.substitutes(place, random) {
            match self.load((other, place), Fetched::default(), renderer, outs) {
                Err(Error::Records(RecordError::Corrupt(_))) => {}
                outcome => {
                    return outcome.map(|sample| Sample {
                        replaces: Some(damage),
                        ..sample
                    });
                }
            }
        }
        Err(RecordError::Corrupt(damage).into())
    }

    fn gather(&self, samples: Vec<Sample>) -> Columns {
        let has_boxes = self.targets == Some(Kind::Boxes);
        Columns::new(samples, self.plan.views.len(), has_boxes)
    }
}

impl Recipe {
    fn fields_of(&self, image: &Image<'_>) -> Result<Vec<u8>, RecordError> {
        if self.fields.is_empty() {
            return Ok(Vec::new());
        }
        let record = image.sample()?.only(|name| self.fields.contains(name));
        record.map_err(|cause| image.record.damage(cause))
    }

    fn load(
        &self,
        (number, place): (usize, usize),
        fetched: Fetched,
        renderer: &mut Renderer,
        outs: &mut [&mut [u8]],
    ) -> Result<Sample> {
        let sample = self.order.sample(number, place);
        let random = |purpose| Random::new(purpose, self.seed, self.epoch, sample);
        let rendered = self.set.with_image(number, fetched, |image| {
            let entry_points = image.entry_points()?;
            let sample = self.targets.map(|_| image.sample()).transpose()?;
            Ok(decoding(image, |bytes| {
                let stored = Stored::open(bytes)?;
                let (size, turn) = (stored.size(), stored.orientation());
                let read = |(sample, kind)| Targets::read(&sample, kind, size, turn);
                let (targets, extras) = sample.zip(self.targets).map(read).transpose()?.unzip();
                let source = (stored, &*entry_points);
                Ok(Sample {
                    image: number,
                    views: self
                        .plan
                        .render(source, targets.as_ref(), random, renderer, outs)?,
                    label: match self.targets {
                        None => Label::of(image, self.raw_labels)?,
                        Some(_) => Label::Class(0),
                    },
                    fields: self.fields_of(image)?,
                    size,
                    extras: extras.unwrap_or_default(),
                    replaces: None,
                })
            }))
        });
        renderer.release();
        rendered?
    }
}
