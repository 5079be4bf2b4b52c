"""`embed` takes its rows from packed weights, where a product has the same matrix or the matrix is quantised."""

import numpy as np
import pytest
from compiled import normal, relative_error, report, with_weights
from test_quantised import quantised_weights
from vnpu import DRIVERS, vnpu_env, vnpu_stats

BITS = {"f16": 16, "bf16": 16, "i8": 8, "i4": 4, "i8g64": 8, "i4g32": 4}


def stored(table, kind):
    """The floats that a table stands for once it has that type."""
    if kind == "f16":
        return table.astype(np.float16).astype(np.float32)
    if kind == "bf16":
        bits = table.view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    return quantised_weights(table, kind).astype(np.float32)


def program(tools, table, kind, tied=True):
    rows, columns = table.shape
    return with_weights(tools, f'dim T <= 40\ninput ids : i32[T]\nweight table : {kind}[{rows}, {columns}] = "table"\n'
                        "output rows = embed(table, ids)\n" + tied * "output logits = linear(rows, table)\n",
                        table=table)


def some_ids(rows, count=40):
    return np.concatenate([[rows - 1, 0], np.random.default_rng(0).integers(0, rows, count)])[:count].astype(np.int32)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("kind", BITS)
def test_rows_are_the_stored_values_and_are_stored_once(tools, kind, tied):
    table = normal(1, 1001, 200, dtype=np.float32)
    source = program(tools, table, kind, tied)
    arenas = report(tools, source, "--verify", "--no-precondition")["memory"]["arenas"]
    constant = sum(arena["bytes"] for arena in arenas if arena["name"].startswith(("weights", "constants")))
    scales = 1001 * 8 * -(-200 // int(kind[3:])) if "g" in kind else 1001 * 8
    assert constant <= 1024 * 224 * BITS[kind] // 8 + scales + 256
    assert tied or not any(arena["name"].startswith("weights") for arena in arenas)
    for count in (1, 40):
        ids = some_ids(1001, count)
        rows, = tools.infer("model.bin", {"ids": ids}, ["rows"])
        assert rows.dtype == (np.float16 if kind == "f16" else np.float32)
        np.testing.assert_array_equal(rows, stored(table, kind)[ids])


@pytest.mark.parametrize("kind", ["f16", "i8", "i4"])
def test_rows_come_from_every_part_and_slice_through_both_drivers(tools, kind):
    table = normal(2, 300, 9000, scale=0.05, dtype=np.float32)
    target = tools.write("format: 1\nmemory: {weight_arena_bytes: 600000}\n", "small.yaml")
    done = tools.run("orkc", program(tools, table, kind), "-o", "model.bin", "--target", target,
                     "--no-precondition", "--dump-after=lower")
    assert done.stdout.count("unpack") + done.stderr.count("unpack") >= 3
    ids = some_ids(300, 12)
    wanted = stored(table, kind)
    rows, logits = tools.infer("model.bin", {"ids": ids}, ["rows", "logits"])
    np.testing.assert_array_equal(rows, wanted[ids])
    assert relative_error(logits, wanted[ids] @ wanted.T) < 0.02
    for driver in DRIVERS:
        env = vnpu_env(tools, driver, ORK_VNPU_STATS=1)
        done = tools.run("ork-run", "model.bin", "--device", driver, "--input", "ids=in.ids.npy",
                         "--output", "rows=rows.npy", "--output", "logits=logits.npy", env=env)
        assert vnpu_stats(done.stderr)["warnings"] == 0
        np.testing.assert_array_equal(np.load(tools.folder / "rows.npy"), rows)
        np.testing.assert_array_equal(np.load(tools.folder / "logits.npy"), logits)


@pytest.mark.parametrize("bad", [-1, 50, 63])
def test_an_id_in_the_padding_fails_the_run(tools, bad):
    blob = tools.compile(program(tools, normal(3, 50, 32, dtype=np.float32), "i8"))
    tools.run("ork-run", blob, "--device", "sim")
    np.save(tools.folder / "ids.npy", np.array([1, bad], np.int32))
    done = tools.run("ork-run", blob, "--device", "sim", "--input", "ids=ids.npy", status=1)
    assert f"id {bad} is outside a table of 50 rows" in done.stderr


def test_a_computed_table_and_a_transposed_product_verify(tools):
    source = tools.write("input ids : i32[2, 3]\nweight w : i8[96, 64] = random(1)\ntable = w * 2\n"
                         "rows = embed(table, ids)\noutput y = (rows @ transpose(table)) @ table\n")
    tools.compile(source, "--verify")
    tools.compile(source, "--verify", "-O0")


@pytest.mark.parametrize("kind, error", [("i8", 0.01), ("i4", 0.15)])
def test_rows_keep_their_meaning_when_the_table_is_rotated(tools, kind, error):
    table = normal(4, 300, 192, dtype=np.float32)
    ids = some_ids(300)
    rows, = tools.infer(tools.compile(program(tools, table, kind), "--verify"), {"ids": ids}, ["rows"])
    assert relative_error(rows, table[ids]) < error
