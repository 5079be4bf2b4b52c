"""Attention over packed caches, against NumPy."""

import re

import numpy as np
import pytest
from compiled import attention, normal, report, slow_host, with_weights
from random_llama import write_llama
from vnpu import DRIVERS, vnpu_env

# Each run takes the next T rows of a text, so that --repeat goes through it in chunks.
CHUNKS = """const HEAD = 32
const HEADS = 6
const KEY_HEADS = 3
const CAP = 0
const ROWS = 600
dim T <= 40
input zeros : f32[T, 1]
weight text : f32[ROWS, (HEADS + 2 * KEY_HEADS) * HEAD] = "rows"
state count : i32[1]
state keys : f16[ROWS, KEY_HEADS * HEAD]
state values : f16[ROWS, KEY_HEADS * HEAD]
state log : f32[ROWS, HEADS * HEAD]
at = cast(cast(count, f32), i32)
q, k, v = split(embed(text, arange(T, start = at)) + zeros, 1, [HEADS * HEAD, KEY_HEADS * HEAD, KEY_HEADS * HEAD])
ROUND
y = attention(q, store(keys, k, at), store(values, v, at), head = HEAD, causal = at, softcap = CAP)
store(log, y, at)
store(count, cast(cast(slice(arange(T, start = at), 0, start = -1), f32) + 1, i32), 0)
output log
"""
# Queries that come from an integer product get their scores in f16. This one changes no whole number up to 127.
ROUND = 'weight same : i8[HEADS * HEAD, HEADS * HEAD] = "same"\nq = linear(q, same)'


def text_of(head=32, heads=6, key_heads=3, rows=600):
    """Queries, keys and values. int8 holds each query exactly."""
    q = np.clip(np.rint(normal(1, rows, heads * head, dtype=np.float32) * 32), -127, 127)
    q[:, 0] = 127
    return q / 32, *(normal(seed, rows, key_heads * head).astype(np.float32) for seed in (2, 3))


def compile_chunks(tools, q, k, v, *flags, narrow=False, **constants):
    source = with_weights(tools, CHUNKS.replace("ROUND", ROUND * narrow), rows=np.hstack([q, k, v]),
                          same=np.eye(q.shape[1], dtype=np.float32))
    defines = [f"-D{name}={value}" for name, value in constants.items()]
    facts = report(tools, source, "--no-precondition", *defines, *flags)
    return facts, tools.run("orkc", "model.bin", "--dump").stdout


def run_chunks(tools, chunk, rows=600, **options):
    log, = tools.infer("model.bin", {"zeros": np.zeros((chunk, 1))}, ["log"],
                       flags=[f"--repeat={rows // chunk}", *options.pop("flags", [])], **options)
    return log[:rows]


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("head, heads, key_heads, cap, flags", [
    (32, 6, 3, 0, []), (64, 2, 2, 2, ["--forms=recorded", "--cores=2"]), (96, 5, 1, 0, ["--pipeline=on"])])
def test_chunks_go_through_the_blocks(tools, narrow, head, heads, key_heads, cap, flags):
    q, k, v = text_of(head, heads, key_heads)
    _, listing = compile_chunks(tools, q, k, v, *slow_host(tools, 5000), *flags, narrow=narrow,
                                HEAD=head, HEADS=heads, KEY_HEADS=key_heads, CAP=cap)
    assert "kernel pack" not in listing and "kernel attention" not in listing
    assert set(re.findall(r"kernel shares\n +v0 reads +(\w+)", listing)) == {"f16" if narrow else "f32"}
    wanted = attention(q, k, v, head, 0, softcap=cap)
    for chunk in (40, 25, 3):
        assert np.abs(run_chunks(tools, chunk) - wanted).max() < 0.004, chunk


@pytest.mark.parametrize("flags", [[], ["--cores=2", "--pipeline=on"]], ids=" ".join)
def test_the_rk3576_attends_over_blocks_in_f32(tools, flags):
    tools.chip = "rk3576"
    q, k, v = text_of(64, 6, 2)
    _, listing = compile_chunks(tools, q, k, v, *slow_host(tools, 5000), *flags, narrow=True,
                                HEAD=64, HEADS=6, KEY_HEADS=2)
    assert set(re.findall(r"kernel shares\n +v0 reads +(\w+)", listing)) == {"f32"}
    wanted = attention(q, k, v, 64, 0)
    for chunk in (40, 3):
        assert np.abs(run_chunks(tools, chunk) - wanted).max() < 0.004, chunk


def test_the_host_takes_the_first_positions_of_few_rows(tools):
    q, k, v = text_of(64, 16, 2, 1024)
    _, listing = compile_chunks(tools, q, k, v, HEAD=64, HEADS=16, KEY_HEADS=2, ROWS=1024)
    assert "kernel attention" in listing and "kernel shares" in listing
    wanted = attention(q, k, v, 64, 0)
    for chunk, rows in [(1, 300), (4, 1024), (32, 1024)]:
        assert np.abs(run_chunks(tools, chunk, rows) - wanted[:rows]).max() < 0.004, chunk


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_drivers_run_what_the_simulator_does(tools, driver):
    compile_chunks(tools, *text_of(), *slow_host(tools, 5000), "--pipeline=on", narrow=True)
    wanted = run_chunks(tools, 40)
    for flags in ([], ["--step"]):
        assert (run_chunks(tools, 40, device=driver, env=vnpu_env(tools, driver), flags=flags) == wanted).all()


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_npu_sees_whatever_changes_a_cache(tools, driver):
    """The calls for states, clones, stores in runs that the host attends to, and runs that fail."""
    blob = tools.compile(write_llama(tools.folder / "llama", 1), "-DW=i8", "-DCHUNK=32", "-DCONTEXT=600",
                         "--pipeline=on", "--driver", driver, *slow_host(tools, 1))
    listing = tools.run("orkc", blob, "--dump").stdout
    assert "kernel attention" in listing and "kernel shares" in listing
    env = vnpu_env(tools, driver, ORK_VNPU_FAULT="timeout=4")
    assert tools.run("../tests/state_client", blob, "1", env=env).stdout == "ran again\n"


@pytest.mark.parametrize("narrow", [False, True])
def test_a_later_row_of_the_same_run_reaches_no_earlier_one(tools, narrow):
    q, k, v = text_of()
    wanted = attention(q, k, v, 32, 0)
    k[290], v[291] = 1e9, -1e9
    compile_chunks(tools, q, k, v, *slow_host(tools, 5000), narrow=narrow)
    log = run_chunks(tools, 40)
    assert np.abs(log[:290] - wanted[:290]).max() < 0.004 and not np.isfinite(log[291:]).any()


@pytest.mark.parametrize("narrow, query_scale", [(True, 2**6), (False, 2**16), (True, 2**16)])
def test_scores_and_queries_past_f16(tools, narrow, query_scale):
    q, k, v = text_of()
    q, k = q * query_scale, k * 2**8
    compile_chunks(tools, q, k, v, *slow_host(tools, 5000), narrow=narrow)
    assert np.abs(run_chunks(tools, 40, 320) - attention(q, k, v, 32, 0)[:320]).max() < 0.004


@pytest.mark.parametrize("offset", [-3, 3])
def test_scores_of_one_sign_and_sums_past_f16(tools, offset):
    q, k, v = text_of()
    q, k, v = np.abs(q), k / 16 + offset, v + 2**13
    k, v = k.astype(np.float16), v.astype(np.float16)
    compile_chunks(tools, q, k, v, *slow_host(tools, 5000), narrow=True)
    assert np.abs(run_chunks(tools, 40, 320) / attention(q, k, v, 32, 0)[:320] - 1).max() < 0.002


def small_target(tools, memory):
    _, path = slow_host(tools, 5000)
    return ["--target", tools.write(path.read_text() + f"memory: {{{memory}}}\n", "small.yaml")]


def test_heads_go_in_groups_where_their_scores_are_large(tools):
    q, k, v = text_of()
    _, listing = compile_chunks(tools, q, k, v, *small_target(tools, "max_arena_bytes: 3200000"), "--pipeline=off")
    assert listing.split("schedule ")[-1].count("kernel merge") == 2
    assert np.abs(run_chunks(tools, 40) - attention(q, k, v, 32, 0)).max() < 0.004


LAYERS = """const LAYERS = 4
const SPARE = 64
dim T <= 16
input x : f16[T, 64]
input pos : i32[1]
for i in 0..LAYERS {
  weight w : f16[192, 64] = random(i + 1)
  state keys : f16[8192, 64]
  state values : f16[8192, 64]
  q, k, v = split(linear(x, w), 1, [64, 64, 64])
  x = attention(q, store(keys, k, pos), store(values, v, pos), head = 64, causal = pos)
  weight spare : f16[SPARE, 64] = random(i + 20)
  x = x + slice(linear(x, spare), 1, 0, 64) / 8
}
output x
"""


@pytest.mark.parametrize("layers, spare, window, domains", [
    (4, 64, 64 << 20, 1), (4, 64, 7 << 20, 0), (4, 15000, 7 << 20, 4), (17, 2000, 4 << 20, 0)])
def test_caches_count_toward_their_domains_or_stay_dense(tools, layers, spare, window, domains):
    """They stay dense if that keeps the model in one domain, or if all the domains cannot hold them."""
    target = small_target(tools, f"address_space_bytes: {window}, max_arena_bytes: 3000000")
    facts = report(tools, tools.write(LAYERS), f"-DLAYERS={layers}", f"-DSPARE={spare}", *target,
                   *["--verify"] * bool(domains))
    assert (facts["memory"]["domains"] == 1) == (spare == 64)
    caches = [arena for arena in facts["memory"]["arenas"] if arena["name"].startswith("cache")]
    assert len(caches) == (8 if domains else 0) and len({arena["domain"] for arena in caches}) == domains


def test_a_blob_for_rocket_gives_up_nothing_to_stay_in_one_domain(tools):
    target = small_target(tools, f"address_space_bytes: {7 << 20}, max_arena_bytes: 3000000")
    flags = [tools.write(LAYERS), "-DLAYERS=4", "-DSPARE=64", *target]
    assert report(tools, *flags)["memory"]["domains"] == 1
    assert report(tools, *flags, "--driver=rocket")["memory"]["domains"] > 1
