"""The tokenizers against llama.cpp's test vectors, and against its tokenizer on mixed text."""

import json
import os
import random
from pathlib import Path

import gguf
import pytest
import regex

from agreement import moebench
from llama_cpp import ROOT, SOURCE
from tiny_models import finish

FAMILIES = (
    "gpt-2 olmo smollm refact starcoder llama-bpe llama3 llama-v3 glm4 chatglm-bpe dbrx qwen2 deepseek-r1-qwen "
    "gpt-4o minimax-m2 kimi-k2 deepseek-v3 deepseek-llm qwen35 tekken pixtral glm5 joyai-llm"
).split()

PARTS = [
    *"the quick brown don't we'll they've 's 0 7 42 2024 3.14159 1000000 ½ ٣٤".split(),
    *"führer élan нещо български ελληνικά 中文 我想在 工作 ひらがな カタカナ 한국어 ไทย".split(),
    *". , ! ?! ... / // -- _ __ $ + <= ( ) {} \" ' ` ~ … — 。 ， “ 🦙 🚀✅ <|x|> <|x| <user>".split(),
    *[" "] * 30,
    *["  ", "   ", "\n", "\n\n", " \n", "\n ", "\t", "\r\n", "\u00a0", "\u3000"],
]
CASED_PARTS = ["The", "I'm", "camelCase", "HTTPServer", "DON'T", "ÄÖÜ", "Привет", "e\u0301", "हिन्दी"]

# Where llama.cpp only approximates a publisher's pattern. Those parts are checked against the pattern itself.
APPROXIMATED = dict.fromkeys(["gpt-4o", "minimax-m2", "kimi-k2", "tekken", "pixtral"], CASED_PARTS)
APPROXIMATED |= {"deepseek-v3": ["~"], "joyai-llm": ["~"], "deepseek-llm": ["\u3000"]}
APPROXIMATED["qwen35"] = ["</s>"]  # an ordinary token of Qwen's, which llama.cpp makes a control token


def cased_words(restriction, contraction="(?i:'s|'t|'re|'ve|'m|'ll|'d)?"):
    upper, lower = (f"[[{kinds}\\p{{Lm}}\\p{{Lo}}\\p{{M}}]{restriction}]" for kinds in (r"\p{Lu}\p{Lt}", r"\p{Ll}"))
    lead = r"[^\r\n\p{L}\p{N}]?"
    return f"{lead}{upper}*{lower}+{contraction}|{lead}{upper}+{lower}*{contraction}"


SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
PUBLISHED_PATTERNS = {
    "gpt-4o": cased_words("") + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES,
    "tekken": cased_words("", "") + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES,
    "kimi-k2": r"\p{Han}+|" + cased_words(r"--\p{Han}") + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
}


def vocabulary_file(name):
    return SOURCE / f"models/ggml-vocab-{name}.gguf"


def ours(model, *options):
    return json.loads(moebench("tokenize", "-m", model, "--json", *options).stdout)


def assert_same_tokens(oracle, model, text, folder, *options):
    path = folder / "text.txt"
    path.write_bytes(text.encode())
    theirs = oracle.tokens(model, path, parse_special="--no-parse-special" not in options)
    assert ours(model, "-f", path, "--keep-crlf", *options) == theirs


def mixed_text(family=None, more=()):
    parts = [part for part in [*PARTS, *CASED_PARTS, *more] if part not in APPROXIMATED.get(family, [])]
    return "".join(random.Random(1).choices(parts, k=6000))


VECTORS = [
    *map(vocabulary_file, "gpt-2 llama-spm llama-bpe qwen2 qwen35 refact starcoder deepseek-llm gemma-4".split())
]
VECTORS += sorted(Path(os.environ.get("MOEBENCH_SHARED", ROOT.parent / "shared")).glob("vocab/*.gguf"))  # if any


@pytest.mark.parametrize("model", VECTORS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_vectors(model):
    separator = "\n__ggml_vocab_test__\n"
    texts = Path(f"{model}.inp").read_bytes().decode().removesuffix(separator).split(separator)
    expected = Path(f"{model}.out").read_text().splitlines()
    assert len(texts) == len(expected) > 40
    for text, ids in zip(texts, expected, strict=True):
        assert ours(model, "--no-bos", "--no-parse-special", "-p", text) == list(map(int, ids.split())), text


@pytest.mark.parametrize("options", [[], ["--no-parse-special"]])
@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "deepseek-llm", "qwen35", "gemma-4"])
def test_real_vocabularies_on_mixed_text(oracle, name, options, tmp_path):
    specials = ["<s>", "</s>", "<|endoftext|>", "<｜end▁of▁sentence｜>", "▁", "<turn|>", "\n" * 40]
    assert_same_tokens(oracle, vocabulary_file(name), mixed_text(name, specials), tmp_path, *options)


def write_telling_vocabulary(path, family, text):
    """Every two neighbouring bytes of the text merge, so a word that is cut elsewhere gets other tokens."""
    spelling = gguf.vocab.bytes_to_unicode()
    spelled = [spelling[byte] for byte in text.encode()]
    pairs = sorted(set(zip(spelled, spelled[1:], strict=False)))
    random.Random(2).shuffle(pairs)
    # No merge leads to "quick", which only the families that look up whole words reach.
    texts = [*spelling.values(), *(left + right for left, right in pairs), "quick"]
    out = gguf.GGUFWriter(path, "llama")
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre(family)
    out.add_token_list([*texts, "<|x|>", "<user>"])
    out.add_token_types([gguf.TokenType.NORMAL] * len(texts) + [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED])
    out.add_token_merges([" ".join(pair) for pair in pairs])
    out.add_bos_token_id(len(texts))
    out.add_eos_token_id(len(texts))
    finish(out)
    return path


@pytest.mark.parametrize("family", FAMILIES)
def test_pre_tokenizer(oracle, family, tmp_path):
    text = mixed_text(family)
    model = write_telling_vocabulary(tmp_path / "vocabulary.gguf", family, text)
    assert_same_tokens(oracle, model, text, tmp_path)
    assert_same_tokens(oracle, model, text, tmp_path, "--no-parse-special")


@pytest.mark.parametrize("family", PUBLISHED_PATTERNS)
def test_cased_words_follow_the_published_pattern(family, tmp_path):
    text = mixed_text().replace("<user>", "").replace("quick", "quack")
    model = write_telling_vocabulary(tmp_path / "vocabulary.gguf", family, text)
    fields, spelling = gguf.GGUFReader(model).fields, gguf.vocab.bytes_to_unicode()
    ids = {token: index for index, token in enumerate(fields["tokenizer.ggml.tokens"].contents())}

    def merged(word):
        """The pairs are listed in the order of their ranks, and no pair merges further."""
        if len(word) < 2:
            return [ids[character] for character in word]
        at = min(range(len(word) - 1), key=lambda at: ids[word[at : at + 2]])
        return [*merged(word[:at]), ids[word[at : at + 2]], *merged(word[at + 2 :])]

    words = regex.findall(PUBLISHED_PATTERNS[family], text, regex.V1)
    expected = [token for word in words for token in merged("".join(spelling[byte] for byte in word.encode()))]
    assert ours(model, "--no-bos", "--no-parse-special", "-p", text) == expected
