use recio_vectors::interleave;

use crate::color::Painter;
use crate::cpu::{Cpu, run};
use crate::entry_points::{EntryPoints, stored_interval};
use crate::error::Error;
use crate::geometry::{Region, Scale};
use crate::header::Jpeg;
use crate::huffman::{Lanes, Tables};
use crate::planes::{CHUNK, Planes, grow};
use crate::progressive::Progressive;
use crate::scan::Scan;
use crate::source::Source;
use crate::spans;
use crate::sweep::Sweep;

/// The working memory for decoding, which grows to fit the largest image. Keep one a thread.
pub struct Decoder {
    cpu: Cpu,
    tables: Box<Tables>,
    lanes: Lanes,
    scan: Scan,
    sweep: Sweep,
    entry_points: EntryPoints,
    planes: Planes,
    painter: Painter,
    progressive: Progressive,
    /// The channels apart, and then side by side.
    channels: [Vec<u8>; 3],
    pixels: Vec<u8>,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder {
    /// A decoder that uses the best instructions that the processor has.
    pub fn new() -> Self {
        Self {
            cpu: Cpu::detect(),
            ..Self::portable()
        }
    }

    /// A decoder that uses only instructions that every processor of its family has. Its results are the same.
    pub fn portable() -> Self {
        Self {
            cpu: Cpu::baseline(),
            tables: Tables::new(),
            lanes: Lanes::default(),
            scan: Scan::default(),
            sweep: Sweep::default(),
            entry_points: EntryPoints::default(),
            planes: Planes::default(),
            painter: Painter::default(),
            progressive: Progressive::default(),
            channels: Default::default(),
            pixels: Vec::new(),
        }
    }

    /// Proves the scan whole, and returns the entry points that speed up [`Self::decode`].
    ///
    /// They are empty for a JPEG with restart markers, which serve instead, and for a progressive one.
    pub fn entry_points(&mut self, jpeg: &Jpeg) -> Result<Vec<u8>, Error> {
        if jpeg.is_progressive() {
            self.scan.load(self.cpu, jpeg)?;
            self.progressive
                .read(self.cpu, jpeg, &self.scan, [0..0, 0..0], |_, _| {})?;
            return Ok(Vec::new());
        }
        let source = Source::load(self.cpu, jpeg, &mut self.tables, &mut self.scan)?;
        let (points, lanes) = (&mut self.entry_points, &mut self.lanes);
        if jpeg.restart_interval() > 0 {
            points.load_restarts(jpeg, source.scan);
            let all = [0, 1].map(|axis| 0..jpeg.mcus_along(axis));
            spans::read(&source, points, lanes, all, |_, _| {})?;
            return Ok(Vec::new());
        }
        let mcus = jpeg.mcus();
        points.reset(stored_interval(jpeg, source.scan));
        self.sweep.read(&source, lanes, 1, |mcu, _, after| {
            if mcu + 1 == points.points.len() * points.interval && mcu + 1 < mcus {
                points.points.push(after);
            }
        })?;
        Ok(points.to_bytes(jpeg, source.scan))
    }

    /// Decodes `region` of the image at `scale` into rows of RGB bytes, with no padding.
    ///
    /// Entry points that do not fit the JPEG are ignored. With ones that do, or with restart
    /// markers, damage outside the region can go unnoticed.
    pub fn decode(
        &mut self,
        jpeg: &Jpeg,
        entry_points: Option<&[u8]>,
        scale: Scale,
        region: Region,
    ) -> Result<&[u8], Error> {
        self.read(jpeg, entry_points, scale, region)?;
        // So few rows stay in the cache until they are interleaved.
        const BAND: usize = 8;
        let (planes, length) = (self.planes.finish(), 3 * region.width * region.height);
        grow(&mut self.pixels, length);
        let bands = self.pixels[..length].chunks_mut(3 * region.width * BAND);
        for (top, out) in region.along(1).step_by(BAND).zip(bands) {
            let channels = self.channels.each_mut().map(|channel| {
                grow(channel, region.width * BAND + CHUNK);
                &mut channel[..]
            });
            let height = out.len() / 3 / region.width;
            let band = Region {
                top,
                height,
                ..region
            };
            self.painter
                .paint(self.cpu, (planes, jpeg.colors), band, channels);
            let channels = self.channels.each_ref().map(Vec::as_slice);
            run!(self.cpu, _simd => interleave(channels, out));
        }
        Ok(&self.pixels[..length])
    }

    /// As [`Self::decode`], but into a buffer for each of red, green and blue.
    ///
    /// # Panics
    /// Unless each buffer has 32 bytes more than the region has pixels.
    pub fn decode_channels(
        &mut self,
        jpeg: &Jpeg,
        entry_points: Option<&[u8]>,
        scale: Scale,
        region: Region,
        out: [&mut [u8]; 3],
    ) -> Result<(), Error> {
        self.read(jpeg, entry_points, scale, region)?;
        self.painter
            .paint(self.cpu, (self.planes.finish(), jpeg.colors), region, out);
        Ok(())
    }

    fn read(
        &mut self,
        jpeg: &Jpeg,
        entry_points: Option<&[u8]>,
        scale: Scale,
        region: Region,
    ) -> Result<(), Error> {
        for axis in 0..2 {
            let pixels = region.along(axis);
            if pixels.is_empty() || pixels.end > scale.apply(jpeg.size[axis]) {
                return Err(Error::BadRegion);
            }
        }
        let mcus = self.planes.prepare(jpeg, scale, region);
        let mut store = |first, blocks: &_| self.planes.store(self.cpu, jpeg, first, blocks);
        if jpeg.is_progressive() {
            self.scan.load(self.cpu, jpeg)?;
            return self
                .progressive
                .read(self.cpu, jpeg, &self.scan, mcus, store);
        }
        let source = Source::load(self.cpu, jpeg, &mut self.tables, &mut self.scan)?;
        let (points, lanes) = (&mut self.entry_points, &mut self.lanes);
        if jpeg.restart_interval() > 0 {
            points.load_restarts(jpeg, source.scan);
            spans::read(&source, points, lanes, mcus, store)?;
        } else {
            let loaded = entry_points.and_then(|bytes| points.load_bytes(bytes, jpeg, source.scan));
            if loaded.is_none() || spans::read(&source, points, lanes, mcus, &mut store).is_err() {
                self.sweep
                    .read(&source, lanes, source.window_mcus(), |first, blocks, _| {
                        store(first, blocks)
                    })?;
            }
        }
        Ok(())
    }
}
