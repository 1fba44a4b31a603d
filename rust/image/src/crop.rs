//! Which part of an image a sample shows.

use recio_jpeg::Region;

use crate::random::Random;

#[derive(Clone, Copy)]
pub enum Crop {
    Whole,
    /// torchvision's `RandomResizedCrop`: bounds on the share of the area, and on width / height.
    Random {
        scale: [f64; 2],
        ratio: [f64; 2],
    },
    /// The middle, with a width and a height that are these shares of the shorter side.
    Center([f64; 2]),
}

impl Crop {
    pub(crate) fn choose(self, [width, height]: [usize; 2], mut random: Random) -> Region {
        let centered = |wanted: [f64; 2]| {
            let w = (wanted[0].round_ties_even() as usize).clamp(1, width);
            let h = (wanted[1].round_ties_even() as usize).clamp(1, height);
            Region {
                left: (width - w) / 2,
                top: (height - h) / 2,
                width: w,
                height: h,
            }
        };
        let (full_width, full_height) = (width as f64, height as f64);
        match self {
            Self::Whole => centered([full_width, full_height]),
            Self::Center(shares) => {
                centered(shares.map(|share| share * full_width.min(full_height)))
            }
            Self::Random { scale, ratio } => {
                for _ in 0..10 {
                    let area = full_width * full_height * random.between(scale[0], scale[1]);
                    let aspect = random.between(ratio[0].ln(), ratio[1].ln()).exp();
                    let [w, h] = [area * aspect, area / aspect]
                        .map(|square| square.sqrt().round_ties_even() as usize);
                    if (1..=width).contains(&w) && (1..=height).contains(&h) {
                        let (left, top) =
                            (random.below(width - w + 1), random.below(height - h + 1));
                        return Region {
                            left,
                            top,
                            width: w,
                            height: h,
                        };
                    }
                }
                // The largest crop of an allowed shape.
                centered([
                    full_width.min(full_height * ratio[1]),
                    full_height.min(full_width / ratio[0]),
                ])
            }
        }
    }
}
