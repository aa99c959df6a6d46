"""SuperGlue and SuperPoint of `transformers`, on random weights that are scaled to matter."""

import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import homolog

SIZE = (640, 480)
FIELDS = "keypoints", "descriptors", "scores"


def superglue(**config: Any) -> Any:
    """With sharp attention, uneven batch normalisation, and updates that keep the matches."""
    torch.manual_seed(0)
    settings = transformers.SuperGlueConfig(**{"matching_threshold": 0.2} | config)
    model, width = transformers.SuperGlueForKeypointMatching(settings).eval(), settings.hidden_size
    for name, tensor in model.state_dict().items():
        if name.endswith(("running_var", "batch_norm.weight")):
            tensor.uniform_(0.5, 1.5)
        elif name.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.002)
        elif tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor)
        elif tensor.ndim == 2:
            gains = {"query": 1.5 * width**0.5, "key": 1.5 * width**0.5, "value": 3}
            gains |= {"1": 0.12, "final_proj": 5 * width**0.25}
            gain = 0.4 if "encoder" in name else gains.get(name.split(".")[-2], 1)
            tensor.normal_(0, gain / tensor.shape[1] ** 0.5)
    return model


def features(count: int, width: int = 256) -> tuple[homolog.Features, homolog.Features]:
    """Random keypoints, and a shuffled copy in which the noise ranges from none to overwhelming."""
    rng = np.random.default_rng(count)
    points, descriptors = rng.random((count, 2)) * SIZE, rng.normal(size=(count, width))
    noisy = descriptors + rng.normal(size=(count, width)) * rng.uniform(0, 3, (count, 1))

    def side(rows: Any, order: Any) -> homolog.Features:
        unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return homolog.Features(points[order], unit[order], SIZE, rng.random(count))

    return side(descriptors, np.arange(count)), side(noisy, rng.permutation(count))


def tensors(a: homolog.Features, b: homolog.Features) -> tuple[Any, ...]:
    return tuple(torch.tensor(np.stack([getattr(a, n), getattr(b, n)]))[None] for n in FIELDS)


def partners(model: Any, *inputs: Any) -> tuple[Any, ...]:
    return tuple(model._match_image_pair(*inputs, SIZE[1], SIZE[0])[:2])


def match(model: Any, a: homolog.Features, b: homolog.Features) -> dict[tuple[int, int], float]:
    with torch.inference_mode():
        indices, scores = partners(model, *tensors(a, b))
    found = enumerate(zip(indices[0, 0].tolist(), scores[0, 0].tolist(), strict=True))
    return {(i, j): score for i, (j, score) in found if j >= 0}


def save_original(model: Any, folder: Path, *, legacy: bool = False) -> None:
    """Writes superglue.pth and superpoint.pth with the original names and order of heads."""
    heads, width = model.config.num_attention_heads, model.config.hidden_size
    interleaved = torch.arange(width).view(heads, -1).T.flatten()
    renames = [
        (r"^keypoint_detector\..*blocks\.(\d)\.conv_", lambda m: f"conv{int(m[1]) + 1}"),
        (r"^keypoint_detector\..*conv_score_", "convP"),
        (r"^keypoint_detector\..*conv_descriptor_", "convD"),
        (r"(encoder|mlp)\.(\d)\.", lambda m: f"{m[1]}.{3 * int(m[2])}."),
        (r"(\d+)\.batch_norm", lambda m: str(int(m[1]) + 1)),
        (r"\.linear|final_projection\.", ""),
        ("keypoint_encoder", "kenc"),
        (r"attention\.self\.(.)\w+", lambda m: f"attn.proj.{'qkv'.index(m[1])}"),
        ("attention.output.dense", "attn.merge"),
    ]
    files: dict[str, dict[str, Any]] = {"superglue": {}, "superpoint": {}}
    for name, tensor in model.state_dict().items():
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        if "attn.proj" in name:
            tensor = tensor[interleaved]
        elif "merge.weight" in name:
            tensor = tensor[:, interleaved]
        owner = files["superpoint" if name.startswith("conv") else "superglue"]
        owner[name] = tensor[..., None] if tensor.ndim == 2 else tensor
    for name, weights in files.items():
        torch.save(weights, folder / f"{name}.pth", _use_new_zipfile_serialization=not legacy)


def onnx_runner(model: Any, forward: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    """Runs `forward`, which uses the model, in ONNX Runtime with all its optimisations."""
    import onnxruntime

    wrapper, file = torch.nn.ModuleList([model]).eval(), io.BytesIO()
    wrapper.forward = forward
    names = [f"input{k}" for k in range(len(inputs))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(wrapper, inputs, file, input_names=names, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Otherwise its idle threads would keep a core from whoever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    feed = {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)}
    return lambda: session.run(None, feed)


def superpoint_maps(detector: Any, pixels: Any) -> tuple[Any, Any]:
    """The convolutions alone, without suppression and sampling."""
    scores, cells = detector.keypoint_decoder, detector.descriptor_decoder
    encoded = detector.encoder(pixels)[0]
    return (
        scores.conv_score_b(scores.conv_score_a(encoded).relu()),
        cells.conv_descriptor_b(cells.conv_descriptor_a(encoded).relu()),
    )
