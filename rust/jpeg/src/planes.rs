//! The samples of each component that a region needs, before upsampling.

use std::array::from_fn;
use std::ops::Range;

use crate::color::CHUNK;
use crate::cpu::Cpu;
use crate::geometry::{Region, Scale};
use crate::header::Jpeg;
use crate::huffman::{Block, WINDOW_BLOCKS};
use crate::idct::{self, Target};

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
    planes: [Plane; 3],
    count: usize,
}

impl Planes {
    /// Makes room for a region, and returns the columns and rows of the MCUs that it needs.
    pub fn prepare(&mut self, jpeg: &Jpeg, scale: Scale, region: Region) -> [Range<usize>; 2] {
        self.count = jpeg.components.len();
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
    pub fn store(&mut self, cpu: Cpu, jpeg: &Jpeg, first_mcu: usize, blocks: &[Block]) {
        let (mcus_across, per_mcu) = (jpeg.mcus_along(0), jpeg.blocks_per_mcu());
        let corner = (first_mcu % mcus_across, first_mcu / mcus_across);
        let mut targets = [Target::default(); WINDOW_BLOCKS];
        let mut first_block = 0;
        for (plane, component) in self.planes.iter_mut().zip(&jpeg.components) {
            let [across, down] = component.sampling;
            let (mut column, mut row) = corner;
            let mut count = 0;
            let mut mcu_start = first_block;
            while mcu_start < blocks.len() {
                let mut block = mcu_start;
                for y in row * down..(row + 1) * down {
                    for x in column * across..(column + 1) * across {
                        if plane.blocks[0].contains(&x) && plane.blocks[1].contains(&y) {
                            let offset = plane.offset(x * plane.block_side, y * plane.block_side);
                            targets[count] = Target { block, offset };
                            count += 1;
                        }
                        block += 1;
                    }
                }
                mcu_start += per_mcu;
                (column, row) = if column + 1 == mcus_across {
                    (0, row + 1)
                } else {
                    (column + 1, row)
                };
            }
            let batch = idct::Batch {
                blocks,
                targets: &targets[..count],
                quantizer: &component.quantizer,
                side: plane.block_side,
                stride: plane.stride,
            };
            cpu.idct(&batch, &mut plane.samples);
            first_block += across * down;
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
