//! Samples into Python values.

use std::collections::HashMap;

use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{IntoPyArray, PyArrayDescr, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyMemoryError, PyRecursionError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use recio_format::census::Census;
use recio_format::header::Header;
use recio_format::sample::{Field, Sample, image_of, is_marked};
use recio_format::value::{Dtype, Type, Value};
use recio_image::BadImage;
use recio_records::{Fetch, Fetched, Image, ImageSet, Need};
use recio_storage::{Error, Result};

use crate::buffers::with_bytes;
use crate::errors::{OrRaise, carry, refusal};
use crate::images::dataset::{self, Images, fetch, numbers_in};
use crate::images::inspect::RENDERER;
use crate::images::targets::ids_to_python;
use crate::reader::position_in;
use crate::samples::upright::{self, TARGETS};

const NO_SAMPLE: &str = "it has neither fields nor an image. `recio.Reader` reads such records";
/// Bounds what is downloaded at once, and how long Ctrl-C waits.
const AT_ONCE: usize = 256;

/// Each name as Python has it, and a dict of them all to `None`.
type Wanted = (HashMap<String, Py<PyString>>, Py<PyDict>);

/// Makes a dict of a sample: of all its fields, or of the named ones, which may be `None`.
#[pyclass(frozen, module = "recio._core.samples")]
pub struct Decoder {
    wanted: Option<Wanted>,
    decode_images: bool,
}

/// A raw record may parse as a header too, so an ordinary one must have an image.
fn is_sample_or_image(header: &Header<'_>, image: &[u8]) -> bool {
    is_marked(header) || recio_image::format_of(image).is_some()
}

fn sample_of<'a>(image: &Image<'a>) -> Result<Sample<'a>> {
    match is_sample_or_image(&image.header, image.bytes) {
        true => image.sample(),
        false => Err(image.refusal(NO_SAMPLE.into())),
    }
}

fn new_array<'py>(
    py: Python<'py>,
    dtype: Dtype,
    shape: impl ExactSizeIterator<Item = usize>,
    data: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static DTYPES: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let describe = |dtype: Dtype| {
        let code = format!("<{}{}", char::from(dtype.letter()), dtype.size());
        PyArrayDescr::new(py, code).map(Bound::unbind)
    };
    let dtypes = DTYPES.get_or_try_init(py, || Dtype::all().map(describe).collect())?;
    let arguments = (PyTuple::new(py, shape)?, &dtypes[dtype.number()]);
    let array = EMPTY.import(py, "numpy", "empty")?.call1(arguments)?;
    let typed = array.cast::<PyUntypedArray>()?;
    assert_eq!(typed.len() * dtype.size(), data.len());
    // SAFETY: the array is new and contiguous, and has as many bytes as `data`.
    unsafe {
        let start = (*_PyArray_GET_ITEM_DATA(typed.as_array_ptr()))
            .data
            .cast::<u8>();
        start.copy_from_nonoverlapping(data.as_ptr(), data.len());
    }
    Ok(array)
}

fn pixels<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let decode = || BadImage::catching(|| RENDERER.with_borrow_mut(|r| r.whole(bytes)));
    match py.detach(decode) {
        Ok((pixels, [width, height])) => Ok(pixels
            .into_pyarray(py)
            .reshape([height, width, 3])?
            .into_any()),
        Err(cause @ BadImage::NoMemory(_)) => Err(PyMemoryError::new_err(cause.to_string())),
        Err(cause) => Err(refusal(cause)),
    }
}

/// `None` for an image that has colours, and no class ids.
fn class_ids<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Option<Bound<'py, PyAny>>> {
    let decoded = py.detach(|| recio_image::decode_mask(bytes));
    let ids = decoded.map_err(refusal)?.ok();
    ids.map(|(ids, size)| ids_to_python(py, ids, size))
        .transpose()
}

impl Decoder {
    fn object<'py>(&self, py: Python<'py>, value: Value<'_>) -> PyResult<Bound<'py, PyAny>> {
        static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        match value {
            Value::None => Ok(py.None().into_bound(py)),
            Value::Image(bytes) if self.decode_images => pixels(py, bytes),
            Value::Image(bytes) | Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Value::Text(text) => text.into_bound_py_any(py),
            Value::Json(text) => LOADS.import(py, "json", "loads")?.call1((text,)),
            Value::Int(number) => number.into_bound_py_any(py),
            Value::Float(number) => number.into_bound_py_any(py),
            Value::Bool(truth) => truth.into_bound_py_any(py),
            Value::Array(array) => new_array(py, array.dtype, array.shape(), array.data),
            Value::Labels(data) => {
                new_array(py, Dtype::FLOAT32, [data.len() / 4].into_iter(), data)
            }
        }
    }

    /// A fault of the data is a `ValueError`.
    fn dict<'py>(&self, py: Python<'py>, sample: &Sample<'_>) -> PyResult<Bound<'py, PyDict>> {
        let dict = match &self.wanted {
            Some((_, blank)) => blank.bind(py).copy()?,
            None => PyDict::new(py),
        };
        for field in sample.fields() {
            let name = match self.wanted.as_ref().map(|(names, _)| names.get(field.name)) {
                Some(Some(name)) => name.bind(py).clone(),
                Some(None) => continue,
                None => PyString::new(py, field.name),
            };
            let value = sample.value(field).map_err(refusal)?;
            let mut object = match value {
                Value::Image(bytes) if self.decode_images && field.name == "mask" => {
                    class_ids(py, bytes)
                        .transpose()
                        .unwrap_or_else(|| pixels(py, bytes))
                }
                value => self.object(py, value),
            };
            if self.decode_images && TARGETS.contains(&field.name) && !field.is_in_record() {
                object = object.and_then(|it| upright::follow(field.name, value, it, sample.image));
            }
            let named = |error: PyErr| {
                let is_of_data = error.is_instance_of::<PyValueError>(py)
                    || error.is_instance_of::<PyRecursionError>(py);
                match is_of_data {
                    true => refusal(format!("the field {:?}: {}", field.name, error.value(py))),
                    false => error,
                }
            };
            dict.set_item(name, object.map_err(named)?)?;
        }
        Ok(dict)
    }

    /// Whether the sample's own image is among the wanted fields, or tells which way to turn them.
    /// Its name may differ between samples.
    fn wants_image(&self, set: &ImageSet, number: usize, fetch: &Fetch) -> bool {
        let is_wanted = |name: &str| {
            self.wanted
                .as_ref()
                .is_none_or(|wanted| wanted.0.contains_key(name))
        };
        if self.decode_images && TARGETS.into_iter().any(is_wanted) {
            return true;
        }
        let is_image =
            |field: &Field<'_>| field.is_in_record() && field.kind() == Ok(Some(Type::Image));
        let find = |image: &Image<'_>| {
            Ok(image
                .sample()?
                .fields()
                .filter(is_image)
                .any(|field| is_wanted(field.name)))
        };
        set.with_image(number, Some(Box::new(fetch.clone())), find)
            .unwrap_or(true)
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        set: &ImageSet,
        number: usize,
        fetched: Fetched,
    ) -> PyResult<Bound<'py, PyDict>> {
        let read = |image: &Image<'_>| {
            let located = |error: PyErr| match error.is_instance_of::<PyValueError>(py) {
                true => image.record.damage(error.value(py)),
                false => carry(error),
            };
            self.dict(py, &sample_of(image)?).map_err(located)
        };
        set.with_image(number, fetched, read).or_raise()
    }
}

#[pymethods]
impl Decoder {
    #[new]
    fn new(
        py: Python<'_>,
        names: Option<Vec<Bound<'_, PyString>>>,
        decode: bool,
    ) -> PyResult<Self> {
        let wanted = names.map(|names| {
            let (mut known, blank) = (HashMap::new(), PyDict::new(py));
            for name in names {
                blank.set_item(&name, py.None())?;
                known.insert(name.to_str()?.to_owned(), name.unbind());
            }
            Ok::<_, PyErr>((known, blank.unbind()))
        });
        Ok(Self {
            wanted: wanted.transpose()?,
            decode_images: decode,
        })
    }

    #[pyo3(signature = (images, index, fetched=None))]
    fn get<'py>(
        &self,
        images: &Images,
        index: &Bound<'py, PyAny>,
        fetched: Option<&dataset::Fetch>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, set) = (index.py(), &*images.0);
        let number = position_in(set.len(), index)?;
        let fetched = match fetched.is_none() && set.records().is_remote() {
            true => py
                .detach(|| fetch(set, &[number], Need::Records))
                .or_raise()?
                .remove(0),
            false => fetched.map(|fetch| fetch.0.clone()),
        };
        self.read(py, set, number, fetched)
    }

    /// `skip_images` spares the download of each image that is not wanted.
    #[pyo3(signature = (images, indices, skip_images=false))]
    fn get_many<'py>(
        &self,
        images: &Images,
        indices: &Bound<'py, PyAny>,
        skip_images: bool,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let need = if skip_images {
            Need::Fields
        } else {
            Need::Records
        };
        let (py, set, mut samples) = (indices.py(), &*images.0, Vec::new());
        for numbers in numbers_in(set, indices)?.chunks(AT_ONCE) {
            let fetched = py.detach(|| fetch(set, numbers, need)).or_raise()?;
            for (&number, fetched) in numbers.iter().zip(fetched) {
                let fetched =
                    fetched.filter(|fetch| !skip_images || !self.wants_image(set, number, fetch));
                samples.push(self.read(py, set, number, fetched)?);
            }
            py.check_signals()?;
        }
        Ok(samples)
    }

    fn unpack<'py>(&self, record: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        with_bytes(record, |bytes| {
            let (header, body) = Header::parse(bytes).map_err(refusal)?;
            if !is_sample_or_image(&header, body) {
                return Err(refusal(NO_SAMPLE));
            }
            let sample = Sample::parse(header, body).map_err(refusal)?;
            self.dict(record.py(), &sample.unwrap_or(Sample::plain(header, body)))
        })
    }
}

/// The [`Census::rows`] of these samples.
#[pyfunction]
pub fn census(
    images: &Images,
    indices: &Bound<'_, PyAny>,
    skip_damaged: bool,
) -> PyResult<Vec<(String, String, usize, bool)>> {
    let (py, set, mut census) = (indices.py(), &*images.0, Census::default());
    for numbers in numbers_in(set, indices)?.chunks(AT_ONCE) {
        let mut count = |(&number, fetched)| match set.with_image(number, fetched, |image| {
            sample_of(image).map(|s| census.add(&s))
        }) {
            Err(Error::Corrupt(_)) if skip_damaged => Ok(()),
            outcome => outcome,
        };
        py.detach(|| {
            numbers
                .iter()
                .zip(fetch(set, numbers, Need::Fields)?)
                .try_for_each(&mut count)
        })
        .or_raise()?;
        py.check_signals()?;
    }
    Ok(census.rows())
}

/// How many of the bytes after a record's header and labels are its image.
#[pyfunction]
pub fn image_len(record: &Bound<'_, PyAny>) -> PyResult<usize> {
    with_bytes(record, |record| {
        let (header, body) = Header::parse(record).map_err(refusal)?;
        Ok(image_of(&header, body).len())
    })
}

/// The usual extension of the format whose signature starts `image`.
#[pyfunction]
pub fn image_format(image: &[u8]) -> Option<&'static str> {
    recio_image::format_of(image)
}
