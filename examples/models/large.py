"""Export large pretrained models with TVM: python large.py FOLDER minilm|resnet18|distilgpt2

The weights come from Hugging Face; requirements-models.txt lists the packages. Beside NAME.so go
sample calls, NAME.npz: for call `i`, its arguments `i.in.0`, ... and the results of TVM's own VM,
`i.out.0`, ... Importing this module imports neither TVM nor torch.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np

PROMPT = ["The", " quick", " brown", " fox"]
NEW_TOKENS = 12


def library(name: str) -> Path:
    """The library of "minilm", "resnet18" or "distilgpt2", compiled only if it is not cached."""
    from . import exported

    return exported(Path(__file__), name) / f"{name}.so"


def sample_calls(name: str) -> list[tuple[list[np.ndarray], list[np.ndarray]]]:
    """Pairs of arguments for the model's `main`, and what TVM's VM returned for them."""
    calls = {}
    with np.load(library(name).with_suffix(".npz")) as stored:
        for key, array in stored.items():
            index, side, _ = key.split(".")
            calls.setdefault(index, ([], []))[side == "out"].append(array)
    return list(calls.values())


def download(repository: str, file: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, file)


def from_torch(forward, repository: str, example: tuple, dynamic_shapes=None):
    """Import `forward(weights, *arguments)`, where `weights` maps a checkpoint's names."""
    import torch
    from safetensors.torch import load_file
    from tvm.relax.frontend.torch import from_exported_program

    checkpoint = load_file(download(repository, "model.safetensors"))

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            for name, tensor in checkpoint.items():
                self.register_buffer(name.replace(".", "_"), tensor)

        def forward(self, *arguments):
            return forward(lambda name: getattr(self, name.replace(".", "_")), *arguments)

    shapes = dynamic_shapes and (dynamic_shapes,)
    return from_exported_program(torch.export.export(Model(), example, dynamic_shapes=shapes))


def minilm():
    """all-MiniLM-L6-v2: (token ids, mask, token types), each (batch, length), to embeddings."""
    import onnx
    from tvm.relax.frontend.onnx import from_onnx

    def exercise(call):
        random = np.random.default_rng(0)
        for batch, length in ((1, 16), (3, 7), (1, 1)):
            ids = random.integers(1000, 30000, (batch, length))
            mask = np.arange(length) < length - np.arange(batch)[:, None]
            call(ids, mask.astype(np.int64), np.zeros_like(ids))

    return from_onnx(onnx.load(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))), exercise


def resnet18():
    """ResNet-18: an image (1, 3, 224, 224) to a tuple of its 1,000 logits."""
    import torch
    from torch.nn import functional

    def forward(weights, image):
        def convolve(x, convolution, norm, stride=1):
            kernel = weights(f"{convolution}.weight")
            x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
            parts = ("running_mean", "running_var", "weight", "bias")
            return functional.batch_norm(x, *(weights(f"{norm}.{part}") for part in parts))

        x = functional.max_pool2d(convolve(image, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage in range(1, 5):
            for block in range(2):
                at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
                y = convolve(x, f"{at}.conv1", f"{at}.bn1", stride).relu()
                if stride == 2:
                    x = convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
                x = (x + convolve(y, f"{at}.conv2", f"{at}.bn2")).relu()
        return functional.linear(x.mean((2, 3)), weights("fc.weight"), weights("fc.bias"))

    def exercise(call):
        call(np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32))

    return from_torch(forward, "timm/resnet18.a1_in1k", (torch.zeros(1, 3, 224, 224),)), exercise


def distilgpt2():
    """One step of distilgpt2: (token, position, keys, values) to (logits, keys, values).

    The token and its position are (1,). The caches are (6, 12, past, 64), and grow by one.
    """
    import torch
    from torch.nn import functional

    repository, layers, heads, width = "distilbert/distilgpt2", 6, 12, 64

    def forward(weights, token, position, keys, values):
        def pair(name):
            return weights(f"transformer.{name}.weight"), weights(f"transformer.{name}.bias")

        def normalise(x, name):
            return functional.layer_norm(x, (heads * width,), *pair(name))

        def project(x, name):
            matrix, bias = pair(name)
            return x @ matrix + bias

        words = weights("transformer.wte.weight")
        x = functional.embedding(token, words)
        x = x + functional.embedding(position, weights("transformer.wpe.weight"))
        all_keys, all_values = [], []
        for i in range(layers):
            fresh = project(normalise(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
            query, key, value = fresh.reshape(3, heads, 1, width).unbind()
            all_keys.append(torch.cat([keys[i], key], 1))
            all_values.append(torch.cat([values[i], value], 1))
            attention = (query @ all_keys[i].transpose(1, 2) * width**-0.5).softmax(-1)
            x = x + project((attention @ all_values[i]).reshape(1, -1), f"h.{i}.attn.c_proj")
            hidden = project(normalise(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
            x = x + project(functional.gelu(hidden, approximate="tanh"), f"h.{i}.mlp.c_proj")
        logits = (words @ normalise(x, "ln_f").reshape(-1, 1)).reshape(-1)
        return logits, torch.stack(all_keys), torch.stack(all_values)

    def exercise(call):
        vocabulary = json.loads(Path(download(repository, "vocab.json")).read_text("utf-8"))
        tokens = [vocabulary[word.replace(" ", "\u0120")] for word in PROMPT]
        keys = values = np.zeros((layers, heads, 0, width), np.float32)
        for position in range(len(PROMPT) + NEW_TOKENS):
            step = np.array([tokens[position]]), np.array([position])
            logits, keys, values = call(*step, keys, values)
            if position + 1 == len(tokens):
                tokens.append(logits.argmax())

    past = {2: torch.export.Dim("past", max=1023)}
    example = (
        *(torch.zeros(1, dtype=torch.int64) for _ in range(2)),
        *(torch.zeros(layers, heads, 3, width) for _ in range(2)),
    )
    return from_torch(forward, repository, example, (None, None, past, past)), exercise


def main(folder: Path, name: str) -> None:
    """Export one model into `folder`, and record its sample calls."""
    import tvm

    module, exercise = {"minilm": minilm, "resnet18": resnet18, "distilgpt2": distilgpt2}[name]()
    path = str(folder / f"{name}.so")
    tvm.compile(module, "llvm").export_library(path)
    function = tvm.relax.VirtualMachine(tvm.runtime.load_module(path), tvm.cpu())["main"]
    calls = []

    def call(*arguments):
        result = function(*map(tvm.runtime.tensor, arguments))
        results = [result] if isinstance(result, tvm.runtime.Tensor) else result
        calls.append({"in": arguments, "out": [tensor.numpy() for tensor in results]})
        return calls[-1]["out"]

    exercise(call)
    arrays = {
        f"{i}.{side}.{j}": array
        for i, sides in enumerate(calls)
        for side, group in sides.items()
        for j, array in enumerate(group)
    }
    np.savez(folder / f"{name}.npz", **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
