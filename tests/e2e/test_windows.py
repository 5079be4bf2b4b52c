"""Sliding windows, rings and soft caps, on the host and on the NPU, against NumPy."""

import numpy as np
import pytest
from compiled import attention, normal, relative_error, report, slow_host, with_weights


def on_npu(facts):
    return any(layer["place"] == "npu" for layer in facts["schedules"][-1]["layers"])


@pytest.mark.parametrize("npu", [False, True])
@pytest.mark.parametrize("window, softcap", [(1, 0), (150, 2), (600, 0.5)])
def test_a_window_slides_over_given_keys(tools, npu, window, softcap):
    source = tools.write("dim T <= 40\ninput q : f16[T, 64]\ninput k : f16[600, 32]\ninput v : f16[600, 32]\n"
                         "input pos : i32[1]\n"
                         f"output y = attention(q, k, v, 32, causal = pos, window = {window}, softcap = {softcap})\n")
    flags = slow_host(tools, 5000) if npu else ["-O0"]
    assert on_npu(report(tools, source, *flags)) == npu
    for rows, position in [(40, 0), (40, 88), (40, 89), (33, 149), (33, 150), (1, 333), (40, 560), (40, 590), (2, -1)]:
        q, k, v = normal(1, rows, 64), normal(2, 600, 32), normal(3, 600, 32)
        wanted = attention(q, k, v, 32, position, window=window, softcap=softcap)
        # What no query sees must not reach the result.
        for unseen in (slice(max(0, position - window + 1)), slice(position + rows, None)):
            k[unseen], v[unseen] = np.nan, np.inf
        y, = tools.infer("model.bin", {"q": q, "k": k, "v": v, "pos": np.array([position])}, ["y"])
        assert relative_error(y, wanted) < 0.002, (rows, position)


@pytest.mark.parametrize("npu", [False, True])
@pytest.mark.parametrize("causal", [None, 0])
def test_a_window_with_batches_and_a_padding_mask(tools, npu, causal):
    source = tools.write("dim T <= 90\ninput q : f16[2, T, 32]\ninput k : f16[2, T, 16]\ninput v : f16[2, T, 16]\n"
                         "input keep : i32[2, 1, 1, T]\nmask = (cast(keep, f32) - 1) * 1e30\n"
                         "output y = attention(q, k, v, head = 8, mask = mask, window = 37, softcap = 3"
                         + (")" if causal is None else ", causal = 0)"))
    assert on_npu(report(tools, source, *(slow_host(tools, 5000) if npu else ["-O0"]))) == npu
    for rows in (90, 41):
        q, k, v = (normal(seed, 2, rows, width) for seed, width in enumerate((32, 16, 16)))
        keep = np.ones((2, 1, 1, rows), np.int32)
        keep[1, ..., -9:] = 0
        y, = tools.infer("model.bin", {"q": q, "k": k, "v": v, "keep": keep}, ["y"])
        assert relative_error(y, attention(q, k, v, 8, causal, (keep - 1) * 1e30, window=37, softcap=3)) < 0.002


# Each run takes the next T rows of a text, so that --repeat goes through it in chunks.
CHUNKS = """const WINDOW = 45
const ROWS = WINDOW + 20 - 1
dim T <= 20
input zeros : f16[T, 1]
weight text : f16[400, 128] = "rows"
state count : i32[1]
state keys : f16[280, 32] = ring(ROWS)
state values : f16[280, 32] = ring(ROWS)
state log : f16[400, 64]
pos = cast(cast(count, f32), i32)
q, k, v = split(embed(text, arange(T, start = pos)) + zeros, 1, [64, 32, 32])
y = attention(q, store(keys, k, pos), store(values, v, pos), head = 32, causal = pos, window = WINDOW)
store(log, y, pos)
store(count, slice(arange(T, start = pos), 0, start = -1), 0)
store(count, cast(cast(count, f32) + 1, i32), 0)
output log
"""


@pytest.mark.parametrize("npu", [False, True])
@pytest.mark.parametrize("window, rows", [(45, 64), (45, 77), (3, 22), (150, 169), (280, 299)])
def test_a_ring_wraps_across_chunks_and_ends_with_its_positions(tools, npu, window, rows):
    text = normal(1, 400, 128)
    flags = ["-D", f"WINDOW={window}", "-D", f"ROWS={rows}", *(slow_host(tools, 5000) if npu else [])]
    assert on_npu(report(tools, with_weights(tools, CHUNKS, rows=text), "--verify", *flags)) == npu
    wanted = attention(*np.split(text[:280], [64, 96], 1), 32, 0, window=window)
    for chunk in (20, 7) if npu else (20, 7, 1):
        log, = tools.infer("model.bin", {"zeros": np.zeros((chunk, 1))}, ["log"], flags=[f"--repeat={280 // chunk}"])
        assert np.abs(log[:280] - wanted).max() < 0.005, chunk
    failed = tools.run("ork-run", "model.bin", "--device=sim", "--repeat=15", status=1)
    assert "position 280, with 20 rows from there, is outside a state of 280 rows" in failed.stderr


LAYER = """const WINDOW = 0
const ROWS = 8192
dim T <= 128
input q : f16[T, 1024]
input k : f16[T, 256]
input pos : i32[1]
state keys : f16[8192, 256] = ring(ROWS)
state values : f16[8192, 256] = ring(ROWS)
output y = attention(q, store(keys, k, pos), store(values, k, pos), head = 128, causal = pos, window = WINDOW)
"""


def test_a_window_saves_time_and_memory_and_a_whole_one_costs_nothing(tools):
    def costs(window, rows, position):
        facts = report(tools, tools.write(LAYER), f"-DWINDOW={window}", f"-DROWS={rows}", f"--position={position}")
        state = sum(arena["bytes"] for arena in facts["memory"]["arenas"]
                    if arena["name"].startswith(("state", "cache")))
        return [facts["schedules"][i]["totals"]["modelled_us"] for i in (0, -1)] + [state]
    whole, windowed = costs(0, 8192, 8000), costs(512, 639, 8000)
    assert costs(8192, 8319, 8000) == whole
    assert all(8 * small < large for small, large in zip(windowed, costs(8000, 8127, 8000)))
    assert all(2 * small < large for small, large in zip(windowed, whole))
    assert windowed == costs(512, 639, 1000) and windowed[2] < 2 * 650 * 256 * 2
    listing = tools.run("orkc", "model.bin", "--dump").stdout
    assert "ork.rewind" in listing and "128" in listing.split("ork.rewind")[1].splitlines()[0]


def test_verify_reaches_every_version_of_an_attention_over_a_ring(tools):
    source = tools.write(LAYER.replace("128\n", "20\n").replace("1024", "256"))
    np.save(tools.folder / "pos.npy", np.int32([7000]))
    facts = report(tools, source, "-DWINDOW=600", "-DROWS=619", "--verify", "--input=pos=pos.npy",
                   *slow_host(tools, 5000))
    positions = [run["position"] for run in facts["verify"]["runs"]]
    assert positions[0] == 7000 and {0, 109, 237} <= set(positions)
