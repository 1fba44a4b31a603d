use crate::color::Painter;
use crate::cpu::Cpu;
use crate::entry_points::{EntryPoints, MIN_INTERVAL, stored_interval};
use crate::error::Error;
use crate::geometry::{Region, Scale};
use crate::header::Jpeg;
use crate::huffman::{Lanes, Tables};
use crate::locate::Locator;
use crate::planes::Planes;
use crate::scan::Scan;
use crate::spans::SpanReader;

/// The working memory for decoding, which grows to fit the largest image. Keep one a thread.
pub struct Decoder {
    cpu: Cpu,
    tables: Box<Tables>,
    lanes: Box<Lanes>,
    scan: Scan,
    locator: Locator,
    entry_points: EntryPoints,
    planes: Planes,
    painter: Painter,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder {
    /// A decoder that uses AVX2 where the processor has it.
    pub fn new() -> Self {
        Self {
            cpu: Cpu::detect(),
            ..Self::portable()
        }
    }

    /// A decoder that uses no processor-specific code. Its results are the same.
    pub fn portable() -> Self {
        Self {
            cpu: Cpu::Portable,
            tables: Tables::new(),
            lanes: Lanes::new(),
            scan: Scan::default(),
            locator: Locator::default(),
            entry_points: EntryPoints::default(),
            planes: Planes::default(),
            painter: Painter::default(),
        }
    }

    /// Proves the scan whole, and returns the entry points that speed up [`Self::decode`].
    ///
    /// They are empty for a JPEG with restart markers, which serve instead.
    pub fn entry_points(&mut self, jpeg: &Jpeg) -> Result<Vec<u8>, Error> {
        self.load(jpeg)?;
        if jpeg.restart_interval > 0 {
            self.entry_points.load_restarts(jpeg, &self.scan);
            self.read(jpeg, None)?;
            return Ok(Vec::new());
        }
        self.locate(jpeg, stored_interval(jpeg, &self.scan))?;
        Ok(self.entry_points.to_bytes(jpeg, &self.scan))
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
        for axis in 0..2 {
            let pixels = region.along(axis);
            if pixels.is_empty() || pixels.end > scale.apply(jpeg.size[axis]) {
                return Err(Error::BadRegion);
            }
        }
        self.load(jpeg)?;
        let view = Some((scale, region));
        if jpeg.restart_interval > 0 {
            self.entry_points.load_restarts(jpeg, &self.scan);
            self.read(jpeg, view)?;
        } else {
            let stored = entry_points
                .and_then(|bytes| self.entry_points.load_bytes(bytes, jpeg, &self.scan));
            if stored.is_none() || self.read(jpeg, view).is_err() {
                self.locate(jpeg, MIN_INTERVAL)?;
                self.read(jpeg, view)?;
            }
        }
        Ok(self.painter.paint(self.cpu, self.planes.finish(), region))
    }

    fn load(&mut self, jpeg: &Jpeg) -> Result<(), Error> {
        self.tables.load(self.cpu, jpeg);
        self.scan.load(jpeg)
    }

    fn locate(&mut self, jpeg: &Jpeg, interval: usize) -> Result<(), Error> {
        let Self {
            cpu, tables, scan, ..
        } = self;
        self.locator
            .locate(*cpu, jpeg, tables, scan, &mut self.lanes)?;
        self.locator
            .entry_points(*cpu, jpeg, tables, scan, interval, &mut self.entry_points);
        Ok(())
    }

    /// Fills the planes for a view of the image or, without one, only checks every MCU.
    fn read(&mut self, jpeg: &Jpeg, view: Option<(Scale, Region)>) -> Result<(), Error> {
        let Self {
            cpu,
            tables,
            scan,
            entry_points,
            lanes,
            planes,
            ..
        } = self;
        let reader = SpanReader {
            cpu: *cpu,
            jpeg,
            tables,
            scan,
            entry_points,
        };
        match view {
            Some((scale, region)) => {
                let mcus = planes.prepare(jpeg, scale, region);
                reader.read(lanes, mcus, |first, blocks| {
                    planes.store(*cpu, jpeg, first, blocks)
                })
            }
            None => reader.read(
                lanes,
                [0, 1].map(|axis| 0..jpeg.mcus_along(axis)),
                |_, _| {},
            ),
        }
    }
}
