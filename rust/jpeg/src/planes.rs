//! The samples of each component that a region needs, before upsampling.

use std::array::from_fn;
use std::ops::Range;

use crate::cpu::{Cpu, run};
use crate::geometry::{Region, Scale};
use crate::header::{Jpeg, MAX_COMPONENTS};
use crate::huffman::{Block, WINDOW_BLOCKS};
use crate::idct::{self, Target};

/// Rows are read this many samples at a time.
pub(crate) const CHUNK: usize = 32;

/// Buffers never shrink, so that they are zeroed only once.
pub(crate) fn grow(buffer: &mut Vec<u8>, length: usize) {
    if buffer.len() < length {
        buffer.resize(length, 0);
    }
}

/// Pairs of values are across, then down.
#[derive(Default)]
pub(crate) struct Plane {
    /// Has spare bytes before and after each row, and a chunk more at the end.
    samples: Vec<u8>,
    stride: usize,
    /// The side of a block, in samples.
    block_side: usize,
    /// The blocks held, and the sample at their corner.
    blocks: [Range<usize>; 2],
    origin: [usize; 2],
    /// Where the blocks of one row stand in a run of MCUs, counted from the first.
    block_indices: Vec<usize>,
    /// The samples that the whole image has.
    pub size: [usize; 2],
    /// Pixels for each sample.
    pub ratio: [usize; 2],
    /// Whether upsampling interpolates, and does not just repeat samples.
    pub smooth: bool,
}

const MARGIN: usize = 8;

impl Plane {
    fn prepare(&mut self, jpeg: &Jpeg, sampling: [usize; 2], scale: Scale, region: Region) {
        self.ratio = from_fn(|axis| jpeg.max_sampling(axis) / sampling[axis]);
        self.block_side = 8 / scale.divisor();
        // Shrinking a subsampled component less beats shrinking it and then upsampling.
        while self.block_side < 8 && self.ratio.iter().all(|ratio| ratio.is_multiple_of(2)) {
            self.block_side *= 2;
            self.ratio = self.ratio.map(|ratio| ratio / 2);
        }
        self.size = from_fn(|axis| scale.apply(jpeg.size[axis]).div_ceil(self.ratio[axis]));
        // libjpeg-turbo's choice.
        self.smooth = match self.ratio {
            [2, 1 | 2] => self.size[0] > 2,
            ratio => ratio == [1, 2],
        };
        self.blocks = from_fn(|axis| {
            let (pixels, ratio) = (region.along(axis), self.ratio[axis]);
            let reach = usize::from(self.smooth && ratio == 2);
            let start = pixels.start.saturating_sub(reach) / ratio;
            let end = (pixels.end + reach).div_ceil(ratio).min(self.size[axis]);
            start / self.block_side..end.div_ceil(self.block_side)
        });
        let (across, per_mcu) = (sampling[0], jpeg.blocks_per_mcu());
        let mcu_starts = (0..WINDOW_BLOCKS).step_by(per_mcu);
        self.block_indices.clear();
        self.block_indices
            .extend(mcu_starts.flat_map(|start| start..start + across));
        self.origin = from_fn(|axis| self.blocks[axis].start * self.block_side);
        self.stride = self.blocks[0].len() * self.block_side + MARGIN;
        let rows = self.blocks[1].len() * self.block_side;
        grow(&mut self.samples, MARGIN + rows * self.stride + 2 * CHUNK);
    }

    fn offset(&self, x: usize, y: usize) -> usize {
        MARGIN + (y - self.origin[1]) * self.stride + x - self.origin[0]
    }

    /// The samples from column `x` of row `y` on, with `before` more in front.
    #[inline(always)]
    pub fn row(&self, x: usize, y: usize, before: usize) -> &[u8] {
        &self.samples[self.offset(x, y) - before..]
    }

    /// Gives the image's first and last columns a neighbour to interpolate with.
    fn repeat_edges(&mut self) {
        let held = self.stride - MARGIN;
        let last = (self.size[0] - self.origin[0]).min(held) - 1;
        for row in 0..self.blocks[1].len() * self.block_side {
            let start = MARGIN + row * self.stride;
            self.samples[start - 1] = self.samples[start];
            self.samples[start + last + 1] = self.samples[start + last];
        }
    }
}

#[derive(Default)]
pub(crate) struct Planes {
    planes: [Plane; MAX_COMPONENTS],
    count: usize,
    /// MCUs in a row, and blocks in an MCU.
    grid: (usize, usize),
    targets: Vec<Target>,
}

impl Planes {
    /// Makes room for a region, and returns the columns and rows of the MCUs that it needs.
    pub fn prepare(&mut self, jpeg: &Jpeg, scale: Scale, region: Region) -> [Range<usize>; 2] {
        self.count = jpeg.components.len();
        self.grid = (jpeg.mcus_along(0), jpeg.blocks_per_mcu());
        let (mut start, mut end) = ([usize::MAX; 2], [0; 2]);
        for (plane, component) in self.planes.iter_mut().zip(&jpeg.components) {
            plane.prepare(jpeg, component.sampling, scale, region);
            for (axis, blocks) in plane.blocks.iter().enumerate() {
                start[axis] = start[axis].min(blocks.start / component.sampling[axis]);
                end[axis] = end[axis].max(blocks.end.div_ceil(component.sampling[axis]));
            }
        }
        from_fn(|axis| start[axis]..end[axis])
    }

    /// Transforms those of `blocks` that the region needs. They are whole MCUs, from `first_mcu` on.
    pub fn store(&mut self, cpu: Cpu, jpeg: &Jpeg, first_mcu: usize, mut blocks: &[Block]) {
        let (mcus_across, per_mcu) = self.grid;
        let (mut column, mut row) = (first_mcu % mcus_across, first_mcu / mcus_across);
        while !blocks.is_empty() {
            let count = (blocks.len() / per_mcu).min(mcus_across - column);
            let mut first_block = 0;
            for (plane, component) in self.planes.iter_mut().zip(&jpeg.components) {
                let [across, down] = component.sampling;
                let xs = overlap(column * across..(column + count) * across, &plane.blocks[0]);
                let ys = overlap(row * down..(row + 1) * down, &plane.blocks[1]);
                if !xs.is_empty() && !ys.is_empty() {
                    self.targets.clear();
                    for y in ys {
                        let row_start = first_block + (y - row * down) * across;
                        let in_row = &plane.block_indices[xs.start - column * across..];
                        let corner =
                            plane.offset(xs.start * plane.block_side, y * plane.block_side);
                        self.targets
                            .extend(in_row[..xs.len()].iter().enumerate().map(|(i, index)| {
                                Target {
                                    block: row_start + index,
                                    offset: corner + i * plane.block_side,
                                }
                            }));
                    }
                    let batch = idct::Batch {
                        blocks,
                        targets: &self.targets,
                        quantizer: &component.quantizer,
                        side: plane.block_side,
                        stride: plane.stride,
                    };
                    run!(cpu, simd => idct::transform(simd, &batch, &mut plane.samples));
                }
                first_block += across * down;
            }
            (blocks, column, row) = (&blocks[count * per_mcu..], 0, row + 1);
        }
    }

    /// The planes, once all their blocks are stored.
    pub fn finish(&mut self) -> &[Plane] {
        let planes = &mut self.planes[..self.count];
        planes
            .iter_mut()
            .filter(|plane| plane.smooth)
            .for_each(Plane::repeat_edges);
        planes
    }
}

fn overlap(a: Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}
