"""The tiny models that llama.cpp writes for its own tests, whose keys and tensors are none of our choosing."""

import re

import gguf
import pytest

from agreement import ModelFile, random_tokens
from llama_cpp import BINARIES, PREFIX, ROOT, run
from tiny_models import finish

ARCHITECTURES = "qwen2 qwen3vl qwen3vlmoe mistral4 qwen3next qwen35 qwen35moe gemma3 gemma4".split()
ARCHITECTURES += "deepseek32 glm-dsa deepseek4 glm5-next kimi-k3 minimax-m3 qwen4exp".split()
# Beside FP8 scales, they have every optional part: heads for reranking, an older layout of the delta net's input, and
# what Gemma 4 E2B adds. Both engines get the file without those.
LEFT_OUT = re.compile(r"scale$|^cls\.|\.ssm_in\.|\d\.(inp_gate|proj|post_norm)\.")
CHANGED_KEYS = {"gemma4.embedding_length_per_layer_input": 0, "attention.shared_kv_layers": 0}
CHANGED_KEYS |= {"attention.indexer.top_k": 12}  # theirs leaves nothing out


def without_optional_parts(source, path):
    reader = gguf.GGUFReader(source)
    arch = reader.fields["general.architecture"].contents()
    out = gguf.GGUFWriter(path, arch)
    changed = CHANGED_KEYS | (
        {"attention.head_count": [1, 1]} if arch == "kimi-k3" else {}
    )  # llama.cpp reads the first
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture" and field.contents() != []:
            value = changed.get(name, changed.get(name.removeprefix(f"{arch}."), field.contents()))
            out.add_key_value(name, value, field.types[0], field.types[-1])
    for tensor in reader.tensors:
        is_idle = arch in ("glm5-next", "kimi-k3") and re.search(r"attn_[qkv]\.bias", tensor.name)  # KDA has none
        is_idle = is_idle or (arch == "gemma4" and tensor.name.startswith("per_layer_"))
        is_idle = is_idle or (arch == "qwen4exp" and re.search(r"attn_[qkv]\.bias", tensor.name))
        if tensor.n_elements and not is_idle and not LEFT_OUT.search(tensor.name):
            out.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    finish(out)
    return path


@pytest.fixture(scope="module")
def writer():
    if not (BINARIES / "test-llama-archs").exists():
        run(ROOT / "tests/oracle/build-llama-cpp", PREFIX, "test-llama-archs")
    return BINARIES / "test-llama-archs"


@pytest.mark.slow
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_own_model(oracle, writer, tmp_path, arch):
    run(writer, "-a", f"^{arch}$", "-s", 1, "-o", tmp_path)
    sources = list(tmp_path.glob("*.gguf"))
    assert sources
    for source in sources:
        path, tokens = without_optional_parts(source, source.with_suffix(".plain")), random_tokens(77, vocabulary=128)
        theirs = oracle.kernel_logits(path, tokens)
        file = ModelFile(path, quantised=False, routes=True, vocabulary=theirs.shape[1])
        # Its Gemma 4 scales the residual by about 0.1 in each of ten layers, which magnifies rounding: llama.cpp's own
        # q8_0 cache moves it by 5e-2. So it is spared the vector kernels, whose attention may round to bf16.
        options = ["--isa", "scalar"] if arch == "gemma4" else []
        for batch in 512, 1:
            file.judge(file.logits(tokens, "-ub", batch, *options), theirs)
