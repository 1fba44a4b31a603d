//! The headers of a JPEG that this crate can decode.

use crate::error::{Error, SHORT_HEADER, SHORT_SCAN};
use crate::huffman::Spec;
use crate::markers::*;

/// The most pixels that an image may have.
pub const MAX_PIXELS: usize = 1 << 28;
/// Keeps bit offsets within 32 bits, with room to read past the end.
const MAX_SCAN_BYTES: usize = 500 << 20;
const MAX_BLOCKS_PER_MCU: usize = 10;

const BAD_SCAN_HEADER: Error = Error::Damaged("its scan header is malformed");
const BAD_QUANTIZER: Error = Error::Damaged("a quantisation table is malformed or missing");
const BAD_HUFFMAN: Error = Error::Damaged("a Huffman table is malformed or missing");

#[derive(Clone, Debug)]
pub(crate) struct Component<'a> {
    /// Blocks in an MCU, across and down.
    pub sampling: [usize; 2],
    /// In zigzag order.
    pub quantizer: [i16; 64],
    pub dc: Spec<'a>,
    pub ac: Spec<'a>,
}

impl Component<'_> {
    pub fn blocks_per_mcu(&self) -> usize {
        self.sampling[0] * self.sampling[1]
    }
}

/// A grey or YCbCr JPEG with one sequential, 8-bit, Huffman-coded scan.
#[derive(Clone, Debug)]
pub struct Jpeg<'a> {
    exif: Option<&'a [u8]>,
    pub(crate) size: [usize; 2],
    pub(crate) components: Vec<Component<'a>>,
    /// MCUs between restart markers, or 0 for none.
    pub(crate) restart_interval: usize,
    /// Everything after the scan header.
    pub(crate) scan: &'a [u8],
}

impl<'a> Jpeg<'a> {
    /// Reads the headers, and none of the scan.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut segments = Segments::new(bytes)?;
        let mut headers = Headers::default();
        loop {
            let segment = segments.next().ok_or(SHORT_HEADER)?;
            if segment.marker == SOS {
                return headers.into_jpeg(segment.body, segments.rest);
            }
            headers.read(segment)?;
        }
    }

    pub fn width(&self) -> usize {
        self.size[0]
    }

    pub fn height(&self) -> usize {
        self.size[1]
    }

    pub fn is_grey(&self) -> bool {
        self.components.len() == 1
    }

    /// The TIFF block of the first Exif segment before the scan.
    pub fn exif(&self) -> Option<&'a [u8]> {
        self.exif
    }

    /// The side of an MCU, in units of 8 pixels. Axis 0 is across and axis 1 is down.
    pub(crate) fn max_sampling(&self, axis: usize) -> usize {
        self.components
            .iter()
            .fold(1, |max, c| max.max(c.sampling[axis]))
    }

    pub(crate) fn mcus_along(&self, axis: usize) -> usize {
        self.size[axis].div_ceil(8 * self.max_sampling(axis))
    }

    pub(crate) fn mcus(&self) -> usize {
        self.mcus_along(0) * self.mcus_along(1)
    }

    pub(crate) fn blocks_per_mcu(&self) -> usize {
        self.components.iter().map(Component::blocks_per_mcu).sum()
    }

    fn check_limits(&self) -> Result<(), Error> {
        let [width, height] = self.size;
        let integral = |c: &Component| {
            (0..2).all(|axis| self.max_sampling(axis).is_multiple_of(c.sampling[axis]))
        };
        if width * height > MAX_PIXELS {
            Err(Error::TooLarge { width, height })
        } else if self.blocks_per_mcu() > MAX_BLOCKS_PER_MCU {
            Err(BAD_FRAME)
        } else if !self.components.iter().all(integral) {
            Err(Error::Unsupported("fractional subsampling"))
        } else if self.scan.len() > MAX_SCAN_BYTES {
            Err(Error::Unsupported("more than 500 MiB of data"))
        } else if self.mcus() * self.blocks_per_mcu() > 4 * self.scan.len() {
            // A block takes at least two bits. This bounds every buffer by the input.
            Err(SHORT_SCAN)
        } else {
            Ok(())
        }
    }
}

#[derive(Default)]
struct Headers<'a> {
    frame: Option<Segment<'a>>,
    /// 64 values each, of one byte or of two.
    quantizers: [Option<&'a [u8]>; 4],
    /// The DC tables, then the AC tables.
    huffman: [[Option<Spec<'a>>; 4]; 2],
    restart_interval: usize,
    exif: Option<&'a [u8]>,
    jfif: bool,
    adobe_transform: Option<u8>,
}

impl<'a> Headers<'a> {
    fn read(&mut self, segment: Segment<'a>) -> Result<(), Error> {
        let mut body = segment.body;
        match segment.marker {
            SOF0 | SOF1 if self.frame.is_none() => self.frame = Some(segment),
            SOF0 | SOF1 => return Err(BAD_FRAME),
            SOF2 => return Err(Error::Unsupported("progressive coding")),
            _ if segment.is_frame() => {
                return Err(Error::Unsupported(
                    "lossless, hierarchical or arithmetic coding",
                ));
            }
            DQT => {
                while let Some(&id) = body.split_off_first() {
                    let length = if id < 16 { 64 } else { 128 };
                    let slot = self.quantizers.get_mut(usize::from(id & 15));
                    *slot.ok_or(BAD_QUANTIZER)? =
                        Some(body.split_off(..length).ok_or(BAD_QUANTIZER)?);
                }
            }
            DHT => {
                while let Some(&id) = body.split_off_first() {
                    let class = self.huffman.get_mut(usize::from(id >> 4));
                    let slot = class.and_then(|class| class.get_mut(usize::from(id & 15)));
                    *slot.ok_or(BAD_HUFFMAN)? =
                        Some(Spec::read(&mut body, id < 16).ok_or(BAD_HUFFMAN)?);
                }
            }
            DRI => {
                let interval = body.try_into().or(Err(BAD_SCAN_HEADER))?;
                self.restart_interval = u16::from_be_bytes(interval).into();
            }
            APP0 => self.jfif |= body.len() >= 14 && body.starts_with(b"JFIF\0"),
            APP1 => self.exif = self.exif.or(segment.exif()),
            APP14 if body.len() >= 12 && body.starts_with(b"Adobe") => {
                self.adobe_transform = Some(body[11]);
            }
            SOI | EOI => return Err(NO_IMAGE),
            _ => {}
        }
        Ok(())
    }

    fn into_jpeg(self, scan_header: &[u8], scan: &'a [u8]) -> Result<Jpeg<'a>, Error> {
        let frame = self.frame.as_ref().ok_or(NO_IMAGE)?;
        let declared = self.declared_components(frame.body)?;
        let scanned = match scan_header {
            [count, list @ .., _, _, _] if list.len() == 2 * usize::from(*count) => {
                list.as_chunks::<2>().0
            }
            _ => return Err(BAD_SCAN_HEADER),
        };
        if !declared
            .iter()
            .map(|c| c[0])
            .eq(scanned.iter().map(|c| c[0]))
        {
            return Err(Error::Unsupported(
                "components in separate scans or out of order",
            ));
        }
        let components =
            declared
                .iter()
                .zip(scanned)
                .map(|(&[_, sampling, quantizer], &[_, tables])| {
                    let sampling = [sampling >> 4, sampling & 15].map(usize::from);
                    if !sampling.iter().all(|factor| (1..=4).contains(factor)) {
                        return Err(BAD_FRAME);
                    }
                    Ok(Component {
                        // A lone component is not interleaved, whatever it declares.
                        sampling: if declared.len() == 1 {
                            [1, 1]
                        } else {
                            sampling
                        },
                        quantizer: self.quantizer(quantizer).ok_or(BAD_QUANTIZER)?,
                        dc: self.huffman_table(0, tables >> 4).ok_or(BAD_HUFFMAN)?,
                        ac: self.huffman_table(1, tables & 15).ok_or(BAD_HUFFMAN)?,
                    })
                });
        let jpeg = Jpeg {
            exif: self.exif,
            size: frame.frame_size()?.into(),
            components: components.collect::<Result<_, _>>()?,
            restart_interval: self.restart_interval,
            scan,
        };
        jpeg.check_limits()?;
        Ok(jpeg)
    }

    /// Each component's identifier, sampling factors and quantisation table.
    fn declared_components(&self, frame: &'a [u8]) -> Result<&'a [[u8; 3]], Error> {
        let [precision, _, _, _, _, count, list @ ..] = frame else {
            return Err(BAD_FRAME);
        };
        match list.as_chunks().0 {
            _ if list.len() != 3 * usize::from(*count) => Err(BAD_FRAME),
            _ if *precision != 8 => Err(Error::Unsupported("samples of other than 8 bits")),
            grey @ [_] => Ok(grey),
            color @ &[a, b, c] if !self.is_rgb([a[0], b[0], c[0]]) => Ok(color),
            _ => Err(Error::Unsupported("colours other than grey or YCbCr")),
        }
    }

    /// libjpeg's guess, since the format has no field for the colour space.
    fn is_rgb(&self, ids: [u8; 3]) -> bool {
        !self.jfif
            && self
                .adobe_transform
                .map_or(&ids == b"RGB", |transform| transform == 0)
    }

    fn quantizer(&self, id: u8) -> Option<[i16; 64]> {
        let bytes = (*self.quantizers.get(usize::from(id))?)?;
        Some(match <[u8; 64]>::try_from(bytes) {
            Ok(narrow) => narrow.map(i16::from),
            Err(_) => std::array::from_fn(|i| i16::from_be_bytes([bytes[2 * i], bytes[2 * i + 1]])),
        })
    }

    fn huffman_table(&self, class: usize, id: u8) -> Option<Spec<'a>> {
        let defined = *self.huffman[class].get(usize::from(id))?;
        defined
            .or_else(|| Spec::standard(class == 0, id))
            .filter(Spec::is_valid)
    }
}
