"""A step that Rust does not have runs as it is, on the type that it would have got."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest
import torch
from PIL import ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import recio
from tests.support import encoded, picture, python, write_images

pytestmark = pytest.mark.filterwarnings("ignore:these steps run in Python")
CROP, FLIP = v2.CenterCrop((30, 40)), v2.RandomHorizontalFlip(1)
FLOATS, NORMALIZE = v1.ToTensor(), v2.Normalize([0.1, 0.2, 0.3], [0.5])


@pytest.fixture
def images(rec):
    return write_images(rec, [encoded(picture(n)) for n in range(9)])


class OwnCrop(v2.CenterCrop):
    def forward(self, image):
        return image.crop((0, 0, 20, 20))


def hooked():
    step = v2.RandomInvert(1)
    step.register_forward_hook(lambda _, __, image: ImageOps.flip(image))
    return step


def doubled(tensor):
    return 2 * tensor


def typed(image):
    assert type(image) is tv_tensors.Image and image.dtype == torch.uint8
    return tv_tensors.wrap(image // 2, like=image)


def twice(image):
    return [FLOATS(image), {"mirrored": FLOATS(FLIP(image))}]


def rgba(image):
    return image.convert("RGBA")


CASES = {
    "a subclass": ([FLIP, OwnCrop(9), v2.Pad(2), FLOATS], ["OwnCrop"]),
    "a hook": ([CROP, hooked(), FLOATS], ["RandomInvert"]),
    "an option that we lack": (
        [v2.ToImage(), v2.Resize((9, 9), antialias=False), FLIP],
        ["Resize"],
    ),
    "a function": ([CROP, ImageOps.grayscale, FLIP, FLOATS], ["grayscale"]),
    "floats": ([CROP, FLOATS, doubled, NORMALIZE], ["doubled"]),
    "geometry on floats": (
        [FLOATS, NORMALIZE, v2.CenterCrop(70), FLIP],
        ["CenterCrop"],
    ),
    "flips of floats": (
        [FLOATS, doubled, v2.RandomVerticalFlip(1), doubled, FLIP, v2.RandomVerticalFlip(1)],
        ["doubled"],
    ),
    "a typed image": ([v2.ToImage(), typed, CROP, v2.ToDtype(torch.float32, True)], ["typed"]),
    "an array": ([CROP, np.array, FLOATS], ["array"]),
    "inside a container": ([v2.RandomApply([FLIP, ImageOps.flip, CROP], 1), FLOATS], ["flip"]),
    "a container of two types": (
        [v2.RandomChoice([rgba, CROP], [1, 0]), FLOATS],
        ["RandomChoice", "ToTensor"],
    ),
    "another mode, and back": (
        [rgba, CROP, v1.Lambda(lambda image: image.convert("RGB")), FLOATS],
        ["rgba", "CenterCrop", "Lambda"],
    ),
    "several results": ([CROP, twice], ["twice"]),
    "doubles": ([CROP, FLOATS, v2.ToDtype(torch.float64)], ["ToDtype"]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_batch_is_the_dataloaders(images, name):
    steps, in_python = CASES[name]
    with pytest.warns(UserWarning, match="slower.*own random numbers") as warned:
        loader = recio.ImageLoader(images, 5, transform=v2.Compose(steps), threads=3)
        batches = [list(batch) for batch in loader]
    assert (loader.python_steps, len(warned)) == (in_python, 1)
    dataset = recio.ImageDataset(images, v2.Compose(steps), pil=True)
    torch.testing.assert_close(batches, list(torch.utils.data.DataLoader(dataset, 5)))


@pytest.mark.parametrize("options", [{"dtype": "float16"}, {"layout": "NHWC"}])
def test_several_results_refuse_a_dtype_and_a_layout(images, options):
    with pytest.raises(ValueError, match="cannot apply"):
        recio.ImageLoader(images, transform=twice, **options)


def test_steps_after_a_container_of_two_types_get_either(images):
    steps = [v2.RandomApply([v2.Grayscale()]), v2.RGB(), FLOATS]
    loader = recio.ImageLoader(images, transform=v2.Compose(steps))
    batches = torch.cat([batch.images for _ in range(5) for batch in loader])
    assert 0 < (batches[:, 0] == batches[:, 1]).all((1, 2)).sum() < 45
    assert loader.python_steps == ["RandomApply", "RGB"]


def test_a_preview_undoes_floats_that_python_made(images):
    steps = [CROP, v2.RandomAutocontrast(1)]
    ours = recio.ImageLoader(
        images, transform=v2.Compose([*steps, lambda im: FLOATS(im), NORMALIZE])
    )
    plain = recio.ImageLoader(images, transform=v2.Compose(steps))
    assert np.abs(ours.preview().pixels.astype(int) - plain.preview().pixels).max() <= 1


@pytest.mark.slow
def test_a_step_that_refers_to_its_own_pass_is_collected(images):
    class Trainer:
        def __init__(self):
            self.batches = iter(recio.ImageLoader(images, 1, transform=self.step, threads=1))
            next(self.batches)

        def step(self, image):
            return image

    trainer, deadline = weakref.ref(Trainer()), time.monotonic() + 20
    while trainer() and time.monotonic() < deadline:
        gc.collect()
    assert trainer() is None


def after_the_trials(change):
    """A step that leaves images as they are while the loader is made."""

    def step(image):
        return image if threading.current_thread() is threading.main_thread() else change(image)

    return step


def test_its_error_keeps_its_type_and_names_the_record(images):
    loader = recio.ImageLoader(
        images, transform=after_the_trials(lambda _: 1 / 0), on_error="substitute"
    )
    with pytest.raises(ZeroDivisionError, match=r"a\.rec, key 0"):
        list(loader)


def test_it_must_always_return_one_type(images):
    with pytest.raises(TypeError, match="always return one type"):
        list(recio.ImageLoader(images, transform=after_the_trials(ImageOps.grayscale)))


def test_one_thread_at_a_time_is_in_a_users_step(images):
    class Stateful:
        def __call__(self, image):
            self.image = image
            time.sleep(0.002)
            return self.image

    [(actual, _)] = recio.ImageLoader(images, transform=Stateful(), threads=4)
    assert np.array_equal(actual, next(iter(recio.ImageLoader(images, size=(48, 64)))).images)


def test_a_pass_can_be_collected_on_one_of_its_own_threads(images):
    is_dropped, is_collected = threading.Event(), threading.Event()

    def collect(image):
        if len(seen) == 1 and is_dropped.wait(20):
            gc.collect()
            is_collected.set()
        seen.append(image)
        return image

    seen, cycle = [], []
    gc.disable()
    try:
        cycle += [
            cycle,
            iter(recio.ImageLoader(images, 1, transform=after_the_trials(collect), threads=1)),
        ]
        next(cycle[1])
        del cycle
        is_dropped.set()
        assert is_collected.wait(20)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "taking",
    ["next(batches)", "threading.Thread(target=list, args=[batches], daemon=True).start()"],
)
@pytest.mark.slow
def test_python_exits_during_a_pass(images, taking):
    code = f"""
import sys, threading, time, warnings, recio
warnings.simplefilter("ignore")
batches = iter(recio.ImageLoader([sys.argv[1]] * 99, 2, transform=lambda i: time.sleep(0.01) or i))
{taking}; time.sleep(0.05)
"""
    result = python(code, images)
    assert (result.returncode, result.stderr) == (0, "")
