//! The inner loop. Each symbol's position depends on the one before it, so a lone stream leaves
//! the processor idle. Lanes are independent streams that take their steps in turn.

use std::hint::select_unpredictable;

use super::{Block, Tables, WINDOW_BLOCKS, WINDOW_END};
use crate::cpu::Cpu;
use crate::scan::Scan;

pub(crate) const LANES: usize = 4;

#[derive(Clone)]
#[repr(align(64))]
struct Window([Block; WINDOW_BLOCKS]);

pub(crate) struct Lanes {
    windows: [Window; LANES],
    /// Each lane's next bit in the scan.
    bits: [usize; LANES],
    /// Each lane's next coefficient in its window. Never above `WINDOW_END`.
    places: [usize; LANES],
    /// The bit offsets of the invalid codes that each lane met. Such a code ends its block.
    pub invalid: [Vec<usize>; LANES],
}

impl Lanes {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            windows: std::array::from_fn(|_| Window([[0; 64]; _])),
            bits: [0; _],
            places: [0; _],
            invalid: Default::default(),
        })
    }

    /// Gives a lane `blocks` blocks to read, which must be whole MCUs that start at `bit`.
    #[inline(always)]
    pub fn start(&mut self, lane: usize, bit: usize, blocks: usize) {
        assert!(blocks <= WINDOW_BLOCKS);
        self.bits[lane] = bit;
        self.places[lane] = WINDOW_END - 64 * blocks;
        self.invalid[lane].clear();
    }

    pub fn bit(&self, lane: usize) -> usize {
        self.bits[lane]
    }

    /// The output of a lane that was given `blocks` blocks.
    pub fn blocks(&mut self, lane: usize, blocks: usize) -> &mut [Block] {
        &mut self.windows[lane].0[WINDOW_BLOCKS - blocks..]
    }

    /// Runs all lanes until one is done, and returns it. Zero coefficients are not written, and
    /// DC coefficients are left as differences.
    pub fn decode(&mut self, cpu: Cpu, tables: &Tables, scan: &Scan) -> usize {
        cpu.run(
            #[inline(always)]
            || self.run::<true>(tables, scan),
        )
    }

    /// Like `decode`, but the only output is in the last coefficient of each block: the low 16
    /// bits of the bit offset where it ends.
    pub fn skip(&mut self, cpu: Cpu, tables: &Tables, scan: &Scan) -> usize {
        cpu.run(
            #[inline(always)]
            || self.run::<false>(tables, scan),
        )
    }

    #[inline(always)]
    fn run<const VALUES: bool>(&mut self, tables: &Tables, scan: &Scan) -> usize {
        for (bit, place) in self.bits.iter().zip(self.places) {
            assert!(bit / 8 + 4 * (WINDOW_END - place) + 8 <= scan.padded().len());
        }
        loop {
            // SAFETY: the assertion above holds still, since no symbol is longer than 31 bits.
            let lane = unsafe { self.run_until_stall::<VALUES>(tables, scan.padded()) };
            if self.places[lane] == WINDOW_END {
                return lane;
            }
            self.slow_step::<VALUES>(lane, tables, scan);
        }
    }

    #[inline(always)]
    fn slow_step<const VALUES: bool>(&mut self, lane: usize, tables: &Tables, scan: &Scan) {
        let (bit, place) = (self.bits[lane], self.places[lane]);
        let bits = scan.peek(bit);
        let (length, advance, value) = match tables.code_at(place, bits) {
            Some(code) => {
                let length = code.total_length();
                (
                    length as usize,
                    code.advance.into(),
                    code.value((bits >> (64 - length)) as u32),
                )
            }
            None => {
                self.invalid[lane].push(bit);
                (1, 64, 0)
            }
        };
        self.bits[lane] += length;
        self.places[lane] = advanced(place, advance);
        self.windows[lane].0.as_flattened_mut()[self.places[lane] - 1] = if VALUES {
            value
        } else {
            self.bits[lane] as i16
        };
    }

    /// Returns the first lane to meet an empty step: a long code, or the end of its window.
    ///
    /// # Safety
    ///
    /// From each lane's position, `data` must hold 4 bytes for each coefficient left, and 8 more.
    #[inline(always)]
    unsafe fn run_until_stall<const VALUES: bool>(
        &mut self,
        tables: &Tables,
        data: &[u8],
    ) -> usize {
        // A buffer holds unread bits at the top, then a 1, then a 0 for each bit read since its
        // byte. So a step need not count the bits that it reads.
        let mut bytes = self.bits.map(|bit| bit / 8);
        let mut buffers = self.bits.map(|bit| 1u64 << (bit % 8));
        let mut places = self.places;

        macro_rules! each_lane {
            ($lane:ident => $body:block) => {
                each_lane!($lane => $body, 0 1 2 3)
            };
            ($lane:ident => $body:block, $($index:literal)*) => {
                $({ let $lane: usize = $index; $body })*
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
                let window = self.windows[lane].0.as_flattened_mut();
                let last = if VALUES {
                    let first = place + usize::from(step.first_run);
                    // SAFETY: `WINDOW_END` has only empty steps, so `place` is in a block. The
                    // tables offer a pair only where its first run stays in that block.
                    unsafe { *window.get_unchecked_mut(first) = step.first_value };
                    ((buffer >> (step.shift % 64)) as i16).wrapping_add(step.bias)
                } else {
                    (8 * bytes[lane] + buffers[lane].trailing_zeros() as usize) as i16
                };
                // SAFETY: a step advances by at least 1, and at most to the end of that block.
                unsafe { *window.get_unchecked_mut(places[lane] - 1) = last };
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
            self.bits[lane] = 8 * bytes[lane] + buffers[lane].trailing_zeros() as usize;
            self.places[lane] = places[lane];
        });
        stalled
    }
}

/// A run that overshoots its block lands on the last coefficient, as in libjpeg.
#[inline(always)]
fn advanced(place: usize, advance: usize) -> usize {
    let (next, block_end) = (place + advance, (place | 63) + 1);
    select_unpredictable(next < block_end, next, block_end)
}
