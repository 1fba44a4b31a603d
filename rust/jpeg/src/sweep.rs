//! Reads a whole scan that has no entry points, and still keeps all lanes busy.
//!
//! Lanes start at evenly spaced bits, each guessing that an MCU starts there. A wrong guess reads
//! nonsense, but Huffman streams fall into step by themselves, mostly within a few MCUs. Once a
//! lane ends an MCU where a later lane ended one, the two agree from there on. So the first lane's
//! trail, continued along each trail that it joins, is the true one.

use crate::entry_points::Point;
use crate::error::{BAD_CODE, Error, SHORT_SCAN};
use crate::huffman::{Block, LANES, Lanes};
use crate::source::Source;

/// The scan is read in rounds of about this many blocks, so that they stay in the L2 cache.
const ROUND_BLOCKS: usize = 4096;
/// Bounds the memory where blocks are far shorter than the average.
const MAX_TRAIL_BLOCKS: usize = 4 * ROUND_BLOCKS;
/// An invalid code in a trail's first reads is put down to a wrong guess.
const UNSURE_READS: usize = 8;

/// A bit where a lane began or ended a read, and the MCUs that it had read by then.
#[derive(Clone, Copy)]
struct Mark {
    bit: usize,
    mcus: usize,
}

/// What one lane has read in this round.
#[derive(Default)]
struct Trail {
    marks: Vec<Mark>,
    /// The later lane that it joined, and at which of that lane's marks.
    joins: Option<(usize, usize)>,
    /// The MCUs that its lane is reading now, or 0 once it has ended.
    reading: usize,
}

impl Trail {
    fn begin(&mut self, bit: usize) {
        self.marks.clear();
        self.marks.push(Mark { bit, mcus: 0 });
        self.joins = None;
        self.reading = 1;
    }

    fn end(&self) -> Mark {
        self.marks[self.marks.len() - 1]
    }

    fn mark_at(&self, bit: usize) -> Option<usize> {
        let marks = Some(&self.marks).filter(|marks| marks[0].bit <= bit)?;
        marks.binary_search_by_key(&bit, |mark| mark.bit).ok()
    }
}

#[derive(Default)]
pub(crate) struct Sweep {
    trails: [Trail; LANES],
}

impl Sweep {
    /// Hands `sink` all MCUs in order, at most `max_mcus` at a time, with the index of the first
    /// and, unless they are the last, the state after them.
    pub fn read(
        &mut self,
        source: &Source,
        lanes: &mut Lanes,
        max_mcus: usize,
        mut sink: impl FnMut(usize, &[Block], Point),
    ) -> Result<(), Error> {
        let (mcus, per_mcu) = (source.jpeg.mcus(), source.blocks_per_mcu);
        let (mut done, mut state) = (0, Point::default());
        while done < mcus {
            self.round(source, lanes, state.bit as usize, mcus - done, max_mcus)?;
            let mut next = Some((0, 0));
            while let Some((lane, first_mark)) = next {
                for marks in self.trails[lane].marks[first_mark..].windows(2) {
                    let count = (marks[1].mcus - marks[0].mcus).min(mcus - done);
                    if count == 0 {
                        return Ok(());
                    }
                    let blocks =
                        &mut lanes.blocks(lane)[marks[0].mcus * per_mcu..][..count * per_mcu];
                    source.add_predictors(blocks, &mut state);
                    state.bit = marks[1].bit as u32;
                    sink(done, blocks, state);
                    done += count;
                }
                next = self.trails[lane].joins;
            }
        }
        Ok(())
    }

    /// Lays trails from `start` on. The first has at least one MCU, and none has a faulty read.
    fn round(
        &mut self,
        source: &Source,
        lanes: &mut Lanes,
        start: usize,
        mcus_left: usize,
        max_mcus: usize,
    ) -> Result<(), Error> {
        let (scan_end, per_mcu) = (source.scan.bits(), source.blocks_per_mcu);
        let bits_per_mcu = (scan_end - start) / mcus_left + 1;
        let share =
            (scan_end - start).div_ceil(LANES * (mcus_left * per_mcu).div_ceil(ROUND_BLOCKS));
        let start_of = |lane: usize| (start + lane * share).min(scan_end);
        let max_trail = mcus_left.min(MAX_TRAIL_BLOCKS / per_mcu);
        for (lane, trail) in self.trails.iter_mut().enumerate() {
            trail.begin(start_of(lane));
            lanes.start(lane, start_of(lane), 0..per_mcu);
        }
        while let Some(lane) = lanes.run(source) {
            let (earlier, rest) = self.trails.split_at_mut(lane);
            let (trail, later) = rest.split_first_mut().expect("a trail for each lane");
            let (bit, mcus) = (lanes.bit(lane), trail.end().mcus + trail.reading);
            if bit > scan_end || lanes.met_invalid_code(lane) {
                // The fault may lie past the image's last MCU. Later rounds close in on it.
                if lane == 0 && mcus == 1 {
                    return Err(if bit > scan_end { SHORT_SCAN } else { BAD_CODE });
                }
                trail.reading = 0;
                let unjoined = earlier.iter().all(|other| other.joins.is_none());
                if lane > 0
                    && unjoined
                    && trail.marks.len() <= UNSURE_READS
                    && bit < start_of(lane + 1)
                {
                    trail.begin(bit);
                }
            } else {
                trail.marks.push(Mark { bit, mcus });
                trail.joins = (lane + 1..)
                    .zip(later)
                    .find_map(|(lane, other)| Some((lane, other.mark_at(bit)?)));
                // Short reads leave marks to join at the start, and find them at the end.
                let ahead = start_of(lane + 1).saturating_sub(bit) / bits_per_mcu;
                let ended = trail.joins.is_some() || bit >= start_of(LANES) || mcus >= max_trail;
                trail.reading = if ended {
                    0
                } else {
                    (mcus.min(ahead) / 2).clamp(1, max_mcus)
                };
            }
            let end = trail.end();
            match trail.reading {
                // Nothing leads to the other trails, which may lie in junk after the image.
                0 if lane == 0 && trail.joins.is_none() => break,
                0 => lanes.idle(lane),
                count => lanes.start(
                    lane,
                    end.bit,
                    end.mcus * per_mcu..(end.mcus + count) * per_mcu,
                ),
            }
        }
        Ok(())
    }
}
