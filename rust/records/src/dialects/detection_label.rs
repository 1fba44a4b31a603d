//! Writes the objects of a sample as GluonCV's label, and gives stored objects other classes.

use std::ops::Range;

use recio_format::header::{self, Header};
use recio_format::sample::Sample;
use recio_format::value::{Array, Value};

use crate::dialects::detection::detection_layout;

/// MXNet's iterators refuse a label without a box that has an area, and take class -1 for padding.
const NO_OBJECT: [f32; 5] = [-1.0, 0.0, 0.0, 1.0, 1.0];

/// `4 5 width height`, and then each object's class and its corners as fractions.
pub fn label_of(corners: &[[f64; 4]], classes: &[f64], size: [usize; 2]) -> Option<Vec<f32>> {
    if corners.len() != classes.len() || size.contains(&0) {
        return None;
    }
    let mut label = vec![4.0, 5.0, size[0] as f32, size[1] as f32];
    for (&class, corners) in classes.iter().zip(corners) {
        let sides = corners.iter().zip(size.iter().cycle());
        label.push(class as f32);
        label.extend(sides.map(|(corner, &side)| (corner / side as f64) as f32));
    }
    if classes.is_empty() {
        label.extend(NO_OBJECT);
    }
    Some(label)
}

/// The record with the classes of its objects renumbered, in its header and in its `labels`.
pub fn renumbered(
    record: &[u8],
    new_class: impl Fn(Option<i64>) -> Result<u32, String>,
) -> Result<Vec<u8>, String> {
    let (header, body) = Header::parse(record).map_err(|short| short.to_string())?;
    let sample = Sample::parse(header, body).map_err(|fault| fault.to_string())?;
    let (label, mut changed) = (Vec::from_iter(header.labels()), record.to_vec());
    if let Some((head, object)) = detection_layout(&label) {
        for at in (head..label.len()).step_by(object) {
            if label[at] >= 0.0 {
                let class = new_class(header::class_of([label[at]], false))? as f32;
                changed[header::LEN + 4 * at..][..4].copy_from_slice(&class.to_le_bytes());
            }
        }
    } else if sample.is_none() && label[0] != label.len() as f32 {
        return Err("its label is not a list of boxes".into());
    }
    let Some(sample) = sample else {
        return Ok(changed);
    };
    if sample.label().is_some() || sample.fields().any(|field| field.name == "mask") {
        return Err("beside its boxes it has a label or a mask, which may hold classes too".into());
    }
    if let Some(field) = sample.fields().find(|field| field.name == "labels") {
        let array = match sample.value(field).map_err(|fault| fault.to_string())? {
            Value::None => return Ok(changed),
            Value::Array(array) if array.data.is_empty() => return Ok(changed),
            Value::Array(array) if matches!(array.dtype.name(), "int32" | "int64") => array,
            _ => return Err("its labels are not an array of int32 or int64".into()),
        };
        let items = changed[place_in(record, array)].chunks_mut(array.dtype.size());
        for (item, old) in items.zip(array.numbers().into_iter().flatten()) {
            if old >= 0.0 {
                let class = u64::from(new_class(Some(old as i64))?);
                item.copy_from_slice(&class.to_le_bytes()[..array.dtype.size()]);
            }
        }
    }
    Ok(changed)
}

fn place_in(record: &[u8], array: Array<'_>) -> Range<usize> {
    let start = array.data.as_ptr().addr() - record.as_ptr().addr();
    start..start + array.data.len()
}
