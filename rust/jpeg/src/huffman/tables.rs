//! Lookup tables that decode up to two coefficients in a step.

use super::spec::Code;
use super::{WINDOW_BLOCKS, WINDOW_END};
use crate::cpu::Cpu;
use crate::header::{Component, Jpeg};

/// Index bits of the table that starts a block, the main one, and the one for a block's tail.
const DC_BITS: u32 = 9;
const AC_BITS: u32 = 11;
const TAIL_BITS: u32 = 9;

/// The first of two symbols covers at most this many coefficients. Within that distance of the
/// end of a block it might be the last, so the tail table has no pairs.
const MAX_FIRST_ADVANCE: usize = 4;

/// Three steps fit in the 56 bits of one refill.
const MAX_STEP_BITS: u32 = 18;

const CAPACITY: usize = 3 * ((1 << DC_BITS) + (1 << AC_BITS) + (1 << TAIL_BITS) + 3 * 64) + 128;

/// Selects a table of one index bit whose two steps are empty.
const STOP: u16 = 63;

/// One symbol, or two. All zero where the slow path must take over.
///
/// The last symbol's value bits need not be in the index, save for the sign: the value is all
/// the bits that the step consumes, plus a bias.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(super) struct Step {
    pub length: u8,
    /// 64 less the length.
    pub shift: u8,
    pub advance: u8,
    /// The zeros before the first of two coefficients. A lone symbol has a first that is 0.
    pub first_run: u8,
    pub first_value: i16,
    pub bias: i16,
}

impl Step {
    fn from_bits(bits: u64) -> Self {
        let [length, shift, advance, first_run, ..] = bits.to_le_bytes();
        let (first_value, bias) = ((bits >> 32) as i16, (bits >> 48) as i16);
        Self {
            length,
            shift,
            advance,
            first_run,
            first_value,
            bias,
        }
    }
}

/// The codes of one table, for symbols that are too long for a step.
#[derive(Default)]
struct Codebook {
    codes: Vec<Code>,
    /// For each length, the end of its codes when padded to 16 bits, and their end in `codes`.
    limits: [u32; 16],
    ends: [u32; 16],
}

impl Codebook {
    fn load(&mut self, spec: super::Spec) {
        spec.codes(&mut self.codes);
        let (mut limit, mut end) = (0, 0);
        for (i, &count) in spec.bytes[..16].iter().enumerate() {
            limit += u32::from(count) << (15 - i);
            end += u32::from(count);
            (self.limits[i], self.ends[i]) = (limit, end);
        }
    }

    #[inline(always)]
    fn find(&self, bits: u64) -> Option<Code> {
        let top = (bits >> 48) as u32;
        let i = self
            .limits
            .iter()
            .map(|&limit| u32::from(limit <= top))
            .sum::<u32>() as usize;
        let from_end = (self.limits.get(i)? - 1 - top) >> (15 - i);
        Some(self.codes[(self.ends[i] - 1 - from_end) as usize])
    }
}

/// The Huffman tables of one scan.
pub(crate) struct Tables {
    /// For each place in the window, where the table for its next symbol starts in `steps`. The
    /// low six bits are also the shift that turns 64 bits of input into an index of that table.
    pub(super) selectors: [u16; WINDOW_END + 1],
    pub(super) steps: [Step; CAPACITY],
    /// The component of each block in the window. MCUs are aligned to the window's end.
    components: [u8; WINDOW_BLOCKS],
    /// DC and AC, for each component.
    codebooks: [[Codebook; 2]; 3],
    /// What the tables were built from.
    source: Vec<u8>,
}

impl Tables {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            selectors: [STOP; _],
            steps: [Step::default(); _],
            components: [0; _],
            codebooks: Default::default(),
            source: Vec::new(),
        })
    }

    pub fn load(&mut self, cpu: Cpu, jpeg: &Jpeg) {
        let mut source = Vec::with_capacity(self.source.len());
        for component in &jpeg.components {
            source.push(component.blocks_per_mcu() as u8);
            source.extend(component.dc.bytes);
            source.extend(component.ac.bytes);
        }
        if source != self.source {
            cpu.run(
                #[inline(always)]
                || self.build(&jpeg.components),
            );
            self.source = source;
        }
    }

    #[inline(always)]
    fn build(&mut self, components: &[Component]) {
        let mut free = usize::from(STOP) + 2;
        let mut mcu = Vec::new();
        let mut selectors = [STOP; 64];
        for (i, component) in components.iter().enumerate() {
            let [dc, ac] = &mut self.codebooks[i];
            dc.load(component.dc);
            ac.load(component.ac);
            let previous = i
                .checked_sub(1)
                .map(|i| (components[i].dc, components[i].ac));
            if previous != Some((component.dc, component.ac)) {
                let tail = 64 - MAX_FIRST_ADVANCE;
                for (places, bits, first, second) in [
                    (0..1, DC_BITS, &dc.codes, &ac.codes[..]),
                    (1..tail, AC_BITS, &ac.codes, &ac.codes[..]),
                    (tail..64, TAIL_BITS, &ac.codes, &[]),
                ] {
                    let start = (free + bits as usize).next_multiple_of(64) - bits as usize;
                    free = start + (1 << bits);
                    fill(&mut self.steps[start..free], first, second);
                    selectors[places].fill(start as u16);
                }
            }
            mcu.extend(std::iter::repeat_n(
                (i as u8, selectors),
                component.blocks_per_mcu(),
            ));
        }
        for (block, (component, selectors)) in
            (0..WINDOW_BLOCKS).rev().zip(mcu.iter().rev().cycle())
        {
            self.components[block] = *component;
            self.selectors[64 * block..][..64].copy_from_slice(selectors);
        }
    }

    /// The code at the top of `bits`, for the coefficient at `place` in the window.
    #[inline(always)]
    pub(super) fn code_at(&self, place: usize, bits: u64) -> Option<Code> {
        let component = usize::from(self.components[place / 64]);
        self.codebooks[component][usize::from(!place.is_multiple_of(64))].find(bits)
    }
}

/// Fills a table with the steps for a code of `first`, and one of `second` too where both fit.
///
/// Steps are put together as integers, in the layout of [`Step::from_bits`], since that vectorises.
#[inline(always)]
fn fill(table: &mut [Step], first: &[Code], second: &[Code]) {
    let bits = table.len().ilog2();
    let mut steps = [0; 1 << AC_BITS];
    let steps = &mut steps[..table.len()];
    fill_lone(steps, first, MAX_STEP_BITS);

    // The table of second symbols for `n` spare bits is at `1 << n..2 << n`.
    let mut seconds = [0; 1 << AC_BITS];
    for spare in 1..bits {
        fill_lone(
            &mut seconds[1 << spare..2 << spare],
            second,
            MAX_STEP_BITS - (bits - spare),
        );
    }
    for &code in first
        .iter()
        .take_while(|code| u32::from(code.length) < bits)
    {
        let length = code.total_length();
        if second.is_empty() || length >= bits || usize::from(code.advance) > MAX_FIRST_ADVANCE {
            continue;
        }
        let spare = bits - length;
        let (length, advance) = (u64::from(length), u64::from(code.advance));
        let shared = length + (advance << 16) + ((advance - 1) << 24) - (length << 8);
        for prefix in u32::from(code.bits) << code.size..(u32::from(code.bits) + 1) << code.size {
            let first = shared + (u64::from(code.value(prefix) as u16) << 32);
            let steps = &mut steps[(prefix as usize) << spare..][..1 << spare];
            for (step, &second) in steps.iter_mut().zip(&seconds[1 << spare..2 << spare]) {
                let prefix_bias = (u64::from(prefix) << 48) << (second & 63);
                let pair = second.wrapping_add(first).wrapping_sub(prefix_bias);
                *step = if second == 0 { *step } else { pair };
            }
        }
    }
    for (step, &bits) in table.iter_mut().zip(&*steps) {
        *step = Step::from_bits(bits);
    }
}

#[inline(always)]
fn fill_lone(steps: &mut [u64], codes: &[Code], max_length: u32) {
    let bits = steps.len().ilog2();
    for &code in codes
        .iter()
        .take_while(|code| u32::from(code.length) <= bits)
    {
        let sign_bits = u32::from(code.size > 0);
        let Some(spare) = bits.checked_sub(u32::from(code.length) + sign_bits) else {
            continue;
        };
        if code.total_length() > max_length {
            continue;
        }
        let length = u64::from(code.total_length());
        for sign in 0..=sign_bits {
            let prefix = u32::from(code.bits) << sign_bits | sign;
            let consumed = prefix << (u32::from(code.size) - sign_bits);
            let bias = code.value(consumed).wrapping_sub(consumed as i16);
            let step =
                length | (64 - length) << 8 | u64::from(code.advance) << 16 | (bias as u64) << 48;
            steps[(prefix as usize) << spare..][..1 << spare].fill(step);
        }
    }
}
