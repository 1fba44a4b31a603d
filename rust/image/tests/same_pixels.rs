//! Every processor gives the same pixels. `scripts/check-arm64` runs this under emulation.
//!
//! The checksums are those of x86, where the Python tests compare the pixels with other libraries'.

use recio_image::*;

fn seeds() -> Vec<Vec<u8>> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../jpeg/tests/seeds"));
    let mut paths = Vec::from_iter(folder.unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    Vec::from_iter(paths.iter().map(|path| std::fs::read(path).unwrap()))
}

fn written(image: &Planes, dtype: PixelType, layout: Layout) -> Vec<u8> {
    let output = Output {
        size: image.size(),
        channels: image.channels(),
        dtype,
        layout,
    };
    let levels = Levels {
        scale: [0.017, 0.018, 0.019],
        bias: [-2.1, -2.0, -1.8],
    };
    let mut aligned = vec![0u32; output.bytes().div_ceil(4)];
    let out = &mut bytemuck::cast_slice_mut(&mut aligned)[..output.bytes()];
    output.write(image, levels, out);
    out.to_vec()
}

/// The checksum of what `change` makes of each of a few noisy images.
fn after(change: impl Fn(&mut Canvas) -> Result<(), BadImage>) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    for size @ [width, height] in [[9, 7], [150, 67]] {
        let noise = (0..3 * width * height).map(|n| (n * n % 251 / 2 + n % width) as u8);
        let mut canvas = Canvas::default();
        canvas
            .image
            .load_planar(&Vec::from_iter(noise), size)
            .unwrap();
        change(&mut canvas).unwrap();
        sum.update(&written(&canvas.image, PixelType::Uint8, Layout::Planar));
    }
    sum.finalize()
}

fn checksum<T: bytemuck::Pod>(parts: impl IntoIterator<Item = T>) -> u32 {
    crc32fast::hash(bytemuck::cast_slice(&Vec::from_iter(parts)))
}

#[test]
fn decoding() {
    let mut decoder = recio_jpeg::Decoder::new();
    let mut pixels = Vec::new();
    for bytes in seeds() {
        let jpeg = recio_jpeg::Jpeg::parse(&bytes).unwrap();
        for scale in recio_jpeg::Scale::ALL {
            let whole = Region::whole(&jpeg, scale);
            pixels.extend(decoder.decode(&jpeg, None, scale, whole).unwrap());
        }
    }
    assert_eq!(checksum::<u8>(pixels), 1530916563);
}

#[test]
fn resizing() {
    let mut sums = Vec::new();
    for filter in [
        Filter::Nearest,
        Filter::Box,
        Filter::Bilinear,
        Filter::Bicubic,
        Filter::Lanczos,
    ] {
        for size in [[224, 100], [101, 45], [60, 30], [13, 5]] {
            sums.push(after(|canvas| {
                let mut frame = Frame::whole(canvas.image.size())
                    .resized(size, filter)
                    .unwrap();
                frame.mirror(size[0] % 2);
                canvas.reframe(&frame)
            }));
        }
    }
    assert_eq!(checksum(sums), 2192770476);
}

#[test]
fn colors() {
    let sums = [Flavor::Pillow, Flavor::Tensor].map(|flavor| {
        after(|canvas| {
            canvas.contrast(0.7, flavor);
            canvas.brighten(1.2, flavor);
            canvas.saturate(1.3, flavor);
            canvas.turn_hue(0.13, flavor);
            canvas.autocontrast(flavor);
            canvas.equalize();
            canvas.look_up(&Table::new(|level| level ^ 0x55));
            canvas.mix_channels([[0.9, 0.2, -0.1], [0.1, 0.8, 0.1], [0.0, 0.3, 0.7]]);
            Ok(())
        }) ^ after(|canvas| canvas.desaturate(1, flavor))
    });
    assert_eq!(checksum(sums), 1834504070);
}

#[test]
fn blurs_and_warps() {
    let kernel = gaussian_kernel(7, 1.4);
    let mut sums = vec![
        after(|canvas| canvas.blur([&kernel, &kernel], Border::Reflect)),
        after(|canvas| canvas.box_blur(1.7)),
        after(|canvas| canvas.sharpen(1.8, Flavor::Tensor)),
    ];
    for flavor in [Flavor::Pillow, Flavor::Tensor] {
        for filter in [Filter::Nearest, Filter::Bilinear, Filter::Bicubic] {
            for matrix in [
                [0.9, 0.4, -3.3, -0.4, 0.9, 7.1],
                [1.0, 0.3, -2.2, 0.0, 1.0, 0.0],
            ] {
                let warp = Warp {
                    matrix,
                    size: [131, 70],
                    filter,
                    fill: Some([9, 99, 199]),
                    flavor,
                };
                sums.push(after(|canvas| canvas.warp(&warp)));
            }
        }
    }
    assert_eq!(checksum(sums), 2958663206);
}

#[test]
fn outputs() {
    let mut image = Planes::default();
    let levels = Vec::from_iter((0..3 * 70 * 11).map(|n| (n * 7) as u8));
    image.load_planar(&levels, [70, 11]).unwrap();
    let dtypes = [
        PixelType::Uint8,
        PixelType::Float16,
        PixelType::Bfloat16,
        PixelType::Float32,
    ];
    let layouts =
        |dtype| [Layout::Planar, Layout::Interleaved].map(|layout| written(&image, dtype, layout));
    assert_eq!(
        checksum(dtypes.into_iter().flat_map(layouts).flatten()),
        1055247120
    );
}
