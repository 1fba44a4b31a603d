//! The scan as plain bits, without its stuffed bytes and restart markers.

use crate::cpu::Cpu;
use crate::error::{Error, SHORT_SCAN};
use crate::header::Jpeg;
use crate::huffman::MAX_WINDOW_BYTES;
use crate::markers::{RST0, RST7};

#[derive(Default)]
pub(crate) struct Scan {
    buffer: Vec<u8>,
    length: usize,
    /// The bit offset after each restart marker.
    pub restarts: Vec<u32>,
}

impl Scan {
    pub fn load(&mut self, cpu: Cpu, jpeg: &Jpeg) -> Result<(), Error> {
        let restarts = match jpeg.restart_interval {
            0 => 0,
            interval => (jpeg.mcus() - 1) / interval,
        };
        crate::planes::grow(&mut self.buffer, jpeg.scan.len() + MAX_WINDOW_BYTES);
        self.length = 0;
        self.restarts.clear();
        let mut rest = jpeg.scan;
        loop {
            let plain = cpu.copy_plain(rest, &mut self.buffer[self.length..]);
            self.length += plain;
            rest = &rest[plain..];
            while let [0xFF, after @ ..] = rest {
                rest = after;
            }
            match rest.split_off_first() {
                Some(0) => {
                    self.buffer[self.length] = 0xFF;
                    self.length += 1;
                }
                Some(&marker @ RST0..=RST7) if self.restarts.len() < restarts => {
                    if usize::from(marker - RST0) != self.restarts.len() % 8 {
                        return Err(Error::Damaged("its restart markers are out of order"));
                    }
                    self.restarts.push(self.bits() as u32);
                }
                _ => break,
            }
        }
        // Lanes read past the end of a damaged scan. Stale bytes could change which error wins.
        self.buffer[self.length..][..MAX_WINDOW_BYTES].fill(0);
        if self.restarts.len() < restarts {
            Err(SHORT_SCAN)
        } else {
            Ok(())
        }
    }

    pub fn bits(&self) -> usize {
        8 * self.length
    }

    /// The data, and room for a lane that starts at its very end.
    pub fn padded(&self) -> &[u8] {
        &self.buffer
    }

    /// At least 57 bits from `bit` on, at the top of the result.
    #[inline(always)]
    pub fn peek(&self, bit: usize) -> u64 {
        let word = self.buffer[bit / 8..]
            .first_chunk()
            .expect("the scan is padded");
        u64::from_be_bytes(*word) << (bit % 8)
    }
}

/// Copies the bytes before the first 0xFF, and returns how many they are. May copy more.
pub(crate) fn copy_plain(from: &[u8], to: &mut [u8]) -> usize {
    let plain = memchr::memchr(0xFF, from).unwrap_or(from.len());
    to[..plain].copy_from_slice(&from[..plain]);
    plain
}
