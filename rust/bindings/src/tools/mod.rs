//! `recio._core.tools`: what the commands do to records.

mod annotations;
mod jobs;
mod records;
mod rules;

#[pyo3::pymodule(submodule, name = "tools", gil_used = true)]
pub mod exported {
    #[pymodule_export]
    use super::{
        annotations::{read_coco, stored_size},
        jobs::{index, repair, verify},
        records::{
            check_end, copy, declared_identities, face_set_extras, has_keys, is_array_store,
            keys_are_natural, keys_only_count, open_intact_start, positions_without, repeated_key,
            row, shuffled, summarise,
        },
        rules::{are_mostly_boxes, class_of, integer_in, may_be_title},
    };

    #[pymodule_export]
    const MAX_TITLE_LINES: usize = recio_format::spelling::MAX_TITLE_LINES;
}
