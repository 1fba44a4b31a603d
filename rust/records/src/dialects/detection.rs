//! Detection sets, whose boxes are in the fields of samples or in MXNet's label arrays.

use recio_format::sample::Sample;
use recio_format::value::Value;

/// Fractions can be somewhat over 1, and no set has all of an image's boxes within two pixels.
const LARGEST_FRACTION: f32 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Object {
    /// The left, top, right and bottom.
    pub corners: [f32; 4],
    pub class: i64,
    /// Its place among the stored objects, by which its other values are found.
    pub row: i64,
}

/// An image's objects, as they are stored.
#[derive(Debug, Default)]
pub struct Objects {
    objects: Vec<Object>,
    are_fractions: bool,
    /// The width and the height in GluonCV's header.
    stated_size: Option<[f32; 2]>,
    pub extras: Extras,
}

/// What each row of a label array has after its corners.
#[derive(Debug, Default)]
pub struct Extras {
    pub values: Vec<f32>,
    pub width: usize,
}

impl Objects {
    /// Reads the fields `boxes` and `labels`, or else the label array. An error is its cause.
    pub fn of(sample: &Sample<'_>) -> Result<Self, String> {
        let labels = Vec::from_iter(sample.header.labels());
        let layout = detection_layout(&labels).or_else(|| empty_layout(&labels));
        let field = |name| sample.get(name).map_err(|cause| cause.to_string());
        let mut found = match (field("boxes")?, layout) {
            (Value::None, Some((head, width))) => Self::of_rows(&labels[head..], width)?,
            (Value::None, None) => {
                return Err("it has neither the field \"boxes\" nor boxes in its label".into());
            }
            (boxes, _) => Self::of_fields(boxes, field("labels")?)?,
        };
        let is_finite = |object: &Object| object.corners.iter().all(|at| at.is_finite());
        if let Some(object) = found.objects.iter().find(|object| !is_finite(object)) {
            return Err(format!("its box {} is {:?}", object.row, object.corners));
        }
        let is_side = |side: &f32| side.fract() == 0.0 && *side >= 1.0;
        found.stated_size = layout
            .and_then(|(head, _)| labels[2..head].first_chunk().copied())
            .filter(|size: &[f32; 2]| size.iter().all(is_side));
        Ok(found)
    }

    fn of_rows(rows: &[f32], width: usize) -> Result<Self, String> {
        let mut found = Self::default();
        found.extras.width = width - 5;
        for (row, values) in (0..).zip(rows.chunks_exact(width)) {
            found.extras.values.extend(&values[5..]);
            let (class, corners) = (class(values[0].into())?, [1, 2, 3, 4].map(|at| values[at]));
            // Rows of the class -1 only pad a label.
            found.objects.extend((class >= 0).then_some(Object {
                corners,
                class,
                row,
            }));
        }
        let mut corners = found.objects.iter().flat_map(|object| object.corners);
        found.are_fractions = corners.all(|at| at <= LARGEST_FRACTION);
        Ok(found)
    }

    fn of_fields(boxes: Value<'_>, labels: Value<'_>) -> Result<Self, String> {
        let boxes = corners_in(boxes)
            .ok_or("its \"boxes\" are not rows of four integers, float32 or float64")?;
        let labels = classes_in(labels)
            .ok_or("it needs the field \"labels\", with a number for each box")?;
        if boxes.len() != labels.len() {
            return Err(format!(
                "it has {} boxes and {} labels",
                boxes.len(),
                labels.len()
            ));
        }
        let object = |(row, (corners, label)): (i64, ([f64; 4], f64))| {
            let corners = corners.map(|at| at as f32);
            class(label).map(|class| Object {
                corners,
                class,
                row,
            })
        };
        let objects = (0..).zip(boxes.into_iter().zip(labels)).map(object);
        Ok(Self {
            objects: objects.collect::<Result<_, _>>()?,
            ..Self::default()
        })
    }

    /// Whether the stated size is the shape of the image only once its sides are swapped.
    pub fn states_swapped(&self, [width, height]: [usize; 2]) -> bool {
        self.scale_to([width, height]).is_none() && self.scale_to([height, width]).is_some()
    }

    /// From the stated size to a size of the same shape, since im2rec may have shrunk the image.
    fn scale_to(&self, size: [usize; 2]) -> Option<[f32; 2]> {
        let stated = self.stated_size?;
        let [across, down] = [0, 1].map(|axis| size[axis] as f32 / stated[axis]);
        ((across - down).abs() * stated[0].min(stated[1]) <= 1.0).then_some([across, down])
    }

    /// The objects, in the pixels of an image of this width and height.
    pub fn in_pixels(&self, size: [usize; 2]) -> Vec<Object> {
        let scale = match self.are_fractions {
            true => size.map(|side| side as f32),
            false => self.scale_to(size).unwrap_or([1.0; 2]),
        };
        let scaled = |object: &Object| Object {
            corners: std::array::from_fn(|at| object.corners[at] * scale[at % 2]),
            ..*object
        };
        self.objects.iter().map(scaled).collect()
    }
}

/// The rows of the field `boxes`, if it has the form of one.
pub fn corners_in(boxes: Value<'_>) -> Option<Vec<[f64; 4]>> {
    match boxes {
        Value::Array(array) if array.data.is_empty() || array.shape().skip(1).eq([4]) => {
            array.numbers().map(|all| all.as_chunks().0.to_vec())
        }
        Value::Json(text) => serde_json::from_str(text).ok(),
        _ => None,
    }
}

/// The same of the field `labels`.
pub fn classes_in(labels: Value<'_>) -> Option<Vec<f64>> {
    match labels {
        Value::Array(array) if array.sides.len() == 1 => array.numbers(),
        Value::Json(text) => serde_json::from_str(text).ok(),
        _ => None,
    }
}

fn class(label: f64) -> Result<i64, String> {
    (label.fract() == 0.0)
        .then_some(label as i64)
        .ok_or_else(|| format!("an object's class is {label}, which is no integer"))
}

/// As [`detection_layout`], for a label that is only a header.
fn empty_layout(labels: &[f32]) -> Option<(usize, usize)> {
    let &[head, width] = labels.first_chunk()?;
    let is_width = width.fract() == 0.0 && (5.0..16_777_216.0).contains(&width);
    (head == labels.len() as f32 && is_width).then_some((labels.len(), width as usize))
}

/// Whether most of these images have boxes for labels. Not all need to: some have no objects.
pub fn are_mostly_boxes(images: impl IntoIterator<Item = Vec<f32>>) -> bool {
    let vote = |labels: Vec<f32>| detection_layout(&labels).map_or(-1, |_| 1);
    images.into_iter().map(vote).sum::<i64>() > 0
}

/// The lengths of the header and of each object, if `labels` have the form of a detection label:
/// `A B [extras] (class xmin ymin xmax ymax [extras])*`.
pub fn detection_layout(labels: &[f32]) -> Option<(usize, usize)> {
    let integer =
        |label: f32, least| (label.fract() == 0.0 && label >= least).then_some(label as usize);
    let (head, object) = (
        integer(*labels.first()?, 2.0)?,
        integer(*labels.get(1)?, 5.0)?,
    );
    let objects = labels.len().checked_sub(head)?;
    (objects > 0 && objects.is_multiple_of(object)).then_some((head, object))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts() {
        let cases = [
            ([2.0, 5.0], 7, Some((2, 5))),
            ([4.0, 6.0], 16, Some((4, 6))),
            ([2.0, 5.0], 2, None),
            ([2.0, 5.0], 8, None),
            ([2.0, 4.0], 6, None),
            ([2.5, 5.0], 7, None),
        ];
        for (start, len, expected) in cases {
            let mut labels = start.to_vec();
            labels.resize(len, 0.5);
            assert_eq!(detection_layout(&labels), expected, "{labels:?}");
        }
    }
}
