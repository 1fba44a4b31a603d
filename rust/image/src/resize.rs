//! Pillow's antialiased bilinear resize.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

/// An image between the two passes may have this many pixels, even if source and target have fewer.
const HARMLESS_PIXELS: usize = 1 << 22;

/// Decoded pixels, and the left, top, width and height of the crop among them.
pub struct Window<'a> {
    pub pixels: &'a [u8],
    pub size: [usize; 2],
    pub crop: [f64; 4],
}

pub fn resize(
    resizer: &mut Resizer,
    window: &Window<'_>,
    [width, height]: [usize; 2],
    out: &mut Vec<u8>,
) -> Result<(), Box<dyn std::error::Error>> {
    let ([across, down], [left, top, crop_width, crop_height]) = (window.size, window.crop);
    // The library resizes the height first, which would make a long, thin image huge.
    if across * height > HARMLESS_PIXELS && across > width && down < height {
        let mut narrow = Vec::new();
        let crop = [left, 0.0, crop_width, down as f64];
        resize(
            resizer,
            &Window { crop, ..*window },
            [width, down],
            &mut narrow,
        )?;
        let narrow = Window {
            pixels: &narrow,
            size: [width, down],
            crop: [0.0, top, width as f64, crop_height],
        };
        return resize(resizer, &narrow, [width, height], out);
    }
    out.resize(3 * width * height, 0);
    let mut resized = TypedImage::from_buffer(width as u32, height as u32, out)?;
    let source = TypedImageRef::<U8x3>::from_buffer(across as u32, down as u32, window.pixels)?;
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
        .crop(left, top, crop_width, crop_height);
    Ok(resizer.resize_typed(&source, &mut resized, &options)?)
}
