"""Writes models/NAME.bin for each row of tests/oracle/architectures.py. `.ci/run golden` runs it.
Arguments, if any, name the rows.

A file holds a recipe for an F32 GGUF file, and llama.cpp's logits for that model. All numbers are little-endian:

    u32        header_bytes, runs, tokens, vocabulary, and 1 if the model chooses among experts
    u8         the GGUF file up to its tensors' data
    u32 f32 f32  for each run of the data: its count of values, their mean and their half-width
    u8         the token ids
    f16        the logits, [tokens][vocabulary]

The data's value i is its run's mean + half_width * noise(i). test_golden.c has the same noise().
"""

import struct
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np

from architectures import ARCHITECTURES
from llama_cpp import Oracle
from tiny_models import Model, tensors, write_model

VOCABULARY, WIDTH = 51, 96  # few logits to store, and few weights to write
TOKENS = tuple(np.random.default_rng(0).integers(0, VOCABULARY, 39).tolist())  # more than a window or a short context
RUN = np.dtype([("count", "<u4"), ("mean", "<f4"), ("half_width", "<f4")])


def noise(count: int) -> np.ndarray:
    """Uniform in [-1, 1), from MurmurHash3's finaliser on the index."""
    bits = np.arange(count, dtype=np.uint32)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        bits = (bits ^ bits >> shift) * np.uint32(factor)
    return (bits >> 8).astype(np.float32) / np.float32(1 << 23) - np.float32(1)


def runs_of(model: Model, file: gguf.GGUFReader) -> Iterator[tuple[int, float, float]]:
    drawn = {tensor.name: tensor for tensor in tensors(model)}
    for stored in file.tensors:
        if tensor := drawn.get(stored.name):
            yield stored.n_elements, tensor.mean, tensor.deviation * 3**0.5
        else:  # a table, such as RoPE's factors
            yield from ((1, value, 0) for value in stored.data.ravel().view("<f4"))
        if padding := -stored.n_bytes % int(file.alignment):
            yield padding // 4, 0, 0


def golden_file(model: Model, oracle: Oracle, folder: Path) -> bytes:
    template = gguf.GGUFReader(write_model(model, folder / "template.gguf"))
    header, runs = template.data[: template.data_offset].tobytes(), np.array(list(runs_of(model, template)), RUN)
    mean, half_width = (np.repeat(runs[field], runs["count"]) for field in ("mean", "half_width"))
    path = folder / "model.gguf"
    path.write_bytes(header + (mean + half_width * noise(len(mean))).tobytes())
    logits = oracle.kernel_logits(path, TOKENS).astype("<f2")
    counts = struct.pack("<5I", len(header), len(runs), len(TOKENS), VOCABULARY, model.chooses)
    return b"".join((counts, header, runs.tobytes(), bytes(TOKENS), logits.tobytes()))


def main() -> None:
    models = ARCHITECTURES | {"qwen3moe-all-experts": ARCHITECTURES["qwen3moe"].all_experts_used()}
    with tempfile.TemporaryDirectory() as folder:
        oracle = Oracle(Path(folder))
        for name in sys.argv[1:] or models:
            small = replace(models[name], vocabulary=VOCABULARY, width=WIDTH, expert_width=WIDTH)
            if small.indexer:  # so that most of the few tokens must choose
                small = replace(small, indexer=small.indexer._replace(top_k=small.indexer.top_k // 2))
            (Path(__file__).parent / f"models/{name}.bin").write_bytes(golden_file(small, oracle, Path(folder)))


if __name__ == "__main__":
    main()
