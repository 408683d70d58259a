"""Builds the zoo's networks in PyTorch, and exports them."""

from pathlib import Path

import torch
import torchvision
from model_zoo import DETECTOR, NEW_EXPORTER, SEGMENTER, blank_image, inputs_of
from torch import Tensor, nn


class _OneOutput(nn.Module):
    def __init__(self, network: nn.Module, key: str) -> None:
        super().__init__()
        self.network, self.key = network, key

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.network(x)[self.key]
        return output


def _calibrated(network: nn.Module, x: Tensor) -> nn.Module:
    """Without real statistics in the batch norms, random weights let the input fade away."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        network.train()(torch.cat([x, torch.randn_like(x)])[:, :, :224, :224])
    return network.eval()


def _detector(x: Tensor) -> nn.Module:
    """Faster R-CNN, whose classifier is sure of itself, but blind to the blank image's regions."""
    network = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None
    ).eval()
    images = network.transform([x[0], torch.from_numpy(blank_image())[0]])[0].tensors
    _calibrated(network.backbone, images)
    classifier, features = network.roi_heads.box_predictor.cls_score, []
    with classifier.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0])):
        network(torch.from_numpy(blank_image()))
    basis = torch.linalg.qr(features[0].T).Q
    classifier.weight.copy_(30 * (classifier.weight - classifier.weight @ basis @ basis.T))
    detector: nn.Module = network
    return detector


def _published(name: str) -> nn.Module:
    if name == "resnet50":
        import timm

        network: nn.Module = timm.create_model("resnet50.a1_in1k", pretrained=True)
        return network
    from transformers import ViTForImageClassification, WhisperModel

    if name == "vit":
        vit = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
        return _OneOutput(vit, "logits")
    whisper = WhisperModel.from_pretrained("openai/whisper-tiny")
    return _OneOutput(whisper.encoder, "last_hidden_state")


def _network(name: str, x: Tensor) -> nn.Module:
    if name in ("resnet50", "vit", "whisper"):
        return _published(name)
    if name == DETECTOR:
        return _detector(x)
    if name == SEGMENTER:
        segmenter = torchvision.models.get_model(name, weights_backbone=None)
        return _OneOutput(_calibrated(segmenter, x), "out")
    return _calibrated(torchvision.models.get_model(name), x)


@torch.no_grad()
def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    x = torch.from_numpy(inputs_of(name)["input"])
    network = _network(name.removesuffix(NEW_EXPORTER), x).eval()
    is_new = name.endswith(NEW_EXPORTER)
    torch.onnx.export(
        network,
        (x,),
        str(path),
        input_names=["input"],
        output_names=["boxes", "labels", "scores"] if name == DETECTOR else ["output"],
        dynamo=is_new,
        opset_version=None if is_new else 17,
        verbose=False,
    )
