//! The inner loop. Each symbol's position depends on the one before it, so a lone stream leaves
//! the processor idle. Lanes are independent streams that take their steps in turn.

use std::array::from_fn;
use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i8x16, i16x8, u32x4, u64x2};

use super::spec::Code;
use super::{Block, Tables, WINDOW_BLOCKS, WINDOW_END};
use crate::source::Source;

pub(crate) const LANES: usize = 4;

#[derive(Default)]
struct Lane {
    /// The next bit in the scan.
    bit: usize,
    /// How many coefficients are left to fill, at the end of `blocks`. At most `WINDOW_END`.
    left: usize,
    blocks: Vec<Block>,
    met_invalid_code: bool,
    idle: bool,
}

#[derive(Default)]
pub(crate) struct Lanes([Lane; LANES]);

impl Lanes {
    /// Sets a lane to read whole MCUs from `bit` into `blocks`, keeping its blocks before those.
    pub fn start(&mut self, lane: usize, bit: usize, blocks: Range<usize>) {
        assert!(blocks.len() <= WINDOW_BLOCKS);
        let lane = &mut self.0[lane];
        lane.blocks.truncate(blocks.start);
        lane.blocks.resize_with(blocks.end, || Block([0; 64]));
        lane.blocks.reserve(1);
        (lane.bit, lane.left, lane.met_invalid_code) = (bit, 64 * blocks.len(), false);
        lane.idle = false;
    }

    /// Leaves a lane out until it is started again. It keeps its blocks.
    pub fn idle(&mut self, lane: usize) {
        self.0[lane].idle = true;
    }

    pub fn bit(&self, lane: usize) -> usize {
        self.0[lane].bit
    }

    pub fn met_invalid_code(&self, lane: usize) -> bool {
        self.0[lane].met_invalid_code
    }

    /// A lane's output, whose DC coefficients are differences.
    pub fn blocks(&mut self, lane: usize) -> &mut [Block] {
        &mut self.0[lane].blocks
    }

    /// Runs all lanes until one has filled its blocks, and returns it. `None` if all are idle.
    pub fn run(&mut self, source: &Source) -> Option<usize> {
        match self.0.iter().filter(|lane| !lane.idle).count() {
            0 => None,
            1 => Some(self.run_busy::<1>(source)),
            2 => Some(self.run_busy::<2>(source)),
            3 => Some(self.run_busy::<3>(source)),
            _ => Some(self.run_busy::<LANES>(source)),
        }
    }

    fn run_busy<const N: usize>(&mut self, source: &Source) -> usize {
        let mut busy = self.0.iter_mut().enumerate().filter(|(_, lane)| !lane.idle);
        let mut numbers = [0; N];
        let mut lanes: [&mut Lane; N] = from_fn(|at| {
            let (number, lane) = busy.next().expect("N lanes are busy");
            numbers[at] = number;
            lane
        });
        let data = source.scan.padded();
        for lane in &lanes {
            assert!(lane.bit / 8 + 4 * lane.left + 8 <= data.len());
        }
        source.cpu.run_scalar(
            #[inline(always)]
            || loop {
                // SAFETY: the assertion above holds still, since no symbol is longer than 31 bits.
                let stalled = unsafe { run_until_stall(&mut lanes, source.tables, data) };
                if lanes[stalled].left == 0 {
                    return numbers[stalled];
                }
                lanes[stalled].slow_step(source);
            },
        )
    }
}

/// Returns the first lane to meet an empty step: a long code, or the end of its window.
///
/// # Safety
///
/// From each lane's position, `data` must hold 4 bytes for each coefficient left, and 8 more.
#[inline(always)]
unsafe fn run_until_stall<const N: usize>(
    lanes: &mut [&mut Lane; N],
    tables: &Tables,
    data: &[u8],
) -> usize {
    // A buffer holds unread bits at the top, then a 1, then a 0 for each bit read since its
    // byte. So a step need not count the bits that it reads.
    let mut buffers: [_; N] = from_fn(|lane| 1u64 << (lanes[lane].bit % 8));
    let mut bytes: [_; N] = from_fn(|lane| lanes[lane].bit / 8);
    let mut places: [_; N] = from_fn(|lane| WINDOW_END - lanes[lane].left);
    // Where place 0 would be. Only the places from a lane's own on are sure to exist.
    let windows = lanes.each_mut().map(|lane| {
        lane.blocks
            .as_mut_ptr()
            .wrapping_add(lane.blocks.len())
            .cast::<i16>()
            .wrapping_sub(WINDOW_END)
    });

    macro_rules! each_lane {
        ($lane:ident => $body:block) => {
            each_lane!($lane => $body, 0 1 2 3)
        };
        ($lane:ident => $body:block, $($index:literal)*) => {
            $({ let $lane: usize = $index; if $lane < N $body })*
        };
    }
    macro_rules! step_each_lane {
        ($stall:lifetime) => { each_lane!(lane => {
            let (buffer, place) = (buffers[lane], places[lane]);
            // SAFETY: a place is at most `WINDOW_END`, which has a selector. A selector's
            // shift leaves an index within the table that it points to.
            let step = unsafe {
                let selector = usize::from(*tables.selectors.get_unchecked(place));
                tables.steps.get_unchecked(selector + (buffer >> (selector % 64)) as usize)
            };
            if step.length == 0 {
                break $stall lane;
            }
            buffers[lane] = buffer << (step.length % 64);
            places[lane] = advanced(place, step.advance.into());
            let value = ((buffer >> (step.length.wrapping_neg() % 64)) as i16).wrapping_add(step.bias);
            // SAFETY: `WINDOW_END` has only empty steps, so `place` is in a block. A step
            // advances by at least 1 and at most to the block's end. The zeros after its
            // literals may reach the next block, which is still empty, or the spare capacity.
            unsafe {
                windows[lane].wrapping_add(place).cast::<u64>().write_unaligned(widen(step.literals));
                *windows[lane].wrapping_add(places[lane] - 1) = value;
            }
        }) };
    }

    let stalled = 'steps: loop {
        each_lane!(lane => {
            let read = buffers[lane].trailing_zeros() as usize;
            bytes[lane] += read / 8;
            // SAFETY: a step reads under 4 bytes for each coefficient that it covers, so the
            // caller's promise leaves 8 bytes here.
            let word = unsafe { data.as_ptr().add(bytes[lane]).cast::<[u8; 8]>().read() };
            buffers[lane] = (u64::from_be_bytes(word) | 1) << (read % 8);
        });
        step_each_lane!('steps);
        step_each_lane!('steps);
        step_each_lane!('steps);
    };
    each_lane!(lane => {
        lanes[lane].bit = 8 * bytes[lane] + buffers[lane].trailing_zeros() as usize;
        lanes[lane].left = WINDOW_END - places[lane];
    });
    stalled
}

impl Lane {
    #[inline(always)]
    fn slow_step(&mut self, source: &Source) {
        let (place, bits) = (WINDOW_END - self.left, source.scan.peek(self.bit));
        let code = source.tables.code_at(place, bits).unwrap_or_else(|| {
            self.met_invalid_code = true;
            Code {
                bits: 0,
                length: 1,
                size: 0,
                zeros: 0,
                advance: 64,
            }
        });
        self.bit += code.total_length() as usize;
        self.left = WINDOW_END - advanced(place, code.advance.into());
        let last = 64 * self.blocks.len() - self.left - 1;
        self.blocks[last / 64].0[last % 64] =
            code.value((bits >> (64 - code.total_length())) as u32);
    }
}

/// Four `i16`. The compiler would not use a vector for them by itself.
#[inline(always)]
fn widen(literals: [i8; 4]) -> u64 {
    let word = u32::from_ne_bytes(literals.map(i8::cast_unsigned));
    dispatch!(Level::baseline(), simd => {
        let bytes: i8x16<_> = u32x4::load_array(simd, [word, 0, 0, 0]).bitcast();
        let words: i16x8<_> = bytes.zip_low(bytes).bitcast();
        (words >> 8).bitcast::<u64x2<_>>()[0]
    })
}

/// A run that overshoots its block lands on the last coefficient, as in libjpeg.
#[inline(always)]
fn advanced(place: usize, advance: usize) -> usize {
    let (next, block_end) = (place + advance, (place | 63) + 1);
    select_unpredictable(next < block_end, next, block_end)
}
