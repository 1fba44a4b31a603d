//! The container of named arrays: one checksummed stream of bytes, and a catalog that says what is
//! where in it. The catalog's meaning is the caller's. See `docs/array-format.md`.

mod layout;
mod mapping;
mod reader;
mod staged;
mod writer;

pub use layout::is_array_store;
pub use mapping::Mapping;
pub use reader::{ArrayFile, Wanted, read_plain};
pub use staged::StagedFile;
pub use writer::ArrayWriter;
