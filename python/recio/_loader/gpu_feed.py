"""Takes a loader's batches to a GPU: bytes on a side stream, then one kernel on the consumer's."""

import functools
from collections import deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from recio._devices.cuda import Buffer, Gpu, Ring, jax_gpu
from recio._extras import require
from recio._loader.host_feed import Feed, narrow_for_jax
from recio._loader.settings import Output
from recio._types import Array
from recio.transforms._forms import Levels, numpy_dtype

# Not fused, so that it rounds as the CPU does.
_NORMALISE = "out = T(__fadd_rn(__fmul_rn(pixel, scale), bias))"


def gpu_feeds(
    number: int | None,
    framework: str | None,
    output: Output,
    levels: Levels | None,
    batch_size: int,
    filling: int,
) -> Callable[[], Feed]:
    """Makes a feed for each pass, of which at most `filling` batches are lent at a time.

    With `levels`, bytes travel and the GPU normalises them. Otherwise it gets the finished images.
    """
    gpu, outlet = _open(number, framework)
    return functools.partial(_GpuFeed, gpu, outlet, output, levels, batch_size, filling)


def gpu_uploader(number: int | None, framework: str | None) -> Callable[[Array], Any]:
    """Takes one array at a time to the GPU, for images whose sizes differ."""
    gpu, outlet = _open(number, framework)

    def upload(array: Array) -> Any:
        with gpu.current():
            return outlet.labels(array)

    return upload


def _open(number: int | None, framework: str | None) -> tuple[Gpu, "_CupyOutlet"]:
    if framework == "numpy":
        raise ValueError("NumPy has no arrays on a GPU: leave framework out to get CuPy's")
    gpu = Gpu(number)
    return gpu, {None: _CupyOutlet, "torch": _TorchOutlet, "jax": _JaxOutlet}[framework](gpu)


class _CupyOutlet:
    """Makes batches on the consumer's stream, where allocators reuse memory only in order."""

    def __init__(self, gpu: Gpu) -> None:
        self._cupy = gpu.cupy

    def stream(self) -> Any:
        """None is CuPy's current one."""
        return None

    def images(self, shape: tuple[int, ...], dtype: str, fill: Callable[[Any], None]) -> Any:
        """`fill` gets the memory as a CuPy array, in which bfloat16 is int16."""
        images = self._cupy.empty(shape, numpy_dtype(dtype))
        fill(images.view("int16") if dtype == "bfloat16" else images)
        return images

    def labels(self, labels: Array) -> Any:
        return self._cupy.asarray(labels)


class _TorchOutlet(_CupyOutlet):
    """The memory is torch's own, so `record_stream` works on it."""

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self._torch, self._device = gpu.torch(), gpu.name

    def stream(self) -> Any:
        # Only recent torch streams speak this protocol themselves.
        handle = self._torch.cuda.current_stream(self._device).cuda_stream
        stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
        return self._cupy.cuda.Stream.from_external(stream)

    def images(self, shape: tuple[int, ...], dtype: str, fill: Callable[[Any], None]) -> Any:
        images = self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)
        bits = images.view(self._torch.int16) if dtype == "bfloat16" else images
        fill(self._cupy.from_dlpack(bits))
        return images

    def labels(self, labels: Array) -> Any:
        return self._torch.from_numpy(labels).pin_memory().to(self._device, non_blocking=True)


class _JaxOutlet(_CupyOutlet):
    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self._jax = require("jax", "jax", "framework='jax'")
        self._device = jax_gpu(gpu.number)

    def images(self, shape: tuple[int, ...], dtype: str, fill: Callable[[Any], None]) -> Any:
        # JAX may let go of borrowed memory while work on it is only queued, so it gets a copy.
        borrowed = self._jax.dlpack.from_dlpack(super().images(shape, dtype, fill))
        return borrowed.copy().block_until_ready()

    def labels(self, labels: Array) -> Any:
        return self._jax.device_put(narrow_for_jax(self._jax, labels), self._device)


class _GpuFeed(Feed):
    output: Output

    def __init__(
        self,
        gpu: Gpu,
        outlet: _CupyOutlet,
        wanted: Output,
        levels: Levels | None,
        batch_size: int,
        filling: int,
    ) -> None:
        levels = None if wanted.dtype in ("uint8", "bfloat16") else levels
        self.output = wanted._replace(dtype="uint8") if levels else wanted
        self._gpu, self._outlet, self._dtype = gpu, outlet, wanted.dtype
        self._lent: deque[Buffer] = deque()
        cupy, shape = gpu.cupy, self.output.shape(batch_size)
        by_channel = (-1, 1, 1) if wanted.layout == "NCHW" else (-1,)
        with gpu.current() as stream:
            self._side = cupy.cuda.Stream(non_blocking=True)
            # One more, so that lending does not wait for the batch just delivered.
            self._ring = Ring(cupy, filling + 1, self.output.bytes(batch_size))
            self._twins = {
                buffer: cupy.empty(shape, self.output.storage) for buffer in self._ring.buffers
            }
            self._factors = [
                cupy.asarray(factor[: wanted.channels], "float32").reshape(by_channel)
                for factor in levels or ()
            ]
            # Other streams will use this memory, which earlier work on this one may still hold.
            stream.synchronize()

    def lend(self, count: int) -> Array:
        self._lent.append(self._ring.lend())
        memory = self._lent[-1].memory[: self.output.bytes(count)]
        return memory.view(self.output.storage).reshape(self.output.shape(count))

    def deliver(self, lent: Array, carried: list[Any]) -> Any:
        buffer, cupy = self._lent.popleft(), self._gpu.cupy
        twin = self._twins[buffer][: len(lent)]

        def fill(out: Any) -> None:
            if self._factors:
                _kernel(cupy)(twin, *self._factors, out)
            else:
                cupy.copyto(out, twin)
            # After the kernel and not the upload, since the twin is refilled with the buffer.
            buffer.released.record()

        # CuPy ties a borrowed stream to the GPU that is current when it is wrapped.
        with self._gpu.current(), self._gpu.current(self._outlet.stream()) as stream:
            twin.set(lent, self._side)
            stream.wait_event(self._side.record())
            return self._outlet.images(twin.shape, self._dtype, fill)

    def labels(self, labels: Array) -> Any:
        with self._gpu.current():
            return self._outlet.labels(labels)

    def close(self) -> None:
        self._side.synchronize()
        for buffer in self._ring.buffers:
            buffer.released.synchronize()


@functools.cache
def _kernel(cupy: Any) -> Any:
    inputs = "uint8 pixel, float32 scale, float32 bias"
    return cupy.ElementwiseKernel(inputs, "T out", _NORMALISE, "recio_normalise")
