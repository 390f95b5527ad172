"""llama.cpp as the oracle: its logits, its tokenizer and its quantiser.

LLAMA_PREFIX names the folder that build-llama-cpp has filled.
"""

import ctypes
import functools
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import gguf
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("LLAMA_PREFIX", ROOT / "build/oracle"))
SOURCE, BINARIES = PREFIX / "src", PREFIX / "build/bin"


def run(*command: object, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, capture_output=True, text=True, errors="replace", env={**os.environ, **(env or {})}, timeout=600
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(words)[:400]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done


def id_list(tokens: Sequence[int]) -> str:
    return ",".join(map(str, tokens))


def quantise(values: np.ndarray, kind: gguf.GGMLQuantizationType) -> np.ndarray:
    """Rows of f32 to rows of bytes, by ggml's own code."""
    rows, columns = values.shape
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    packed = np.empty((rows, columns // block * block_bytes), np.uint8)
    sizes = map(ctypes.c_int64, (0, rows, columns))
    ggml = ctypes.CDLL(str(BINARIES / "libggml-base.so"))
    importance = np.ones(columns, np.float32).ctypes if ggml.ggml_quantize_requires_imatrix(int(kind)) & 1 else None
    ggml.ggml_quantize_chunk(int(kind), values.ctypes, packed.ctypes, *sizes, importance)
    return packed


class Oracle:
    """Builds llama_driver.c in a folder, and runs it. logits() computes once for each file and list of tokens."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        headers = [f"-I{SOURCE}/include", f"-I{SOURCE}/ggml/include"]
        library = [f"-L{BINARIES}", f"-Wl,-rpath,{BINARIES}", "-lllama"]
        run("cc", "-Wall", Path(__file__).with_name("llama_driver.c"), *headers, *library, "-o", folder / "driver")
        self.logits = functools.cache(self.exact_logits)

    def ask(self, *arguments: object) -> str:
        # Without its Hadamard rotation, llama.cpp's q8_0 cache is plain q8_0. Waiting threads sleep.
        settings = {"LLAMA_ATTN_ROT_DISABLE": "1", "OMP_WAIT_POLICY": "passive"}
        return run(self.folder / "driver", *arguments, env=settings).stdout

    def kernel_logits(self, model: Path, tokens: tuple[int, ...], kv: str = "f32") -> np.ndarray:
        """By llama.cpp's kernels for the file's types, which round the activations as moebench's do."""
        self.ask("logits", model, id_list(tokens), self.folder / "logits.f32", kv)
        return np.fromfile(self.folder / "logits.f32", np.float32).reshape(len(tokens), -1)

    def exact_logits(self, model: Path, tokens: tuple[int, ...]) -> np.ndarray:
        """llama.cpp first expands the weights to f32, so these have no rounding of their own on any CPU."""
        expanded = self.folder / "expanded.gguf"
        self.ask("quantise", model, expanded, int(gguf.LlamaFileType.ALL_F32))
        try:
            return self.kernel_logits(expanded, tokens)
        finally:
            expanded.unlink()

    def quantise_file(self, model: Path, out: Path, quant: str) -> Path:
        self.ask("quantise", model, out, int(gguf.LlamaFileType[f"MOSTLY_{quant.upper()}"]))
        return out

    def tokens(self, model: Path, text: Path, parse_special: bool = True) -> list[int]:
        return [int(word) for word in self.ask("tokenize", model, text, "yes" if parse_special else "no").split()]
