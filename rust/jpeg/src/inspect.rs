//! What the markers of any JPEG, progressive and CMYK too, tell without decoding it.

use crate::error::{Error, SHORT_HEADER};
use crate::markers::{EOI, NO_IMAGE, SOF2, SOS, Segments};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// Huffman codes, in one scan for each component.
    Sequential,
    /// Huffman codes, in scans that each add detail.
    Progressive,
    /// Sequential or progressive.
    Arithmetic,
}

/// How much of the image has scans, which may themselves be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scans {
    /// A component has none, or coefficients lack their low bits.
    Unfinished,
    /// Some frequencies have none, which an encoder may choose if they are all zero.
    SomeBands,
    All,
}

/// What [`inspect`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Info<'a> {
    pub width: usize,
    pub height: usize,
    pub coding: Coding,
    /// The TIFF block of the first Exif segment.
    pub exif: Option<&'a [u8]>,
    /// Whether an end-of-image marker follows the last scan.
    pub complete: bool,
    pub scan_count: usize,
    pub scans: Scans,
}

/// A bit for each coefficient of a component.
#[derive(Clone, Copy, Default)]
struct Coefficients {
    begun: u64,
    finished: u64,
}

impl Coefficients {
    fn scans(self) -> Scans {
        match self.finished {
            u64::MAX => Scans::All,
            finished if finished == self.begun && finished & 1 == 1 => Scans::SomeBands,
            _ => Scans::Unfinished,
        }
    }
}

pub fn inspect(bytes: &[u8]) -> Result<Info<'_>, Error> {
    let (mut frame, mut exif, mut scan_count, mut complete) = (None, None, 0, false);
    let (mut by_component, mut is_progressive) = ([Coefficients::default(); 256], false);
    for segment in Segments::new(bytes)? {
        exif = exif.or(segment.exif());
        scan_count += usize::from(segment.marker == SOS);
        if let (SOS, &[_, ref components @ .., first, last, bits]) = (segment.marker, segment.body)
        {
            let band = match is_progressive {
                true => (first..=last.min(63)).map(|place| 1 << place).sum(),
                false => u64::MAX,
            };
            for &id in components.iter().step_by(2) {
                let coefficients = &mut by_component[usize::from(id)];
                coefficients.begun |= band;
                if !is_progressive || bits & 0xF == 0 {
                    coefficients.finished |= band;
                }
            }
        }
        if segment.marker == EOI {
            complete = true;
            break;
        }
        if frame.is_none() && segment.is_frame() {
            is_progressive = segment.marker % 4 == SOF2 % 4;
            frame = Some((segment.frame_size()?, segment));
        }
    }
    let Some(((width, height), frame)) = frame.filter(|_| scan_count > 0) else {
        let has_ended = complete || scan_count > 0;
        return Err(if has_ended { NO_IMAGE } else { SHORT_HEADER });
    };
    let ids = frame.body.iter().skip(6).step_by(3);
    let scans = ids.map(|&id| by_component[usize::from(id)].scans()).min();
    Ok(Info {
        width,
        height,
        coding: match frame.marker {
            0xC9.. => Coding::Arithmetic,
            _ if is_progressive => Coding::Progressive,
            _ => Coding::Sequential,
        },
        exif,
        complete,
        scan_count,
        scans: scans.unwrap_or(Scans::Unfinished),
    })
}
