//! The calls into libwebp, which is C.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::Once;

use libwebp_sys::{
    VP8StatusCode, WEBP_CSP_MODE, WebPDecode, WebPDecodeRGBAInto, WebPDecoderConfig,
    WebPGetFeatures, WebPRGBABuffer,
};
use recio_jpeg::Region;

use crate::error::BadImage;

/// 4x4 lossy pixels with lossless alpha, which take every part of the decoder.
const SAMPLE: &[u8] = b"RIFFH\0\0\0WEBPVP8X\n\0\0\0\x10\0\0\0\x03\0\0\x03\0\0\
    ALPH\t\0\0\0\x01\x07\x90\x11\x11\x88\x88\xfe\x07\0\
    VP8 \x18\0\0\0\x30\x01\0\x9d\x01*\x04\0\x04\0\x0f\xc0\xfe%\xa4\0\x03p\0\xfe\xe6\xb5\0\0";

/// Each part picks its vector code on its first use, and threads must not race to that. libwebp's
/// own remedy takes locks for every image, and a forked child could inherit one that is held.
fn initialise() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let mut out = [0; 64];
        // SAFETY: the lengths are those of the buffers.
        let decoded = unsafe {
            WebPDecodeRGBAInto(
                SAMPLE.as_ptr(),
                SAMPLE.len(),
                out.as_mut_ptr(),
                out.len(),
                16,
            )
        };
        debug_assert!(!decoded.is_null());
    });
}

/// The width and the height. `None` for an animation, or if the headers are damaged.
pub(super) fn size_of_still(riff: &[u8]) -> Option<[usize; 2]> {
    let mut features = MaybeUninit::zeroed();
    // SAFETY: the pointers are valid, and all zeros are valid features.
    let (status, features) = unsafe {
        let status = WebPGetFeatures(riff.as_ptr(), riff.len(), features.as_mut_ptr());
        (status, features.assume_init())
    };
    (status == VP8StatusCode::VP8_STATUS_OK && features.has_animation == 0)
        .then_some([features.width as usize, features.height as usize])
}

/// The RGB pixels of a region, which starts at an even row and column. Rows below it are not decoded.
pub(super) fn decode(riff: &[u8], region: Region) -> Result<Vec<u8>, BadImage> {
    initialise();
    let len = 3 * region.width * region.height;
    let mut pixels = Vec::<u8>::new();
    pixels
        .try_reserve_exact(len)
        .map_err(|_| BadImage::NoMemory(len))?;
    let mut config = WebPDecoderConfig::new().map_err(|()| BadImage::broken("libwebp failed"))?;
    let options = &mut config.options;
    options.use_cropping = 1;
    (options.crop_left, options.crop_top) = (region.left as _, region.top as _);
    (options.crop_width, options.crop_height) = (region.width as _, region.height as _);
    config.output.colorspace = WEBP_CSP_MODE::MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = WebPRGBABuffer {
        rgba: pixels.as_mut_ptr(),
        stride: 3 * region.width as i32,
        size: len,
    };
    // SAFETY: libwebp checks the region against the image and against the buffer's size.
    match unsafe { WebPDecode(riff.as_ptr(), riff.len(), &raw mut config) } {
        VP8StatusCode::VP8_STATUS_OK => {
            // SAFETY: it has written every row.
            unsafe { pixels.set_len(len) };
            Ok(pixels)
        }
        VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY => Err(BadImage::NoMemory(2 * len)),
        VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA => Err(BadImage::truncated("WebP")),
        _ => Err(damaged()),
    }
}

pub(super) fn damaged() -> BadImage {
    BadImage::broken("the WebP is damaged")
}
