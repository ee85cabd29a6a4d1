"""Layers that resize, sample and rearrange images."""

from collections.abc import Sequence
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, Sizes, apply, apply_all, listed, scalar, simple

_METHODS = {"LINEAR": 1, "BILINEAR": 2, "BICUBIC": 2, "NEAREST": 2, "TRILINEAR": 3}


def image_resize(
    input: Variable,
    out_shape: Sizes | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    resample: str = "BILINEAR",
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    """Images of the size actual_shape, or else out_shape, or else `scale` times as large."""
    rank = _METHODS.get(resample)
    if rank is None or (out_shape is None and scale is None):
        raise InvalidValueError(
            f"image_resize: expected out_shape or scale, and resample among {list(_METHODS)}, but "
            f"got {out_shape}, {scale} and {resample!r}"
        )
    layer = Layer(f"{resample.lower()}_interp", name)
    if out_shape is None:
        inputs, attrs = scalar(scale, "scale", "Scale")
    else:
        inputs, attrs = layer.sizes(out_shape, "sizes", "OutSize", "SizeTensor")
        sizes = listed(attrs.pop("sizes", [-1] * rank))
        if len(sizes) != rank:
            raise InvalidValueError(
                f"image_resize: out_shape must be {rank} sizes, but got {sizes}"
            )
        attrs = dict(zip(("out_d", "out_h", "out_w")[-rank:], sizes))
    attrs.update(interp_method=resample.lower(), align_corners=align_corners, align_mode=align_mode)
    attrs["data_layout"] = "NHWC" if data_format.endswith("C") else "NCHW"
    return layer.call(layer.key, {"X": input, "OutSize": actual_shape, **inputs}, attrs)


interpolate = image_resize


def resize_bilinear(
    input: Variable,
    out_shape: Sizes | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    """image_resize, linear along both axes."""
    return image_resize(
        input,
        out_shape,
        scale,
        name,
        "BILINEAR",
        actual_shape,
        align_corners,
        align_mode,
        data_format,
    )


def resize_trilinear(
    input: Variable,
    out_shape: Sizes | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCDHW",
) -> Variable:
    """image_resize of volumes."""
    return image_resize(
        input,
        out_shape,
        scale,
        name,
        "TRILINEAR",
        actual_shape,
        align_corners,
        align_mode,
        data_format,
    )


def resize_nearest(
    input: Variable,
    out_shape: Sizes | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    """image_resize by repeating or dropping pixels."""
    return image_resize(
        input, out_shape, scale, name, "NEAREST", actual_shape, align_corners, 1, data_format
    )


def image_resize_short(input: Variable, out_short_len: int, resample: str = "BILINEAR") -> Variable:
    """image_resize to that shorter side, keeping the aspect."""
    sizes = [Layer("image_resize_short").size_of(input, axis) for axis in (2, 3)]
    return image_resize(
        input, [int(n * out_short_len / min(sizes) + 0.5) for n in sizes], resample=resample
    )


def affine_grid(
    theta: Variable, out_shape: Sequence[int] | Variable, name: str | None = None
) -> Variable:
    """The coordinates of each pixel of out_shape, transformed by theta."""
    inputs, attrs = scalar(out_shape, "output_shape", "OutputShape")
    return apply("affine_grid", {"Theta": theta, **inputs}, name, **attrs)


def grid_sampler(x: Variable, grid: Variable, name: str | None = None) -> Variable:
    """x interpolated at coordinates from -1 to 1."""
    return apply("grid_sampler", {"X": x, "Grid": grid}, name)


def affine_channel(
    x: Variable,
    scale: Variable | None = None,
    bias: Variable | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
    act: str | None = None,
) -> Variable:
    """x * scale + bias, with one of each for each channel."""
    layer = Layer("affine_channel", name)
    inputs = {"X": x, "Scale": scale, "Bias": bias}
    return layer.activate(layer.call(layer.key, inputs, {"data_layout": data_layout}), act)


def space_to_depth(x: Variable, blocksize: int, name: str | None = None) -> Variable:
    """Darknet's reorg."""
    return simple("space_to_depth", x, name, blocksize=blocksize)


def pixel_shuffle(x: Variable, upscale_factor: int) -> Variable:
    """Trades channels for a larger image."""
    return simple("pixel_shuffle", x, upscale_factor=upscale_factor)


def shuffle_channel(x: Variable, group: int, name: str | None = None) -> Variable:
    """Takes a channel from each group in turn."""
    return simple("shuffle_channel", x, name, group=group)


def temporal_shift(
    x: Variable, seg_num: int, shift_ratio: float = 0.25, name: str | None = None
) -> Variable:
    """Takes some channels from the neighbouring frames of each clip."""
    return simple("temporal_shift", x, name, seg_num=seg_num, shift_ratio=shift_ratio)


def _pooled(
    op_type: str,
    inputs: dict[str, Any],
    size: tuple[int, int],
    scale: float,
    name: str | None,
    **attrs: Any,
) -> Variable:
    if (offsets := inputs.pop("offsets", None)) is not None:
        inputs["RoisNum"] = offsets[1:] - offsets[:-1]
    return apply(
        op_type,
        inputs,
        name,
        pooled_height=size[0],
        pooled_width=size[1],
        spatial_scale=scale,
        **attrs,
    )


def roi_pool(
    input: Variable,
    rois: Variable,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    rois_lod: Variable | None = None,
) -> Variable:
    """The largest pixel in each bin of each box. rois_lod holds offsets, in place of a LoD."""
    inputs = {"X": input, "ROIs": rois, "offsets": rois_lod}
    return _pooled("roi_pool", inputs, (pooled_height, pooled_width), spatial_scale, None)


def roi_align(
    input: Variable,
    rois: Variable,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    name: str | None = None,
    rois_lod: Variable | None = None,
) -> Variable:
    """The mean of interpolated samples in each bin of each box."""
    inputs, size = {"X": input, "ROIs": rois, "offsets": rois_lod}, (pooled_height, pooled_width)
    return _pooled("roi_align", inputs, size, spatial_scale, name, sampling_ratio=sampling_ratio)


def psroi_pool(
    input: Variable,
    rois: Variable,
    output_channels: int,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    name: str | None = None,
) -> Variable:
    """The mean of each bin of each box, over a channel of the bin's own."""
    inputs, size = {"X": input, "ROIs": rois}, (pooled_height, pooled_width)
    return _pooled("psroi_pool", inputs, size, spatial_scale, name, output_channels=output_channels)


def prroi_pool(
    input: Variable,
    rois: Variable,
    spatial_scale: float = 1.0,
    pooled_height: int = 1,
    pooled_width: int = 1,
    batch_roi_nums: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """The exact mean of the interpolated image over each bin of each box."""
    inputs = {"X": input, "ROIs": rois, "BatchRoINums": batch_roi_nums}
    return _pooled("prroi_pool", inputs, (pooled_height, pooled_width), spatial_scale, name)


def deformable_roi_pooling(
    input: Variable,
    rois: Variable,
    trans: Variable,
    no_trans: bool = False,
    spatial_scale: float = 1.0,
    group_size: int | Sequence[int] = (1, 1),
    pooled_height: int = 1,
    pooled_width: int = 1,
    part_size: int | Sequence[int] | None = None,
    sample_per_part: int = 1,
    trans_std: float = 0.1,
    position_sensitive: bool = False,
    name: str | None = None,
) -> Variable:
    """The mean of each bin of each box, after `trans` has moved the bin."""
    (out,) = apply_all(
        "deformable_psroi_pooling",
        {"Input": input, "ROIs": rois, "Trans": trans},
        ["Output"],
        name,
        no_trans=no_trans,
        spatial_scale=spatial_scale,
        output_dim=input.shape[1] // (pooled_height * pooled_width if position_sensitive else 1),
        group_size=listed(group_size, 2),
        pooled_height=pooled_height,
        pooled_width=pooled_width,
        part_size=listed(part_size or (pooled_height, pooled_width), 2),
        sample_per_part=sample_per_part,
        trans_std=trans_std,
    )
    return out


def roi_perspective_transform(
    input: Variable,
    rois: Variable,
    transformed_height: int,
    transformed_width: int,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """Each quadrilateral made upright, the mask of its pixels, and its homography."""
    return apply_all(
        "roi_perspective_transform",
        {"X": input, "ROIs": rois},
        ["Out", "Mask", "TransformMatrix"],
        name,
        transformed_height=transformed_height,
        transformed_width=transformed_width,
        spatial_scale=spatial_scale,
    )
