//! The input is a BMP, a TIFF or a WebP. Its last bytes also choose a region.

#![no_main]

use recio_image::{Frame, Layout, Levels, Output, PixelType, Region, Renderer, Stored};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_decoded_in_parts =
        matches!(recio_image::format_of(bytes), Some("bmp" | "tiff" | "webp"));
    let Some(choices) = bytes.last_chunk().filter(|_| is_decoded_in_parts) else {
        return;
    };
    let Ok(stored) = Stored::open(bytes) else {
        return;
    };
    let size = stored.size();
    if size[0] * size[1] > 1 << 20 {
        return;
    }
    let [left, top, width, height] = choices.map(usize::from);
    let (left, top) = (size[0] * left / 256, size[1] * top / 256);
    let width = 1 + (size[0] - left) * width / 256;
    let height = 1 + (size[1] - top) * height / 256;
    let (mut renderer, mut frame) = (Renderer::default(), Frame::whole(size));
    frame.crop(Region {
        left,
        top,
        width,
        height,
    });
    let decoded = renderer.decode(stored, &[], &[frame]);
    let Ok((whole, _)) = Renderer::default().whole(bytes) else {
        return;
    };
    decoded.and_then(|()| renderer.draw(&frame)).unwrap();
    let output = Output {
        size: [width, height],
        channels: 3,
        dtype: PixelType::Uint8,
        layout: Layout::Interleaved,
    };
    let mut part = vec![0; output.bytes()];
    output.write(&renderer.canvas.image, Levels::UNCHANGED, &mut part);
    for (y, row) in (top..).zip(part.chunks(3 * width)) {
        assert!(row == &whole[3 * (y * size[0] + left)..][..3 * width]);
    }
});
