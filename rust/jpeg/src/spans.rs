//! Shares out the MCUs that a region needs among the lanes.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use crate::entry_points::{EntryPoints, Point};
use crate::error::{BAD_CODE, Error, SHORT_SCAN};
use crate::huffman::{Block, LANES, Lanes};
use crate::source::Source;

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

/// A lane idles once no span is left, so the shortest of the last few come last.
fn longest_first_at_the_end(mut spans: Spans, source: &Source) -> impl Iterator<Item = Span> {
    let EntryPoints { interval, points } = spans.entry_points;
    let mut last = VecDeque::with_capacity(4 * LANES);
    last.extend(spans.by_ref().take(4 * LANES));
    let mut is_sorted = false;
    std::iter::from_fn(move || {
        if !is_sorted {
            if let Some(span) = spans.next() {
                let first = last.pop_front();
                last.push_back(span);
                return first;
            }
            is_sorted = true;
            last.make_contiguous()
                .sort_by_cached_key(|Span { mcus, state }| {
                    let intervals = mcus.len().div_ceil(*interval);
                    let next = points.get(mcus.start / interval + intervals);
                    let end = next.map_or(source.scan.bits(), |next| next.bit as usize);
                    let covered = (intervals * interval).min(source.jpeg.mcus() - mcus.start);
                    Reverse((end - state.bit as usize) * mcus.len() / covered)
                });
        }
        last.pop_front()
    })
}

/// Hands `sink` runs of whole MCUs with the index of the first, in no set order, until they cover
/// the rectangle. They may reach outside it.
pub(crate) fn read(
    source: &Source,
    entry_points: &EntryPoints,
    lanes: &mut Lanes,
    [columns, rows]: [Range<usize>; 2],
    mut sink: impl FnMut(usize, &[Block]),
) -> Result<(), Error> {
    let (mcus_across, max_mcus) = (source.jpeg.mcus_along(0), source.window_mcus());
    let spans = Spans {
        entry_points,
        mcus_across,
        left: rows.start * mcus_across + columns.start..(rows.end - 1) * mcus_across + columns.end,
        // Several spans a lane, so that all lanes end at about the same time.
        target: match source.jpeg.restart_interval() {
            0 => (columns.len() * rows.len() / (8 * LANES)).min(4 * max_mcus),
            _ => 0,
        },
        columns,
    };
    let mut spans = longest_first_at_the_end(spans, source);
    let start = |lanes: &mut Lanes, lane: usize, span: &Option<Span>| match span {
        Some(Span { mcus, state }) => {
            lanes.start(
                lane,
                state.bit as usize,
                0..source.blocks_per_mcu * mcus.len().min(max_mcus),
            );
        }
        None => lanes.idle(lane),
    };
    let mut active: [_; LANES] = std::array::from_fn(|_| spans.next());
    for (lane, span) in active.iter().enumerate() {
        start(lanes, lane, span);
    }
    while let Some(lane) = lanes.run(source) {
        if let Some(span) = &mut active[lane] {
            let first = span.mcus.start;
            span.mcus.start += span.mcus.len().min(max_mcus);
            span.state.bit = lanes.bit(lane) as u32;
            source.add_predictors(lanes.blocks(lane), &mut span.state);
            check(source, entry_points, span)?;
            if lanes.met_invalid_code(lane) {
                return Err(BAD_CODE);
            }
            sink(first, lanes.blocks(lane));
            if span.mcus.is_empty() {
                active[lane] = spans.next();
            }
        }
        start(lanes, lane, &active[lane]);
    }
    Ok(())
}

/// Checks the state that a span has reached against the next entry point.
fn check(source: &Source, entry_points: &EntryPoints, span: &Span) -> Result<(), Error> {
    let next = entry_points
        .points
        .get(span.mcus.start.div_ceil(entry_points.interval));
    // A restart resets the predictors, and may follow junk.
    let must_match = source.jpeg.restart_interval() == 0
        && span.mcus.start.is_multiple_of(entry_points.interval);
    if span.state.bit as usize > next.map_or(source.scan.bits(), |next| next.bit as usize) {
        Err(SHORT_SCAN)
    } else if must_match && next.is_some_and(|next| *next != span.state) {
        Err(MISFIT)
    } else {
        Ok(())
    }
}
