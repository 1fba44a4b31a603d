//! Runs the steps of each view over one image.

use std::any::Any;

use bytemuck::cast_slice_mut;
use recio_image::{BadImage, Frame, Layout, Output, PixelType, Region, Renderer, Stored};
use recio_records::dialects::detection::Object;
use serde::Deserialize;

use crate::draft::{Draft, Foreign, Pixels};
use crate::error::{Error, Result};
use crate::random::{Purpose, Random};
use crate::steps::{Agenda, Call, Step};
use crate::targets::Targets;
use crate::track::{Matrix, Track};

#[derive(Deserialize)]
pub struct View {
    steps: Vec<Step>,
    /// `None` if the last step is outside Rust, and its results are only carried.
    pub output: Option<Output>,
    /// Whether each image has a size and memory of its own, whatever `output` says.
    #[serde(default)]
    is_ragged: bool,
}

impl View {
    /// The bytes that an image takes in its batch's buffer, and those that its mask would.
    pub(crate) fn bytes(&self) -> [usize; 2] {
        let output = self.output.filter(|_| !self.is_ragged);
        output.map_or([0; 2], |output| {
            [
                output.bytes(),
                size_of::<i64>() * output.size[0] * output.size[1],
            ]
        })
    }
}

/// What a view made of an image, besides its pixels.
pub struct Viewed {
    /// The part of the upright source that the leading geometry kept.
    pub crop: Region,
    pub is_flipped: bool,
    pub opaque: Option<Box<dyn Any + Send>>,
    pub matrix: Matrix,
    pub size: [usize; 2],
    pub objects: Vec<Object>,
    /// In a ragged view, the output's bytes, in a type that aligns them, and the mask.
    pub own: (Vec<f32>, Vec<i64>),
}

pub struct Plan {
    pub views: Vec<View>,
    pub foreign: Box<dyn Foreign>,
}

/// One view of one image, under way.
struct Run<'a> {
    agenda: Agenda<'a>,
    draft: Draft,
    /// The step outside Rust at which drawing has stopped.
    call: Option<Call>,
    /// The image, if a step outside Rust has made it something that the canvas cannot hold.
    held: Option<Pixels>,
    /// Whether the drafts before this one have left the image mirrored across.
    was_flipped: bool,
}

impl<'a> Run<'a> {
    fn new(view: &'a View, draft: Draft, random: impl Fn(usize) -> Random) -> Self {
        let steps = view.steps.iter().enumerate().rev();
        let agenda = Agenda(steps.map(|(number, step)| (step, random(number))).collect());
        Self {
            agenda,
            draft,
            call: None,
            held: None,
            was_flipped: false,
        }
    }

    fn draw(&mut self) -> Result<()> {
        self.call = self.agenda.draw(&mut self.draft)?;
        Ok(())
    }

    /// Goes on from an image that came from outside, and draws what follows.
    fn resume(
        &mut self,
        (pixels, targets): (Pixels, Option<Targets>),
        renderer: &mut Renderer,
    ) -> Result<()> {
        self.was_flipped ^= self.draft.mirrored[0];
        let (len, size) = match &pixels {
            Pixels::Bytes(bytes, size) => (bytes.len(), *size),
            Pixels::Floats(floats, size) => (floats.len(), *size),
            Pixels::Opaque(_) => (1, [1, 1]),
        };
        let track = Track {
            matrix: [f64::NAN; 6],
            targets,
        };
        self.draft = Draft::new(size, len / (size[0] * size[1]), track);
        self.draw()?;
        self.held = None;
        match pixels {
            Pixels::Bytes(bytes, size) => {
                renderer.canvas.image.load_planar(&bytes, size)?;
                renderer.canvas.reframe(&self.draft.leading)?;
            }
            Pixels::Floats(mut floats, [width, height]) => {
                let [across, down] = self.draft.mirrored;
                // Reversing a plane mirrors it both ways.
                if down {
                    floats.chunks_mut(width * height).for_each(<[f32]>::reverse);
                }
                if across != down {
                    floats.chunks_mut(width).for_each(<[f32]>::reverse);
                }
                self.held = Some(Pixels::Floats(floats, size));
            }
            opaque => self.held = Some(opaque),
        }
        Ok(())
    }

    /// Applies everything to a canvas that has the leading frame.
    fn finish(&mut self, renderer: &mut Renderer, foreign: &dyn Foreign) -> Result<()> {
        self.draft.apply(&mut renderer.canvas)?;
        while let Some(call) = self.call {
            let pixels = self.export(call.takes_floats, renderer)?;
            renderer.leave_budget();
            let targets = self.draft.track.targets.take();
            self.resume(foreign.call(call.number, pixels, targets)?, renderer)?;
            self.draft.apply(&mut renderer.canvas)?;
        }
        Ok(())
    }

    fn write(&mut self, renderer: &Renderer, output: &Output, out: &mut [u8]) {
        let floats = match &self.held {
            Some(Pixels::Floats(floats, _)) => Some(&floats[..]),
            _ => None,
        };
        self.draft.write(&renderer.canvas, floats, output, out);
    }

    /// Writes the image and any mask to the batch, or to memory of their own.
    fn deliver(
        mut self,
        renderer: &Renderer,
        view: &View,
        crop: Region,
        outs: &mut [&mut [u8]],
    ) -> Result<Viewed> {
        let (size, mut own, mut objects) = (self.draft.size, (Vec::new(), Vec::new()), Vec::new());
        if let Some(mut output) = view.output {
            if view.is_ragged {
                output.size = size;
                own.0 = zeros(output.bytes().div_ceil(size_of::<f32>()))?;
            }
            check_shape(&self.draft, &output)?;
            let out = if view.is_ragged {
                cast_slice_mut(&mut own.0)
            } else {
                &mut *outs[0]
            };
            self.write(renderer, &output, &mut out[..output.bytes()]);
        }
        match self.draft.track.targets {
            Some(Targets::Objects(moved)) => objects = moved,
            Some(Targets::Mask(mask)) if view.is_ragged => own.1 = mask.to_vec()?,
            Some(Targets::Mask(mask)) => mask.write(cast_slice_mut(outs[1])),
            None => {}
        }
        let opaque = match self.held {
            Some(Pixels::Opaque(opaque)) => Some(opaque),
            _ => None,
        };
        Ok(Viewed {
            crop,
            is_flipped: self.was_flipped ^ self.draft.mirrored[0],
            opaque,
            matrix: self.draft.track.matrix,
            size,
            objects,
            own,
        })
    }

    fn export(&mut self, as_floats: bool, renderer: &Renderer) -> Result<Pixels> {
        if let Some(opaque) = self.held.take_if(|held| matches!(held, Pixels::Opaque(_))) {
            return Ok(opaque);
        }
        let Draft { size, channels, .. } = self.draft;
        let output = |dtype| Output {
            size,
            channels,
            dtype,
            layout: Layout::Planar,
        };
        let len = size[0] * size[1] * channels;
        if as_floats {
            let mut floats = zeros(len)?;
            self.write(
                renderer,
                &output(PixelType::Float32),
                cast_slice_mut(&mut floats),
            );
            return Ok(Pixels::Floats(floats, size));
        }
        let mut bytes = zeros(len)?;
        self.write(renderer, &output(PixelType::Uint8), &mut bytes);
        Ok(Pixels::Bytes(bytes, size))
    }
}

impl Plan {
    /// Decodes an image once, and writes each view of it to that view's memory in `outs`, which
    /// is its image's and then any mask's.
    pub(crate) fn render(
        &self,
        (stored, entry_points): (Stored<'_>, &[u8]),
        targets: Option<&Targets>,
        random: impl Fn(Purpose) -> Random,
        renderer: &mut Renderer,
        outs: &mut [&mut [u8]],
    ) -> Result<Vec<Viewed>> {
        let mut runs = Vec::with_capacity(self.views.len());
        for (number, view) in self.views.iter().enumerate() {
            let random = |step| random(Purpose::Step { view: number, step });
            let track = Track::new(targets.cloned());
            let mut run = Run::new(view, Draft::new(stored.size(), 3, track), random);
            run.draw()?;
            runs.push(run);
        }
        let frames: Vec<Frame> = runs.iter().map(|run| run.draft.leading).collect();
        BadImage::catching(|| renderer.decode(stored, entry_points, &frames))?;
        let mut viewed = Vec::with_capacity(runs.len());
        let outs = outs.chunks_mut(outs.len() / runs.len());
        for ((mut run, view), outs) in runs.into_iter().zip(&self.views).zip(outs) {
            let crop = run.draft.leading.shown();
            match viewed.len() + 1 == frames.len() {
                true => renderer.draw_last(&run.draft.leading)?,
                false => renderer.draw(&run.draft.leading)?,
            }
            run.finish(renderer, &*self.foreign)?;
            viewed.push(run.deliver(renderer, view, crop, outs)?);
        }
        Ok(viewed)
    }

    /// Runs the first view on an image that is already decoded.
    pub fn apply(
        &self,
        given: (Pixels, Option<Targets>),
        seed: u64,
        as_floats: bool,
        renderer: &mut Renderer,
    ) -> Result<(Pixels, Option<Targets>)> {
        let random = |step| Random::new(Purpose::Step { view: 0, step }, seed, 0, 0);
        let mut run = Run::new(
            &self.views[0],
            Draft::new([1, 1], 1, Track::new(None)),
            random,
        );
        run.resume(given, renderer)?;
        run.finish(renderer, &*self.foreign)?;
        Ok((run.export(as_floats, renderer)?, run.draft.track.targets))
    }
}

fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>, BadImage> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(len)
        .map_err(|_| BadImage::NoMemory(len * size_of::<T>()))?;
    values.resize(len, T::default());
    Ok(values)
}

fn check_shape(draft: &Draft, output: &Output) -> Result<()> {
    if (draft.size, draft.channels) == (output.size, output.channels) {
        return Ok(());
    }
    let ([width, height], [across, down]) = (draft.size, output.size);
    Err(Error::Unfit(format!(
        "the transform's outputs differ in size, so they cannot form a batch: this one is \
         {width}x{height} pixels, and another is {across}x{down}. End it with a crop, or with a \
         resize to (height, width)"
    )))
}
