"""cublas-function and cudnn-function: the time of one call for each shape, through torch."""

import math
from functools import partial
from statistics import fmean

import torch

from seatrial.core.benchmark import Job
from seatrial.core.result import Outcome
from seatrial.core.system.devices import Device
from seatrial.suites.node.clock import Work, time_short_calls
from seatrial.suites.node.compute.shapes import BLAS, CONVOLUTIONS, Blas, Convolution
from seatrial.suites.node.per_device import each_device
from seatrial.suites.node.precisions import PRECISIONS, exact, product_error, random
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.work import OPERATOR_SECONDS

_SLACK = 10  # for a convolution's error: Winograd and FFT algorithms round more than a plain sum.


def measure(job: Job) -> Outcome:
    shapes = BLAS if job.spec.benchmark == "cublas-function" else CONVOLUTIONS
    torch.backends.cudnn.benchmark = True

    def work(device: Device, recorder: Recorder) -> None:
        def timed(call: Work, metric: str, label: str) -> None:
            times_s = time_short_calls(device, call, OPERATOR_SECONDS[job.spec.scale or "full"])
            times_us = [time_s * 1e6 for time_s in times_s]
            recorder.add(metric, fmean(times_us), "us", "lower", times_us, shape=label)

        for shape in shapes:
            is_half = shape.datatype == "half" if isinstance(shape, Blas) else shape.is_half
            precision = PRECISIONS["fp16" if is_half else "fp32"]
            if not precision.is_on(device):
                recorder.skip("the shapes in half precision", f"{device.model} lacks it.")
                continue
            if is_half and not (device.is_gpu or isinstance(shape, Blas)):
                recorder.skip("the shapes in half precision", "a CPU emulates their gradients.")
                continue
            precision.select()
            half = ", half" if is_half else ""
            if isinstance(shape, Blas):
                a, b, out = _matrices(device, shape, precision.dtype)
                batch = f", {shape.batch} at once" if shape.batch else ""
                label = f"{shape.function} {shape.m}×{shape.n}×{shape.k}{batch}{half}"
                timed(partial(torch.matmul, a, b, out=out), shape.metric, label)
                recorder.require_close(label, product_error(a, b, out), precision.tolerance)
            else:
                shapes_of = (shape.input_shape, shape.filter_shape, shape.output_shape)
                tensors = [random(device, x, precision.dtype, i) for i, x in enumerate(shapes_of)]
                label = f"{shape.direction} {shape.channels_in} to {shape.channels_out} channels"
                label += f", {shape.kernel}×{shape.kernel}{half}"
                timed(partial(_convolve, shape, *tensors), shape.metric, label)
                expected = _convolve(shape, *map(exact, tensors))
                error = (_convolve(shape, *tensors) - expected).abs().max() / expected.std()
                recorder.require_close(label, float(error), _SLACK * precision.tolerance)

    return each_device(job, work)


def _matrices(device: Device, shape: Blas, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    """Torch is row-major, so cuBLAS's column-major AB becomes an (n × k)(k × m) product."""
    dtype = torch.complex64 if shape.function.startswith("Cgemm") else dtype
    batch = (shape.batch,) if shape.batch else ()

    def matrix(rows: int, columns: int, transposed: int, seed: int) -> torch.Tensor:
        if transposed:
            return random(device, (*batch, columns, rows), dtype, seed).mT
        return random(device, (*batch, rows, columns), dtype, seed)

    out = torch.full((*batch, shape.n, shape.m), math.nan, dtype=dtype, device=device.handle)
    return matrix(shape.n, shape.k, shape.transb, 0), matrix(shape.k, shape.m, shape.transa, 1), out


def _convolve(
    shape: Convolution, images: torch.Tensor, filters: torch.Tensor, gradient: torch.Tensor
) -> torch.Tensor:
    padding = [shape.kernel // 2] * 2
    if shape.direction == "Forward":
        return torch.conv2d(images, filters, padding=padding)
    wanted = [shape.direction == "BackwardData", shape.direction == "BackwardFilter", False]
    gradients: list[torch.Tensor] = torch.ops.aten.convolution_backward(
        gradient, images, filters, None, [1, 1], padding, [1, 1], False, [0, 0], 1, wanted
    )
    return gradients[wanted.index(True)]
