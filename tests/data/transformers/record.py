"""Saves a tiny random model of `transformers` in this folder, with what it gives on some inputs.

The tests then need no PyTorch. Run it with the benchmarks' environment.
"""

import sys
from pathlib import Path

import numpy as np
import torch

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[2] / "benchmarks"))

import reference  # noqa: E402

detector = {
    "model_type": "superpoint",
    "encoder_hidden_sizes": [8, 8, 12, 8],
    "decoder_hidden_size": 20,
    "descriptor_decoder_dim": 16,
}
model = reference.superglue(
    hidden_size=16,
    keypoint_encoder_sizes=[8, 12],
    gnn_layers_types=["self", "cross"] * 2,
    keypoint_detector_config=detector,
)
model.save_pretrained(HERE)
reference.save_original(model, HERE, legacy=True)

a, b = reference.features(120, 16)
found = reference.match(model, a, b)
image = np.random.default_rng(0).integers(0, 256, (75, 101), np.uint8)
with torch.inference_mode():
    seen = model.keypoint_detector(torch.tensor(image / np.float32(255))[None, None])
np.savez_compressed(
    HERE / "recorded.npz",
    **{name: [getattr(a, name), getattr(b, name)] for name in reference.FIELDS},
    pairs=list(found),
    confidence=list(found.values()),
    image=image,
    image_keypoints=np.rint(seen.keypoints[0].numpy() * image.shape[::-1]),
    image_scores=seen.scores[0].numpy(),
    image_descriptors=seen.descriptors[0].numpy(),
)
