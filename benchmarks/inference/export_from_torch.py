"""`python -m benchmarks.inference.export_from_torch NAME FILE`, in PyTorch's environment."""

from __future__ import annotations

import sys
from typing import Any

import huggingface_hub
import safetensors.torch
import torch
import torchvision
import transformers

OPSET = 17


class Logits(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        if x.is_floating_point():
            return self.model(x).logits
        return self.model(x, attention_mask=torch.ones_like(x), use_cache=False).logits


def _resnet(name: str) -> Any:
    model = getattr(torchvision.models, name)()
    weights = huggingface_hub.hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(weights))
    return model


def _mobilenet() -> Any:
    """Untrained. Its norms take a batch's statistics, so that signals keep their size."""
    model = torchvision.models.mobilenet_v2()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.normal_(module.bias, std=0.5)
    model(torch.randn(8, 3, 224, 224))
    return model


def build(name: str) -> tuple[Any, Any, dict[int, str]]:
    """The module, an input, and the names of its free axes."""
    torch.manual_seed(0)
    if name == "distilgpt2":
        model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
        tokens = torch.randint(50257, (2, 16))
        return Logits(model).eval(), tokens, {0: "batch", 1: "length"}
    if name == "vit":
        classifier = transformers.ViTForImageClassification
        model = Logits(classifier.from_pretrained("google/vit-base-patch16-224"))
    else:
        model = _mobilenet() if name == "mobilenet" else _resnet(name)
    return model.eval(), torch.randn(2, 3, 224, 224), {0: "batch"}


if __name__ == "__main__":
    module, sample, axes = build(sys.argv[1])
    torch.onnx.export(
        module,
        (sample,),
        sys.argv[2],
        input_names=["x"],
        output_names=["logits"],
        dynamic_axes={"x": axes, "logits": axes},
        opset_version=OPSET,
        dynamo=False,
    )
