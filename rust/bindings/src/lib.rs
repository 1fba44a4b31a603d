//! Converts arguments, releases the GIL, calls, and maps errors.

mod arena;
mod arrays;
mod buffers;
mod cursor;
mod decode;
mod errors;
mod excerpt;
mod exclusive;
mod exports;
mod files;
mod header;
mod images;
mod inspect;
mod keys;
mod loader;
mod reader;
mod source;
mod stream;
mod tools;
mod writer;

// Iterators and cursors rely on the GIL to advance atomically.
#[pyo3::pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::{
        arena::allocate,
        arrays::{ArrayFile, ArrayWriter, PlainFile, StagedFile},
        cursor::Cursor,
        decode::decode_jpeg,
        excerpt::Excerpts,
        files::{file_size, is_url, list_objects, read_object, side_file, side_files},
        header::{is_detection_label, pack_record, unpack_header},
        images::Images,
        inspect::inspect_image,
        loader::{Epoch, Steps},
        reader::{RecordFile, Records},
        source::{Source, repeated_key},
        stream::{Parser, Scan},
        tools::{index_file, repair_file, verify_file},
        writer::{Sealed, Writer, publish},
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init() {
        crate::files::install_object_stores();
    }

    /// How many cores this process may use, under its affinity and its container's quota.
    #[pyo3::pyfunction]
    fn cores() -> usize {
        recio_format::threads::cores()
    }
}
