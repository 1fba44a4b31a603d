//! EXIF orientation: how stored pixels are turned upright.

use tiff::tags::Tag;

use crate::directory;

/// EXIF's number, from 1 to 8. Stored pixels are mirrored first, and then transposed.
#[derive(Clone, Copy, PartialEq)]
pub struct Orientation(u8);

impl Orientation {
    pub const UPRIGHT: Self = Self(1);

    /// A number that EXIF does not define means upright.
    pub fn from_number(number: u8) -> Self {
        if (1..=8).contains(&number) {
            Self(number)
        } else {
            Self::UPRIGHT
        }
    }

    /// From an EXIF block or a whole TIFF. Many programs leave a JPEG's prefix on the block.
    pub(crate) fn from_exif(block: Option<&[u8]>) -> Self {
        block
            .map(|block| block.strip_prefix(b"Exif\0\0").unwrap_or(block))
            .filter(|block| block.starts_with(b"II*\0") || block.starts_with(b"MM\0*"))
            .and_then(|block| directory::find(block, Tag::Orientation)?.0.try_into().ok())
            .map_or(Self::UPRIGHT, Self::from_number)
    }

    pub fn number(self) -> u8 {
        self.0
    }

    /// Across, and down.
    pub fn mirrors(self) -> [bool; 2] {
        [
            matches!(self.0, 2 | 3 | 7 | 8),
            matches!(self.0, 3 | 4 | 6 | 7),
        ]
    }

    pub fn transposes(self) -> bool {
        self.0 >= 5
    }

    /// Swaps a pair of values for the two axes, if turning upright does.
    pub fn swap<T>(self, [across, down]: [T; 2]) -> [T; 2] {
        if self.transposes() {
            [down, across]
        } else {
            [across, down]
        }
    }

    /// Turns the left, top, right and bottom of a box in an image of this stored width and height.
    pub fn turn_box(self, corners: [f64; 4], size: [usize; 2]) -> [f64; 4] {
        let [[left, right], [top, bottom]] = self.swap([0, 1].map(|axis| {
            let (start, end, side) = (corners[axis], corners[axis + 2], size[axis] as f64);
            match self.mirrors()[axis] {
                true => [side - end, side - start],
                false => [start, end],
            }
        }));
        [left, top, right, bottom]
    }

    /// Turns an image of this stored width and height into `out`. Its pixels may have any size.
    pub fn turn(self, stored: &[u8], size: [usize; 2], out: &mut [u8]) {
        // The usual sizes as constants, which copy several times as fast.
        match stored.len().checked_div(size[0] * size[1]) {
            None | Some(0) => {}
            Some(1) => self.turn_pixels(stored, size, 1, out),
            Some(3) => self.turn_pixels(stored, size, 3, out),
            Some(4) => self.turn_pixels(stored, size, 4, out),
            Some(bytes) => self.turn_pixels(stored, size, bytes, out),
        }
    }

    #[inline(always)]
    fn turn_pixels(self, stored: &[u8], size: [usize; 2], bytes: usize, out: &mut [u8]) {
        /// Columns are taken in bands, so that the stored rows that they cross stay in cache.
        const BAND: usize = 64;
        let ([width, height], mut corner) = (self.swap(size), 0);
        let mut steps = [bytes, bytes * size[0]].map(|step| step as isize);
        for axis in (0..2).filter(|&axis| self.mirrors()[axis]) {
            corner += steps[axis] * (size[axis] as isize - 1);
            steps[axis] *= -1;
        }
        let [across, down] = self.swap(steps);
        let band = if self.transposes() { BAND } else { width };
        for (left, y) in (0..width)
            .step_by(band)
            .flat_map(|left| (0..height).map(move |y| (left, y)))
        {
            let row = &mut out[(y * width + left) * bytes..][..band.min(width - left) * bytes];
            for (x, pixel) in (left..).zip(row.chunks_exact_mut(bytes)) {
                let from = (corner + y as isize * down + x as isize * across) as usize;
                pixel.copy_from_slice(&stored[from..from + bytes]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_orientation_turns_upright() {
        let upright = [
            "abcdef", "cbafed", "fedcba", "defabc", "adbecf", "daebfc", "fcebda", "cfbead",
        ];
        for (number, expected) in (1..).zip(upright) {
            let mut out = [0; 6];
            Orientation::from_number(number).turn(b"abcdef", [3, 2], &mut out);
            assert_eq!(out, expected.as_bytes(), "orientation {number}");
        }
    }
}
