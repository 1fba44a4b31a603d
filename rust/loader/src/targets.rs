//! The boxes or the mask that follow an image through its steps.

use recio_image::Mask;
use recio_records::dialects::detection::Object;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Boxes,
    Mask,
}

#[derive(Clone)]
pub enum Targets {
    Objects(Vec<Object>),
    Mask(Mask),
}
