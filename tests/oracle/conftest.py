import functools
import shutil
from dataclasses import replace

import pytest

from agreement import TOKENS, ModelFile
from architectures import ARCHITECTURES
from llama_cpp import Oracle
from tiny_models import Type, write_model

MIXES = {"q4_k_m": (Type.Q4_K, Type.Q4_K, Type.Q6_K, Type.Q4_K, Type.Q4_K)}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """For model files, which are too large to keep after a run."""
    path = tmp_path_factory.mktemp("models")
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def oracle(tmp_path_factory):
    return Oracle(tmp_path_factory.mktemp("oracle"))


@pytest.fixture(scope="session")
def write(folder):
    def write_file(model, name):
        path = write_model(model, folder / f"{name}.gguf")
        quantised = not set(model.types) <= {Type.F32, Type.F16, Type.BF16}
        return ModelFile(path, quantised, latent=model.kv_rank > 0, routes=model.chooses)

    return write_file


@pytest.fixture(scope="session")
def tiny(write):
    """tiny("kimi", "q4_k_m") is a file of that architecture, written on first use."""

    @functools.cache
    def tiny_file(name, weights="f32", all_used=False):
        model = replace(ARCHITECTURES[name], types=MIXES.get(weights) or (Type[weights.upper()],))
        return write(model.all_experts_used() if all_used else model, f"{name}-{weights}{'-all' * all_used}")

    return tiny_file


@pytest.fixture(scope="session")
def check(oracle):
    """Runs `moebench logits` with some options and judges every row."""

    def check_file(file, *options, tokens=TOKENS, kv="f16", **settings):
        ours = file.logits(tokens, "--kv", kv, *options, **settings)
        file.judge(ours, oracle.logits(file.path, tokens), kv)

    return check_file
