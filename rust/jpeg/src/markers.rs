//! The marker segments that make up a JPEG of any kind.

use crate::error::Error;

pub(crate) const SOF0: u8 = 0xC0;
pub(crate) const SOF1: u8 = 0xC1;
pub(crate) const SOF2: u8 = 0xC2;
pub(crate) const DHT: u8 = 0xC4;
pub(crate) const RST0: u8 = 0xD0;
pub(crate) const RST7: u8 = 0xD7;
pub(crate) const SOI: u8 = 0xD8;
pub(crate) const EOI: u8 = 0xD9;
pub(crate) const SOS: u8 = 0xDA;
pub(crate) const DQT: u8 = 0xDB;
pub(crate) const DRI: u8 = 0xDD;
pub(crate) const APP0: u8 = 0xE0;
pub(crate) const APP1: u8 = 0xE1;
pub(crate) const APP14: u8 = 0xEE;
const TEM: u8 = 0x01;

pub(crate) const BAD_FRAME: Error = Error::Damaged("its frame header is malformed");
pub(crate) const NO_IMAGE: Error = Error::Damaged("it holds no image");

pub(crate) struct Segment<'a> {
    pub marker: u8,
    pub body: &'a [u8],
}

impl<'a> Segment<'a> {
    pub fn is_frame(&self) -> bool {
        matches!(self.marker, 0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF)
    }

    /// The width and height in a frame header.
    pub fn frame_size(&self) -> Result<(usize, usize), Error> {
        let &[_, h1, h0, w1, w0, ..] = self.body else {
            return Err(BAD_FRAME);
        };
        match (u16::from_be_bytes([w1, w0]), u16::from_be_bytes([h1, h0])) {
            (0, _) | (_, 0) => Err(Error::Damaged("its width or height is zero")),
            (width, height) => Ok((width.into(), height.into())),
        }
    }

    pub fn exif(&self) -> Option<&'a [u8]> {
        self.body
            .strip_prefix(b"Exif\0\0")
            .filter(|_| self.marker == APP1)
    }
}

pub(crate) struct Segments<'a> {
    pub rest: &'a [u8],
}

impl<'a> Segments<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        // An interrupted download may end in zeros, which would pass for Huffman codes.
        const ZEROS_KEPT: usize = 16;
        let zeros = bytes.iter().rev().take_while(|&&byte| byte == 0).count();
        match &bytes[..bytes.len() - zeros.saturating_sub(ZEROS_KEPT)] {
            [0xFF, SOI, rest @ ..] => Ok(Self { rest }),
            _ => Err(Error::Damaged("it does not start with a JPEG signature")),
        }
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    /// Passes over scan data and junk, as libjpeg does. Ends where the bytes run out.
    fn next(&mut self) -> Option<Segment<'a>> {
        let bytes = self.rest;
        let at = memchr::memchr_iter(0xFF, bytes).find(|at| {
            !matches!(
                bytes.get(at + 1).copied(),
                Some(0 | TEM | RST0..=RST7 | 0xFF)
            )
        })?;
        let (&marker, mut rest) = bytes[at + 1..].split_first()?;
        let mut body = &[][..];
        if !matches!(marker, SOI | EOI) {
            let (length, after) = rest.split_first_chunk()?;
            let length = u16::from_be_bytes(*length).saturating_sub(2);
            (body, rest) = after.split_at_checked(length.into())?;
        }
        self.rest = rest;
        Some(Segment { marker, body })
    }
}

/// The JPEG without junk between its segments and with an end marker, for a stricter decoder.
///
/// `padding` follows the last scan, if no other segment does.
pub fn tidy(bytes: &[u8], padding: &[u8]) -> Result<Vec<u8>, Error> {
    let mut tidy = Vec::with_capacity(bytes.len() + padding.len() + 2);
    tidy.extend([0xFF, SOI]);
    let (mut segments, mut is_in_scan) = (Segments::new(bytes)?, false);
    loop {
        let before = segments.rest;
        let Some(Segment { marker, body }) = segments.next() else {
            tidy.extend(if is_in_scan { before } else { &[] });
            break;
        };
        let passed = &before[..before.len() - segments.rest.len()];
        let own = match marker {
            SOI | EOI => 2,
            _ => 4 + body.len(),
        };
        let (data, own) = passed.split_at(passed.len() - own);
        tidy.extend(if is_in_scan { data } else { &[] });
        if marker == EOI {
            break;
        }
        tidy.extend(own);
        is_in_scan = marker == SOS;
    }
    tidy.extend(if is_in_scan { padding } else { &[] });
    tidy.extend([0xFF, EOI]);
    Ok(tidy)
}
