"""With fixed parameters, each step gives its library's pixels."""

import os
import subprocess
import sys
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from timm.data import auto_augment, create_transform
from timm.data import transforms as timm
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import recio
from tests.support import ROOT, encoded, picture, shared, upright, write_images
from tests.transforms.support import AS_TENSOR, differences, in_rust, pixels

NEAREST, BILINEAR, BICUBIC = (
    InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic")
)
FILL = (10, 200, 90)
# Earlier releases of Pillow truncate brightness and autocontrast, and so differ by a level.
IS_OLD_PILLOW = (
    Image.blend(Image.new("L", (1, 1)), Image.new("L", (1, 1), 1), 0.9).getbbox() is None
)

EXACT = {
    "flips": lambda T: T.Compose(
        [T.RandomHorizontalFlip(1), T.CenterCrop((61, 80)), T.RandomVerticalFlip(1)]
    ),
    "a crop that pads": lambda T: T.CenterCrop((701, 75)),
    "a border": lambda T: T.Pad((1, 2, 70, 4), FILL),
    "a negative border": lambda T: T.Pad((-3, 2, 5, -4)),
    **{
        mode: lambda T, mode=mode: T.Pad((9, 30), padding_mode=mode)
        for mode in ("edge", "reflect", "symmetric")
    },
    "invert": lambda T: T.RandomInvert(1),
    "posterize": lambda T: T.RandomPosterize(3, 1),
    "solarize": lambda T: T.RandomSolarize(130, 1),
    "two tables": lambda T: T.Compose([T.RandomSolarize(100, 1), T.RandomPosterize(5, 1)]),
    "autocontrast": lambda T: T.Compose([T.CenterCrop(40), T.RandomAutocontrast(1)]),
    "equalize": lambda T: T.RandomEqualize(1),
    "darker": lambda T: T.ColorJitter(brightness=(0.63, 0.63)),
    "brighter": lambda T: T.ColorJitter(brightness=(1.37, 1.37)),
    "nearest": lambda T: T.Compose([T.RandomHorizontalFlip(1), T.Resize((77, 300), NEAREST)]),
}
CLOSE = {
    **{
        f"{mode.value} to {size}": lambda T, mode=mode, size=size: T.Resize(size, mode)
        for mode in (BILINEAR, BICUBIC, InterpolationMode.LANCZOS)
        for size in (224, (140, 333))
    },
    "a longest side": lambda T: T.Resize(200, max_size=230),
    "two resizes": lambda T: T.Compose([T.Resize(170), T.CenterCrop(150), T.Resize(200, BICUBIC)]),
    "contrast": lambda T: T.ColorJitter(contrast=(1.4, 1.4)),
    "saturation": lambda T: T.ColorJitter(saturation=(1.6, 1.6)),
    **{
        f"hue {turn}": lambda T, turn=turn: T.ColorJitter(hue=(turn, turn))
        for turn in (-0.3, 0.001, 0.1)
    },
    "grey": lambda T: T.Grayscale(3),
    "one channel": lambda T: T.Compose(
        [T.Grayscale(), T.ColorJitter(contrast=(0.5, 0.5)), T.Resize(200)]
    ),
    "random grey": lambda T: T.RandomGrayscale(1),
    "blur": lambda T: T.GaussianBlur(9, 1.7),
    "a wide blur": lambda T: T.GaussianBlur((23, 3), 4.0),
    "sharper": lambda T: T.RandomAdjustSharpness(1.9, 1),
    "softer": lambda T: T.RandomAdjustSharpness(0.2, 1),
    **{
        f"{name} {mode.value}": lambda T, make=make, mode=mode: make(T, mode)
        for mode in (NEAREST, BILINEAR)
        for name, make in {
            "rotation": lambda T, mode: T.RandomRotation((33, 33), mode, fill=FILL),
            "rotation off centre": lambda T, mode: T.RandomRotation(
                (-70, -70), mode, center=(30, 50)
            ),
            "affine": lambda T, mode: T.RandomAffine(
                (20, 20), None, (0.8, 0.8), (9, 9, -14, -14), mode, FILL
            ),
            "shear across": lambda T, mode: T.RandomAffine(0, shear=(17, 17), interpolation=mode),
            "shear down": lambda T, mode: T.RandomAffine(
                0, shear=(0, 0, 17, 17), interpolation=mode
            ),
        }.items()
    },
}
ONLY_PILLOW = {
    "box": v2.Resize(100, InterpolationMode.BOX),
    "hamming": v2.Resize(200, InterpolationMode.HAMMING),
    "only a longest side": v2.Resize(None, max_size=300),
    "bicubic rotation": v2.RandomRotation((12, 12), BICUBIC),
    **{f"expand {n}": v1.RandomRotation((n, n), BILINEAR, expand=True) for n in (40, 90, 180)},
    "grey and back": v2.Compose([v2.Grayscale(), v2.RGB()]),
    "kept ratio": timm.ResizeKeepRatio((200, 160), interpolation="bicubic"),
    "jittered ratio": timm.ResizeKeepRatio(
        200, 0.3, "bilinear", 1, (0.7, 0.7), True, 1, (1.3, 1.3)
    ),
    "crop or pad": timm.CenterCropOrPad((600, 64), FILL),
}


@pytest.mark.parametrize("name", [*EXACT, *CLOSE])
@pytest.mark.parametrize("library", ["v1", "v2", "v2 on tensors"])
def test_torchvisions_steps(photos, name, library):
    step = (EXACT | CLOSE)[name](v1 if library == "v1" else v2)
    transform = v2.Compose([AS_TENSOR, step]) if "tensors" in library else step
    for gaps in differences(photos, transform):
        slack = IS_OLD_PILLOW and name in ("autocontrast", "darker", "brighter")
        assert gaps.max() <= slack if name in EXACT else gaps.mean() < 0.6


@pytest.mark.parametrize("name", ONLY_PILLOW)
def test_steps_that_take_only_pil_images(photos, name):
    assert max(gaps.mean() for gaps in differences(photos, ONLY_PILLOW[name])) < 0.6


@pytest.mark.parametrize("name", sorted(set(auto_augment.NAME_TO_OP) - {"GaussianBlurRand"}))
@pytest.mark.parametrize("magnitude", [3, 10])
def test_timms_operations(photos, name, magnitude, monkeypatch):
    options = {
        "translate_const": 33,
        "img_mean": FILL,
        "interpolation": Image.BICUBIC if magnitude == 3 else Image.BILINEAR,
    }
    operation = auto_augment.AugmentOp(name, 1, magnitude, options)
    errors = []
    for sign in (1, -1):
        monkeypatch.setattr(auto_augment, "_randomly_negate", lambda value, sign=sign: sign * value)
        errors.append([gaps.mean() for gaps in differences(photos, operation)])
    is_table = name.startswith(
        ("Auto", "Equalize", "Invert", "Posterize", "Solarize", "Brightness")
    )
    is_table &= not (IS_OLD_PILLOW and name.startswith(("Auto", "Brightness")))
    assert np.min(errors, 0).max() <= (0 if is_table else 0.6)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timms_evaluation(photos, mode):
    transform = create_transform(224, interpolation="bicubic", crop_mode=mode, std=(1, 1, 1))
    assert 255 * max(gaps.mean() for gaps in differences(photos, transform)) < 0.6


def test_the_centre_crop_keyword_is_a_resize_and_a_crop(photos):
    rec, images = photos
    [batch] = recio.ImageLoader(rec, crop="center")
    transform = v1.Compose([v1.Resize(256), v1.CenterCrop(224)])
    for ours, data in zip(batch.images, images, strict=True):
        assert np.abs(ours - np.asarray(transform(upright(data)), int)).mean() < 0.6


def test_pillows_blur(photos):
    rec, images = photos
    expected = pixels(upright(images[0]).filter(ImageFilter.GaussianBlur(1.6)))
    [blurred] = in_rust(recio.Reader(rec)[:1], recio.transforms.PILGaussianBlur(1.6))
    assert np.abs(blurred - expected).mean() < 0.6


@pytest.mark.slow
def test_generated_chains_of_geometry(rec):
    """Any of them may fuse, at sizes around a vector's length."""
    random = Random(0)
    images = [
        encoded(picture(n, random.randint(1, 140), random.randint(1, 140)), "PNG", n % 8 + 1)
        for n in range(150)
    ]
    reader = recio.Reader(write_images(rec, images))

    def size():
        return [
            random.choice([1, 2, 15, 63, 64, 65, 129, random.randint(1, 200)]) for _ in range(2)
        ]

    makers = [
        lambda: v2.Resize(size(), random.choice([NEAREST, BILINEAR])),
        lambda: v2.CenterCrop(size()),
        lambda: v2.RandomHorizontalFlip(1),
        lambda: v2.RandomVerticalFlip(1),
        lambda: v2.Pad(size(), padding_mode=random.choice(["edge", "symmetric"])),
    ]
    for number, data in enumerate(images):
        transform = v2.Compose([random.choice(makers)() for _ in range(random.randint(1, 4))])
        [ours] = in_rust(reader[number : number + 1], transform)
        resizes = sum(isinstance(step, v2.Resize) for step in transform.transforms)
        assert np.abs(ours - pixels(transform(upright(data)))).max() <= resizes, transform


@pytest.mark.parametrize("shape", [(1, 1), (2, 70), (3, 3), (65, 2)])
def test_every_operation_takes_a_tiny_image(rec, shape):
    data = encoded(picture(1, *shape), "PNG")
    photos = write_images(rec, [data]), [data]
    names = [
        "equalize",
        "contrast",
        "hue 0.1",
        "sharper",
        "rotation bilinear",
        "shear down nearest",
        "one channel",
    ]
    for name in names:
        assert max(gaps.mean() for gaps in differences(photos, (EXACT | CLOSE)[name](v2))) < 1, name


@pytest.mark.slow
@pytest.mark.parametrize("vectors", ["avx2", "baseline"])
def test_narrower_vectors_give_the_same(vectors):
    tests = [sys.executable, "-m", "pytest", "-qx", __file__, "-m", "not slow", "-k", "not v1"]
    result = subprocess.run(
        tests, cwd=ROOT, env=os.environ | {"RECIO_VECTORS": vectors}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:]


@pytest.mark.slow
def test_a_pretrained_resnet_predicts_as_through_timm(rec):
    import timm

    images = [path.read_bytes() for path in sorted(shared("photos").iterdir())]
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except Exception as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    transform = create_transform(**timm.data.resolve_model_data_config(model))
    loader = recio.ImageLoader(write_images(rec, images), 50, transform=transform)
    same = 0
    with torch.no_grad():
        for batch in loader:
            theirs = torch.stack([transform(upright(images[n])) for n in batch.indices])
            same += (model(batch.images).argmax(1) == model(theirs).argmax(1)).sum().item()
    print(same, "of", len(images))
    assert (loader.python_steps, same >= 0.99 * len(images)) == ([], True)
