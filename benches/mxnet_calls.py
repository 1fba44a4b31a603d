"""`recio.mxnet`'s headers and image functions beside MXNet's, on one thread. Arguments: a regex.

MXNet's image functions return before they have run, so both sides end with `asnumpy()`.
"""

import importlib
import os
import re
import statistics
import sys
import time

from harness import isolated, photos, table

ROUNDS = 3


def calls(mx, cv2, np):
    """Yields a name, a function and its inputs."""
    records, header = mx.recordio, mx.recordio.IRHeader(0, 3.0, 7, 0)
    labels = {"1 label": 3.0, "2 labels": [3.0, 1.0], "60 labels": np.arange(60, dtype="float32")}
    for name, label in labels.items():
        for size in (4_000, 110_000) if name == "1 label" else (4_000,):
            parts = header._replace(label=label), bytes(size)
            yield f"pack, {name}, {size:,} B", lambda parts: records.pack(*parts), [parts] * 2000
            yield f"unpack, {name}, {size:,} B", records.unpack, [records.pack(*parts)] * 2000

    paths = [str(path) for path in photos()[:40]]
    pixels = [cv2.imread(path) for path in paths]
    faces = [cv2.resize(image, (112, 112), interpolation=cv2.INTER_AREA) for image in pixels] * 5
    for name, images, kind, quality in [
        ("photos", pixels, ".jpg", 95),
        ("faces", faces, ".jpg", 95),
        ("PNG faces", faces[:40], ".png", 3),
    ]:

        def pack(image, kind=kind, quality=quality):
            return records.pack_img(header, image, quality, kind)

        packed = list(map(pack, images))
        encoded = [records.unpack(record)[1] for record in packed]
        yield f"pack_img, {name}", pack, images
        yield f"unpack_img, {name}", records.unpack_img, packed
        yield f"imdecode, {name}", lambda data: mx.image.imdecode(data).asnumpy(), encoded
    yield "imread", lambda path: mx.image.imread(path).asnumpy(), paths
    images = [mx.image.imread(path) for path in paths]
    for name, change in {
        "imresize": lambda image: mx.image.imresize(image, 224, 224),
        "resize_short": lambda image: mx.image.resize_short(image, 256),
        "fixed_crop": lambda image: mx.image.fixed_crop(image, 8, 8, 64, 64),
        "center_crop": lambda image: mx.image.center_crop(image, (224, 224))[0],
    }.items():
        yield name, lambda image, change=change: change(image).asnumpy(), images
    yield "scale_down", lambda size: mx.image.scale_down((500, 375), size), [(448, 448)] * 2000


def measure(module, pattern):
    """Microseconds a call: the best of five passes."""
    # Before the imports, which size their thread pools by it.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    mx, cv2, np = map(importlib.import_module, [module, "cv2", "numpy"])

    def one_pass(function, inputs):
        start = time.process_time()
        for value in inputs:
            function(value)
        return 1e6 * (time.process_time() - start) / len(inputs)

    return {
        name: min(one_pass(function, inputs) for _ in range(5))
        for name, function, inputs in calls(mx, cv2, np)
        if re.search(pattern, name)
    }


def main():
    pattern = "|".join(sys.argv[1:])
    rounds = [
        [
            isolated(measure, name, pattern, mxnet=name == "mxnet")
            for name in ("recio.mxnet", "mxnet")
        ]
        for _ in range(ROUNDS)
    ]
    rows = []
    for name in rounds[0][0]:
        ours, theirs = (statistics.median(pair[side][name] for pair in rounds) for side in (0, 1))
        rows.append([name, ours, theirs, f"{theirs / ours:.2f}x"])
    table("Microseconds of CPU time a call", ["", "recio.mxnet", "MXNet", "MXNet / ours"], rows)


if __name__ == "__main__":
    main()
