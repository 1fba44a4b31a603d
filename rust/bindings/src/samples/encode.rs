//! Python values into samples. Common ones are taken here, and a Python function converts the rest.

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyString};
use recio_format::Key;
use recio_format::frame::check_len;
use recio_format::header::Header;
use recio_format::sample::{Builder, IMAGE, LABEL, MAX_FIELDS, MAX_NAME_LEN, NO_LABEL};
use recio_format::value::{Array, Dtype, MAX_DIMENSIONS, Type, Value};
use recio_records::dialects::detection::{classes_in, corners_in};
use recio_records::dialects::detection_label::label_of;

use crate::buffers::with_record;
use crate::errors::refusal;
use crate::header::narrow_object;
use crate::keys::with_key;
use crate::lock::Lock;

/// The names and types of the fields so far. A type is unknown while all its values are None.
type Types = Vec<(String, Option<Type>)>;

struct State {
    types: Types,
    /// How many more samples may bring a new field.
    open_for: usize,
    /// Whether a record has had an image of its own. The field that gives it must not change.
    has_own_image: bool,
}

/// Checks samples against those before them. One that is refused changes nothing.
#[pyclass(frozen, module = "recio._core.samples")]
pub struct Schema {
    state: Lock<State>,
    convert: Py<PyAny>,
    header_labels: Py<PyAny>,
}

/// A sample whose fields are copied, but for its images.
#[pyclass(frozen, module = "recio._core.samples")]
pub struct Draft {
    fields: Builder,
    label: f32,
    labels: Vec<[u8; 4]>,
    id: u64,
    /// The numbers of the fields `boxes` and `labels`, which the header gets as GluonCV's label.
    corners: Option<Vec<[f64; 4]>>,
    classes: Option<Vec<f64>>,
    has_label: bool,
    /// The name of each image, and what `convert` made of it.
    #[pyo3(get)]
    images: Vec<(String, Py<PyAny>)>,
    /// Which of them is the record's own.
    #[pyo3(get)]
    main: Option<usize>,
}

fn type_named(name: &str) -> PyResult<Type> {
    Type::from_name(name).ok_or_else(|| {
        refusal(format!(
            "{name:?} is no type of field. The types are image, bytes, text, json, int, float, \
             bool, and arrays of booleans or numbers, such as \"int32 array\""
        ))
    })
}

fn check_new(name: &str, count: usize) -> PyResult<()> {
    if !(1..=MAX_NAME_LEN).contains(&name.len()) {
        return Err(refusal(format!("a name has 1 to {MAX_NAME_LEN} bytes")));
    }
    if count >= MAX_FIELDS {
        return Err(refusal(format!("a set has at most {MAX_FIELDS} fields")));
    }
    Ok(())
}

/// The type of a value that needs no conversion.
fn plain_type(value: &Bound<'_, PyAny>) -> Option<Type> {
    Some(if value.is_exact_instance_of::<PyString>() {
        Type::Text
    } else if value.is_exact_instance_of::<PyInt>() {
        Type::Int
    } else if value.is_exact_instance_of::<PyFloat>() {
        Type::Float
    } else if value.is_exact_instance_of::<PyBytes>() {
        Type::Bytes
    } else if value.is_exact_instance_of::<PyBool>() {
        Type::Bool
    } else {
        let found = value.cast_exact::<PyUntypedArray>().ok()?.dtype();
        let is_little_endian = cfg!(target_endian = "little") && found.byteorder() != b'>';
        let is_same =
            |dtype: &Dtype| (dtype.letter(), dtype.size()) == (found.kind(), found.itemsize());
        Type::Array(Dtype::all().find(is_same).filter(|_| is_little_endian)?)
    })
}

impl Draft {
    fn objects_label(&self, images: &[PyBackedBytes]) -> Option<Vec<[u8; 4]>> {
        let (corners, classes) = (self.corners.as_ref()?, self.classes.as_ref()?);
        let image = &images[self.main.filter(|_| !self.has_label)?];
        let label = label_of(corners, classes, recio_tools::stored_size(image)?)?;
        Some(label.into_iter().map(f32::to_le_bytes).collect())
    }

    fn push(&mut self, name: &str, kind: Type, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut push = |value: Value<'_>| {
            match name {
                "boxes" => self.corners = corners_in(value),
                "labels" => self.classes = classes_in(value),
                _ => {}
            }
            self.fields.push(name, value);
            check_len(self.fields.size()).map_err(refusal)
        };
        let wide = |_| refusal("an int has 64 bits and a sign. Store a larger one as text");
        match kind {
            Type::Text => push(Value::Text(value.cast::<PyString>()?.to_str()?)),
            Type::Json => push(Value::Json(value.cast::<PyString>()?.to_str()?)),
            Type::Bytes => with_record(value, |bytes| push(Value::Bytes(bytes))),
            Type::Float => push(Value::Float(value.extract()?)),
            Type::Bool => push(Value::Bool(value.extract()?)),
            Type::Int if name == LABEL => {
                self.fields.push_label(name);
                Ok(())
            }
            Type::Int => push(Value::Int(value.extract().map_err(wide)?)),
            Type::Array(dtype) => {
                let array = value.cast::<PyUntypedArray>()?;
                check_len(array.len().saturating_mul(dtype.size())).map_err(refusal)?;
                let shape = array.shape().iter();
                let sides = shape.map(|&side| Some(u32::try_from(side).ok()?.to_le_bytes()));
                let sides = sides.collect::<Option<Vec<_>>>();
                let sides = &sides
                    .filter(|sides| sides.len() <= MAX_DIMENSIONS)
                    .ok_or_else(|| {
                        refusal(format!(
                            "an array has at most {MAX_DIMENSIONS} dimensions, each under 2^32"
                        ))
                    })?;
                with_record(value, |data| {
                    push(Value::Array(Array { dtype, sides, data }))
                })
            }
            Type::Image => {
                self.fields.push_image(name);
                self.images.push((name.into(), value.clone().unbind()));
                Ok(())
            }
        }
    }
}

impl Schema {
    fn add(
        &self,
        draft: &mut Draft,
        name: &str,
        value: &Bound<'_, PyAny>,
        expected: Option<Type>,
    ) -> PyResult<Option<Type>> {
        let py = value.py();
        let expected = expected.or((name == IMAGE).then_some(Type::Image));
        draft.has_label |= name == LABEL;
        if value.is_none() {
            draft.fields.push(name, Value::None);
            return Ok(expected);
        }
        let (kind, stored) = match plain_type(value) {
            Some(kind) if expected.is_none_or(|expected| expected == kind) => (kind, value.clone()),
            _ => {
                let arguments = (value, expected.map(|kind| kind.to_string()));
                let (kind, stored): (String, _) =
                    self.convert.bind(py).call1(arguments)?.extract()?;
                (type_named(&kind)?, stored)
            }
        };
        draft.push(name, kind, &stored)?;
        match kind {
            _ if name != LABEL => {}
            Type::Int | Type::Float | Type::Bool => draft.label = narrow_object(&stored)?,
            Type::Array(_) | Type::Json => {
                let source = if kind == Type::Json { value } else { &stored };
                for label in self.header_labels.bind(py).call1((source,))?.try_iter()? {
                    draft.labels.push(narrow_object(&label?)?.to_le_bytes());
                }
            }
            _ => {}
        }
        Ok(Some(kind))
    }
}

#[pymethods]
impl Schema {
    #[new]
    fn new(
        declared: Vec<(String, Option<String>)>,
        open_for: usize,
        convert: Py<PyAny>,
        header_labels: Py<PyAny>,
    ) -> PyResult<Self> {
        let typed = |(count, (name, kind)): (usize, (String, Option<String>))| {
            check_new(&name, count)?;
            Ok((name, kind.as_deref().map(type_named).transpose()?))
        };
        let types = declared.into_iter().enumerate().map(typed);
        Ok(Self {
            state: Lock::new(State {
                types: types.collect::<PyResult<_>>()?,
                open_for,
                has_own_image: false,
            }),
            convert,
            header_labels,
        })
    }

    /// The type of each field that has had a value or was declared.
    fn types(&self, py: Python<'_>) -> Vec<(String, String)> {
        let state = self.state.lock(py);
        let named =
            |(name, kind): &(String, Option<Type>)| Some((name.clone(), (*kind)?.to_string()));
        state.types.iter().filter_map(named).collect()
    }

    fn draft(&self, sample: &Bound<'_, PyDict>, key: &Bound<'_, PyAny>) -> PyResult<Draft> {
        let py = sample.py();
        let mut draft = Draft {
            fields: Builder::default(),
            label: NO_LABEL,
            labels: Vec::new(),
            id: with_key(key, |key| Ok(id_of(key)))?,
            corners: None,
            classes: None,
            has_label: false,
            images: Vec::new(),
            main: None,
        };
        let mut state = self.state.lock(py);
        let State {
            types,
            open_for,
            has_own_image,
        } = &mut *state;
        let (mut new, mut settled, mut next) = (Types::new(), Vec::new(), 0);
        // A copy, since `convert` lets other threads run, and they may change the dict.
        for (name, value) in sample.copy()? {
            let mut add = || {
                let name = name
                    .cast::<PyString>()
                    .map_err(|_| refusal("a name is a str"))?;
                let name = name.to_str()?;
                // Fields usually come in the same order.
                let place = (next..types.len())
                    .chain(0..next)
                    .find(|&at| types[at].0 == name);
                if let Some(place) = place {
                    let kind = self.add(&mut draft, name, &value, types[place].1)?;
                    settled.extend((kind != types[place].1).then_some((place, kind)));
                    next = place + 1;
                    return Ok(());
                }
                if *open_for == 0 {
                    return Err(refusal(
                        "the first samples have no such field. If it is meant, name it in schema=",
                    ));
                }
                if name == IMAGE && *has_own_image {
                    return Err(refusal(
                        "earlier samples have made another field their own image. Name this one in schema=",
                    ));
                }
                check_new(name, types.len() + new.len())?;
                new.push((name.into(), self.add(&mut draft, name, &value, None)?));
                Ok(())
            };
            add().map_err(|error| located(error, &name, key))?;
        }
        for (place, kind) in settled {
            types[place].1 = kind;
        }
        types.extend(new);
        *open_for = open_for.saturating_sub(1);
        if !draft.images.is_empty() {
            let images = types.iter().filter(|field| field.1 == Some(Type::Image));
            let main = images.min_by_key(|field| field.0 != IMAGE);
            let is_main = |image: &(String, _)| main.is_some_and(|main| main.0 == image.0);
            draft.main = draft.images.iter().position(is_main);
            *has_own_image |= draft.main.is_some();
        }
        Ok(draft)
    }
}

/// The header's `id`, from which `recio index` recovers an integer key.
fn id_of(key: Key<'_>) -> u64 {
    match key {
        Key::Int(number) => number.try_into().unwrap_or(0),
        Key::Text(_) => 0,
    }
}

/// Makes a fault of a value name its field and its sample.
fn located(error: PyErr, name: &Bound<'_, PyAny>, key: &Bound<'_, PyAny>) -> PyErr {
    let py = name.py();
    if !error.is_instance_of::<PyValueError>(py) && !error.is_instance_of::<PyTypeError>(py) {
        return error;
    }
    let cause = error.value(py);
    refusal(format!(
        "field {name:?} of the sample with key {key:?}: {cause}"
    ))
}

#[pymethods]
impl Draft {
    /// The record, with the encoded bytes of each of `images`.
    fn record(&self, images: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
        if images.len() != self.images.len() {
            return Err(refusal("the sample has another number of images"));
        }
        let objects = self.objects_label(&images);
        let labels = objects.as_ref().unwrap_or(&self.labels);
        let header = Header {
            label: if labels.is_empty() { self.label } else { 0.0 },
            array: labels.as_flattened(),
            id: self.id,
            id2: 0,
        };
        let images = Vec::from_iter(images.iter().map(|image| &**image));
        let record = self.fields.finish(header, &images, self.main);
        check_len(record.len()).map_err(refusal)?;
        Ok(record)
    }
}
