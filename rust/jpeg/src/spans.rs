//! Shares out the MCUs that a region needs among the lanes.

use std::ops::Range;

use crate::cpu::Cpu;
use crate::entry_points::{EntryPoints, Point};
use crate::error::{BAD_CODE, Error, SHORT_SCAN};
use crate::header::Jpeg;
use crate::huffman::{Block, LANES, Lanes, Tables, WINDOW_BLOCKS};
use crate::scan::Scan;

const MISFIT: Error = Error::Damaged("its data does not match its entry points");

/// Consecutive MCUs, and the decoder's state before the first.
struct Span {
    mcus: Range<usize>,
    state: Point,
}

/// The spans that cover a rectangle of MCUs, each from an entry point.
struct Spans<'a> {
    entry_points: &'a EntryPoints,
    mcus_across: usize,
    columns: Range<usize>,
    /// The MCUs from the next one wanted to the last.
    left: Range<usize>,
    /// A span passes over entry points while it stays within this many MCUs.
    target: usize,
}

impl Spans<'_> {
    fn wanted_from(&self, mcu: usize) -> usize {
        let (row_start, column) = (mcu - mcu % self.mcus_across, mcu % self.mcus_across);
        if column < self.columns.end {
            row_start + column.max(self.columns.start)
        } else {
            row_start + self.mcus_across + self.columns.start
        }
    }
}

impl Iterator for Spans<'_> {
    type Item = Span;

    fn next(&mut self) -> Option<Span> {
        if self.left.is_empty() {
            return None;
        }
        let interval = self.entry_points.interval;
        let point = self.left.start / interval;
        let start = point * interval;
        let limit = (start + interval * (self.target / interval).max(1)).min(self.left.end);
        let mut end = start;
        // Going on to another row pays only if no entry point lies closer to it.
        while self.left.start < limit && self.left.start / interval * interval <= end {
            let row_start = self.left.start - self.left.start % self.mcus_across;
            end = limit.min(row_start + self.columns.end);
            self.left.start = self.wanted_from(end);
        }
        Some(Span {
            mcus: start..end,
            state: self.entry_points.points[point],
        })
    }
}

pub(crate) struct SpanReader<'a> {
    pub cpu: Cpu,
    pub jpeg: &'a Jpeg<'a>,
    pub tables: &'a Tables,
    pub scan: &'a Scan,
    pub entry_points: &'a EntryPoints,
}

impl SpanReader<'_> {
    /// Hands `sink` runs of whole MCUs with the index of the first, in no set order, until they
    /// cover the rectangle. They may reach outside it.
    pub fn read(
        &self,
        lanes: &mut Lanes,
        [columns, rows]: [Range<usize>; 2],
        mut sink: impl FnMut(usize, &[Block]),
    ) -> Result<(), Error> {
        let per_mcu = self.jpeg.blocks_per_mcu();
        let max_mcus = WINDOW_BLOCKS / per_mcu;
        let mcus_across = self.jpeg.mcus_along(0);
        let mut spans = Spans {
            entry_points: self.entry_points,
            mcus_across,
            left: rows.start * mcus_across + columns.start
                ..(rows.end - 1) * mcus_across + columns.end,
            // Several spans a lane, so that all lanes end at about the same time.
            target: match self.jpeg.restart_interval {
                0 => (columns.len() * rows.len() / (8 * LANES)).min(4 * max_mcus),
                _ => 0,
            },
            columns,
        };
        let start = |lanes: &mut Lanes, lane: usize, span: &Option<Span>| match span {
            Some(span) => {
                let blocks = per_mcu * span.mcus.len().min(max_mcus);
                lanes.blocks(lane, blocks).fill([0; 64]);
                lanes.start(lane, span.state.bit as usize, blocks);
            }
            // Lanes run in lockstep, so one without work reads something to throw away.
            None => lanes.start(lane, 0, per_mcu * max_mcus),
        };
        let mut active: [_; LANES] = std::array::from_fn(|_| spans.next());
        for (lane, span) in active.iter().enumerate() {
            start(lanes, lane, span);
        }
        while active.iter().any(Option::is_some) {
            let lane = lanes.decode(self.cpu, self.tables, self.scan);
            if let Some(span) = &mut active[lane] {
                let (first, count) = (span.mcus.start, span.mcus.len().min(max_mcus));
                span.mcus.start += count;
                span.state.bit = lanes.bit(lane) as u32;
                self.add_predictors(
                    lanes.blocks(lane, count * per_mcu),
                    per_mcu,
                    &mut span.state,
                );
                self.check(span, !lanes.invalid[lane].is_empty())?;
                sink(first, lanes.blocks(lane, count * per_mcu));
                if span.mcus.is_empty() {
                    active[lane] = spans.next();
                }
            }
            start(lanes, lane, &active[lane]);
        }
        Ok(())
    }

    fn add_predictors(&self, blocks: &mut [Block], per_mcu: usize, state: &mut Point) {
        let mut first = 0;
        for (component, predictor) in self.jpeg.components.iter().zip(&mut state.predictors) {
            let own = first..first + component.blocks_per_mcu();
            for mcu in blocks.chunks_exact_mut(per_mcu) {
                for block in &mut mcu[own.clone()] {
                    *predictor = predictor.wrapping_add(block[0]);
                    block[0] = *predictor;
                }
            }
            first = own.end;
        }
    }

    /// Checks the state that a span has reached against the next entry point.
    fn check(&self, span: &Span, met_invalid_code: bool) -> Result<(), Error> {
        let EntryPoints { interval, points } = self.entry_points;
        let next = points.get(span.mcus.start.div_ceil(*interval));
        let has_restarts = self.jpeg.restart_interval > 0;
        if span.state.bit as usize > next.map_or(self.scan.bits(), |next| next.bit as usize) {
            Err(SHORT_SCAN)
        } else if met_invalid_code {
            Err(BAD_CODE)
        } else if !has_restarts
            && span.mcus.start.is_multiple_of(*interval)
            && next.is_some_and(|next| *next != span.state)
        {
            Err(MISFIT)
        } else {
            Ok(())
        }
    }
}
