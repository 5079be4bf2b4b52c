"""What each weight type loses on real models, by the method of benchmarks/accuracy.py."""

import functools

import pytest
from accuracy import ORKC_ROWS, Bench, llama_programs

# The most KL divergence. These are not goals: each lies a little above what is measured.
LIMITS = {
    "smollm2": {"i8": 0.0027, "bits5": 0.12, "f16": 0.000003, "i4": 0.42, "i4g128": 0.2},
    "gpt2": {"i8": 0.0025, "bits5": 0.045, "f16": 0.00003, "i4": 0.08, "i4g128": 0.065},
}
# The types that have a goal are scored on the whole text, and the others on its start.
FEW_WINDOWS = 1
# About 4,000 tokens. The benchmark calibrates on more, which takes minutes and loses less.
CALIBRATION_CHARACTERS = 20000


@pytest.fixture(scope="module")
def bench(decoder_folder, build, tmp_path_factory):
    bench = Bench(decoder_folder, build)
    shortened = tmp_path_factory.mktemp("texts") / "calibration.txt"
    shortened.write_bytes(bench.calibration.read_text(encoding="utf-8")[:CALIBRATION_CHARACTERS].encode())
    bench.calibration = shortened
    return bench


@pytest.fixture(scope="module")
def score(bench):
    return functools.cache(lambda row: bench.measure(ORKC_ROWS[row]).accuracy)


@pytest.fixture(scope="module")
def llama_cpp(request, bench):
    programs = llama_programs(request.config.getoption("--llama-cpp"))
    if not programs:
        pytest.skip("llama-perplexity is not on PATH, and --llama-cpp=FOLDER is not given")
    return bench.llama_cpp(programs)


@pytest.mark.parametrize("row", ["i8", "bits5"])
def test_the_whole_text(decoder, score, figure, row):
    figure(f"{ORKC_ROWS[row]}: {score(row)}")
    assert score(row).divergence < LIMITS[decoder][row]


@pytest.mark.parametrize("kind", ["f16", "i4", "i4g128"])
def test_the_start_of_the_text(decoder, decoder_folder, build, figure, kind):
    found = Bench(decoder_folder, build, FEW_WINDOWS).measure(f"-DW={kind}").accuracy
    figure(f"-DW={kind}, on the text's start: {found}")
    assert found.divergence < LIMITS[decoder][kind]


def test_llama_cpp_scores_the_same_model_on_the_same_tokens(bench, llama_cpp, figure):
    found = llama_cpp.score("F32")
    figure(f"llama.cpp F32: {found}")
    assert found.perplexity == pytest.approx(bench.reference().score_itself().perplexity, rel=0.001)
    assert abs(found.divergence) < 0.00001


@pytest.mark.parametrize("row, kind, factor", [("i8", "Q8_0", 2), ("bits5", "Q4_0", 1)])
def test_beside_llama_cpp(llama_cpp, score, figure, row, kind, factor):
    theirs = llama_cpp.score(kind)
    figure(f"llama.cpp {kind}: {theirs}")
    assert score(row).divergence <= factor * theirs.divergence
