//! Reads the boxes or the mask that a record has for its image, and turns them upright.

use recio_format::sample::Sample;
use recio_format::value::Value;
use recio_image::{BadImage, Ids, Mask, Orientation, decode_mask};
use recio_records::dialects::detection::{Extras, Objects};

use crate::error::{Error, Result};
use crate::targets::{Kind, Targets};
use crate::track::Track;

impl Targets {
    /// Those of the upright image, which has this size, and the extras of a label array.
    ///
    /// They describe the stored pixels, unless their own size fits only the upright ones.
    pub fn read(
        sample: &Sample<'_>,
        kind: Kind,
        upright: [usize; 2],
        orientation: Orientation,
    ) -> Result<(Self, Extras)> {
        let stored = orientation.swap(upright);
        let (targets, extras) = match kind {
            Kind::Boxes => {
                let objects = Objects::of(sample).map_err(Error::Unfit)?;
                if stored != upright && objects.states_swapped(stored) {
                    return Ok((Self::Objects(objects.in_pixels(upright)), objects.extras));
                }
                (Self::Objects(objects.in_pixels(stored)), objects.extras)
            }
            Kind::Mask => match mask_of(sample)? {
                (ids, size) if size == stored => {
                    (Self::Mask(Mask::new(ids, size)), Extras::default())
                }
                (ids, size) if size == upright => {
                    return Ok((Self::Mask(Mask::new(ids, size)), Extras::default()));
                }
                (_, [width, height]) => {
                    let [across, down] = upright;
                    return Err(Error::Unfit(format!(
                        "its mask is {width}x{height} pixels, and its image is {across}x{down}"
                    )));
                }
            },
        };
        let mut track = Track::new(Some(targets));
        track.turn_upright(stored, orientation)?;
        Ok((track.targets.expect("turning keeps them"), extras))
    }
}

fn mask_of(sample: &Sample<'_>) -> Result<(Ids, [usize; 2])> {
    let unfit = |cause: &str| Error::Unfit(format!("its mask {cause}"));
    let broken = |cause: &dyn std::fmt::Display| BadImage::Broken(format!("in its mask, {cause}"));
    match sample.get("mask").map_err(|cause| broken(&cause))? {
        Value::Image(bytes) | Value::Bytes(bytes) => match decode_mask(bytes) {
            Ok(decoded) => decoded.map_err(unfit),
            Err(cause @ BadImage::NoMemory(_)) => Err(cause.into()),
            Err(cause) => Err(broken(&cause).into()),
        },
        Value::Array(array) => {
            let shape = Vec::from_iter(array.shape());
            let (&[height, width], Some(integers)) = (&shape[..], array.integers()) else {
                let dtype = array.dtype.name();
                return Err(unfit(&format!(
                    "is a {dtype} array of shape {shape:?}, and must be a 2-D array of integers"
                )));
            };
            let ids = match array.dtype.name() {
                "uint8" => Ids::Bytes(array.data.to_vec()),
                _ => Ids::wide(integers)?,
            };
            Ok((ids, [width, height]))
        }
        Value::None => Err(Error::Unfit("it has no field \"mask\"".into())),
        _ => Err(unfit("is neither an image nor an array")),
    }
}
