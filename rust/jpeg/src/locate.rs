//! Finds the entry points of a scan that has no restart markers.
//!
//! Lanes start at evenly spaced bits, each guessing that an MCU starts there. A wrong guess reads
//! nonsense, but Huffman streams fall into step by themselves, mostly within a few MCUs. Once a
//! lane ends an MCU where a later lane ended one, the two agree from there on. So the first lane's
//! trail, continued along each trail that it joins, is the true one.

use crate::cpu::Cpu;
use crate::entry_points::{EntryPoints, Point};
use crate::error::{BAD_CODE, Error, SHORT_SCAN};
use crate::header::Jpeg;
use crate::huffman::{LANES, Lanes, Tables, WINDOW_BLOCKS};
use crate::scan::Scan;

/// What one lane has read.
#[derive(Default)]
struct Trail {
    /// The bit where it began, then the bit where each block ended.
    bounds: Vec<u32>,
    invalid_codes: Vec<usize>,
    /// The later lane that it joined, and where in that lane's `bounds`.
    joins: Option<(usize, usize)>,
    /// The blocks that its lane is reading now, or 0 once it has ended.
    reading: usize,
}

impl Trail {
    fn end(&self) -> u32 {
        self.bounds[self.bounds.len() - 1]
    }
}

#[derive(Default)]
pub(crate) struct Locator {
    trails: [Trail; LANES],
    /// The true start of each block, then the end of the last.
    bounds: Vec<u32>,
}

impl Locator {
    /// Finds where every block starts, which proves the scan whole.
    pub fn locate(
        &mut self,
        cpu: Cpu,
        jpeg: &Jpeg,
        tables: &Tables,
        scan: &Scan,
        lanes: &mut Lanes,
    ) -> Result<(), Error> {
        let blocks = jpeg.mcus() * jpeg.blocks_per_mcu();
        // A guessing lane can fill its trail with nonsense and stop early. A lone lane cannot.
        for count in [LANES, 1] {
            self.walk(count, cpu, jpeg, tables, scan, lanes);
            self.follow_trails(blocks, scan)?;
            if self.bounds.len() > blocks {
                return Ok(());
            }
        }
        Err(SHORT_SCAN)
    }

    fn walk(
        &mut self,
        count: usize,
        cpu: Cpu,
        jpeg: &Jpeg,
        tables: &Tables,
        scan: &Scan,
        lanes: &mut Lanes,
    ) {
        let (mcus, per_mcu) = (jpeg.mcus(), jpeg.blocks_per_mcu());
        let max_mcus = WINDOW_BLOCKS / per_mcu;
        let bits_per_mcu = scan.bits() / mcus + 1;
        let start_of = |lane: usize| scan.bits() / count * lane.min(count);
        for (lane, trail) in self.trails.iter_mut().enumerate() {
            trail.bounds.clear();
            trail.bounds.push(start_of(lane) as u32);
            trail.invalid_codes.clear();
            trail.joins = None;
            trail.reading = if lane < count { per_mcu } else { 0 };
            lanes.start(lane, start_of(lane), per_mcu);
        }
        while self.trails.iter().any(|trail| trail.reading > 0) {
            let lane = lanes.skip(cpu, tables, scan);
            let (trail, later) = self.trails[lane..]
                .split_first_mut()
                .expect("a trail for each lane");
            if trail.reading > 0 {
                let mut end = trail.end();
                trail
                    .bounds
                    .extend(lanes.blocks(lane, trail.reading).iter().map(|block| {
                        end += u32::from((block[63] as u16).wrapping_sub(end as u16));
                        end
                    }));
                trail.invalid_codes.append(&mut lanes.invalid[lane]);
                trail.joins = (lane + 1..count).zip(later).find_map(|(lane, other)| {
                    let at = (end >= other.bounds[0])
                        .then(|| other.bounds.binary_search(&end))?
                        .ok()?;
                    at.is_multiple_of(per_mcu).then_some((lane, at))
                });
                let end = end as usize;
                if trail.joins.is_none()
                    && end < scan.bits()
                    && trail.bounds.len() <= mcus * per_mcu
                {
                    // Short reads around the next lane's start, where the join is likely.
                    let distance = start_of(lane + 1).abs_diff(end) / bits_per_mcu;
                    trail.reading = per_mcu * (distance / 2).clamp(1, max_mcus);
                    lanes.start(lane, end, trail.reading);
                    continue;
                }
                trail.reading = 0;
            }
            // Lanes run in lockstep, so one without work reads something to throw away.
            lanes.start(lane, 0, max_mcus * per_mcu);
        }
    }

    fn follow_trails(&mut self, blocks: usize, scan: &Scan) -> Result<(), Error> {
        self.bounds.clear();
        self.bounds.push(0);
        let mut next = Some((0, 0));
        while let Some((lane, at)) = next {
            let trail = &self.trails[lane];
            let wanted = blocks + 1 - self.bounds.len();
            self.bounds
                .extend(trail.bounds[at + 1..].iter().take(wanted));
            let read = trail.bounds[at] as usize..self.bounds[self.bounds.len() - 1] as usize;
            if read.end > scan.bits() {
                return Err(SHORT_SCAN);
            }
            if trail.invalid_codes.iter().any(|bit| read.contains(bit)) {
                return Err(BAD_CODE);
            }
            next = trail.joins;
        }
        Ok(())
    }

    /// Makes the entry points of the scan just located, `interval` MCUs apart.
    pub fn entry_points(
        &self,
        cpu: Cpu,
        jpeg: &Jpeg,
        tables: &Tables,
        scan: &Scan,
        interval: usize,
        out: &mut EntryPoints,
    ) {
        let per_mcu = jpeg.blocks_per_mcu();
        let mut predictors = [0i16; 3];
        out.reset(interval);
        cpu.run(
            #[inline(always)]
            || {
                for first in (interval..jpeg.mcus()).step_by(interval) {
                    let mut starts = self.bounds[(first - interval) * per_mcu..].iter();
                    for _ in 0..interval {
                        for (i, component) in jpeg.components.iter().enumerate() {
                            for &bit in starts.by_ref().take(component.blocks_per_mcu()) {
                                let difference = tables.dc_difference(i, scan.peek(bit as usize));
                                predictors[i] = predictors[i].wrapping_add(difference);
                            }
                        }
                    }
                    out.points.push(Point {
                        bit: self.bounds[first * per_mcu],
                        predictors,
                    });
                }
            },
        );
    }
}
