"""--calibrate and --bits."""

import json
import shutil
import string

import numpy as np
import pytest
from compiled import normal, relative_error, report, silu, with_weights
from imported import MODELS, in_pieces

WIDTH, ROWS = 96, 16
PRODUCT = f'dim M <= {ROWS}\ninput x : f32[M, {WIDTH}]\ntype W = i4\nweight w : W[40, {WIDTH}] = "w"\n'


def correlated(seed, *shape):
    """Rows that lie near a few directions, as real ones do. Rounding errors can hide in the others."""
    directions = normal(99, 8, WIDTH, dtype=np.float32)
    return normal(seed, *shape, 8, dtype=np.float32) @ directions + normal(seed + 1, *shape, WIDTH, scale=0.1)


def samples(tools, **arrays):
    np.savez(tools.folder / "samples.npz", **arrays)
    return "--calibrate=samples.npz"


def error_of(tools, source, x, wanted, *flags):
    return relative_error(tools.infer(tools.compile(source, *flags), {"x": x}, ["y"])[0], wanted)


def types_of(facts):
    return {weight["name"]: weight["type"] for weight in facts["quantised_weights"]}


@pytest.fixture
def product(tools):
    """A source of one product, rows that calibration does not see, and their result."""
    w, x = normal(1, 40, WIDTH, dtype=np.float32), correlated(50, ROWS)
    return with_weights(tools, PRODUCT + "output y = linear(x, w)\n", w=w), x, x @ w.T


@pytest.mark.parametrize("shape", [(40, ROWS), (200, 3), (600,)])
def test_rounding_makes_up_for_its_errors(tools, product, shape):
    assert error_of(tools, *product) > 0.08
    assert error_of(tools, *product, samples(tools, x=correlated(2, *shape), labels=np.arange(3))) < 0.03


def test_a_weight_of_either_orientation_and_of_many_panels(tools):
    w, x = normal(1, WIDTH, 1100, dtype=np.float32), correlated(50, ROWS)
    source = with_weights(tools, f'input x : f32[{ROWS}, {WIDTH}]\nweight w : i4[{WIDTH}, 1100] = "w"\n'
                                 'output y = x @ w\n', w=w)
    flag = samples(tools, x=correlated(2, 40, ROWS))
    y, = tools.infer(tools.compile(source, flag, "--verify"), {"x": x}, ["y"])
    assert max(relative_error(y[:, first:first + 100], x @ w[:, first:first + 100])
               for first in range(0, 1100, 100)) < 0.03


@pytest.mark.parametrize("product_text", ["linear(x, w)", "x @ w"])
def test_the_worst_layer_is_judged_against_the_floats(tools, product_text):
    source = tools.write(f"input x : f32[8, {WIDTH}]\nweight w : i4[{WIDTH}, {WIDTH}] = random(1)\n"
                         f"output y = {product_text}\n")
    flag = samples(tools, x=normal(2, 50, 8, WIDTH))
    found, = report(tools, source, flag, "--verify")["verify"]["outputs"]
    assert found["worst_layer"]["loss"] == pytest.approx(found["quantisation_loss"], rel=0.01)


def dead_channels(x):
    x[..., ::3] = 0
    return x


def one_huge_row(x):
    x[0, 0] = 1e6 * normal(7, WIDTH, dtype=np.float32)
    return x


@pytest.mark.parametrize("spoil, limit", [(dead_channels, 0.25), (np.zeros_like, 0.13), (np.ones_like, 0.15),
                                          (lambda x: x[:1, :1], 0.13), (one_huge_row, 0.03),
                                          (lambda x: x * 1e25, 0.03), (lambda x: x * 1e-25, 0.03)],
                         ids=["dead", "zeros", "singular", "one row", "outlier", "huge", "tiny"])
def test_poor_samples_still_give_a_sound_weight(tools, product, spoil, limit):
    assert error_of(tools, *product, samples(tools, x=spoil(correlated(2, 40, ROWS)))) < limit


def test_the_same_samples_give_the_same_bytes_however_they_are_saved(tools, product):
    x = correlated(2, 10, ROWS).astype(np.float16)
    wanted = tools.compile(product[0], samples(tools, x=x)).read_bytes()
    np.savez_compressed(tools.folder / "wide.npz", x=x.astype(np.float64))
    np.save(tools.folder / "one.npy", x)
    (tools.folder / "no-ending").write_bytes((tools.folder / "samples.npz").read_bytes())
    for name in ("wide.npz", "one.npy", "no-ending"):
        assert tools.compile(product[0], "--calibrate", name).read_bytes() == wanted


def test_too_few_and_too_many_samples_are_named(tools, product):
    done = tools.run("orkc", product[0], samples(tools, x=correlated(2, 2, ROWS)))
    assert "only 32 rows for products of up to 96 channels" in done.stderr
    done = tools.run("orkc", product[0], samples(tools, x=correlated(2, 1500, ROWS)))
    assert "uses 1024 of the 1500 samples" in done.stderr


GOOD = {"x": np.ones((3, 4, 8)), "ids": np.zeros((3, 4), int)}


@pytest.mark.parametrize("arrays, message", [
    ({"x": GOOD["x"], "idz": GOOD["ids"]}, "'ids'"),
    ({**GOOD, "x": np.ones((3, 4, 9))}, "is f16[M, 8], but its array in 'samples.npz' has the shape [3, 4, 9]"),
    ({**GOOD, "x": np.ones(8)}, "has the shape [8]"),
    ({**GOOD, "x": np.ones((3, 5, 8))}, "M is at most 4"),
    ({**GOOD, "x": np.ones((3, 2, 8))}, "M is 2 for 'x'"),
    ({**GOOD, "x": np.ones((2, 4, 8))}, "has 2 samples of 'x', but 3 of 'ids'"),
    ({**GOOD, "x": np.ones((0, 4, 8))}, "no sample"),
    ({**GOOD, "x": GOOD["x"] * [[[1]], [[np.nan]], [[1]]]}, "sample 1 of input 'x' in 'samples.npz' holds nan"),
    ({**GOOD, "x": GOOD["x"] * 1e6}, "holds 1000000, which is no finite f16"),
    ({**GOOD, "x": GOOD["x"] * -np.inf}, "this product gets values that are infinite"),
    ({**GOOD, "ids": GOOD["ids"] + 0.5}, "holds 0.5"),
    ({**GOOD, "ids": GOOD["ids"] + 5}, "the id 5 is outside a table of 5 rows"),
])
def test_wrong_arrays_are_refused(tools, arrays, message):
    source = tools.write("dim M <= 4\ninput x : f16[M, 8]\ninput ids : i32[M]\nweight table : f16[5, 8] = random(1)\n"
                         "weight w : i4[8, 8] = random(2)\noutput y = linear(x + embed(table, ids), w)\n")
    assert message in tools.run("orkc", source, samples(tools, **arrays), status=1).stderr
    assert not (tools.folder / "model.bin").exists()


def test_other_mistakes_are_named(tools, product):
    source, flag = product[0], samples(tools, x=correlated(2, 10, ROWS))
    tools.write("Some words.", "text.txt")
    assert "a text suits only a model with" in tools.run("orkc", source, "--calibrate=text.txt", status=1).stderr
    assert "none.npz" in tools.run("orkc", source, "--calibrate=none.npz", status=1).stderr
    assert "would replace" in tools.run("orkc", source, flag, "-o", "samples.npz", status=1).stderr
    assert "--calibrate does nothing" in tools.run("orkc", source, flag, "-DW=f16").stderr
    assert "has groups, so --calibrate does not round it" in tools.run("orkc", source, flag, "-DW=i4g32").stderr
    assert "has groups" in tools.run("orkc", source, "--bits=5", "-DW=i4g32", status=1).stderr
    for bits in ("3.9", "9", "five", "5x", "", "nan"):
        assert "--bits takes a number from 4 to 8" in tools.run("orkc", source, "--bits", bits, status=2).stderr


def test_a_weight_that_is_not_finite_is_refused(tools):
    w = normal(1, 40, WIDTH, dtype=np.float32)
    w[7, 3] = np.nan
    source = with_weights(tools, PRODUCT + "output y = linear(x, w)\n", w=w)
    assert "'w'" in tools.run("orkc", source, samples(tools, x=correlated(2, 10, ROWS)), status=1).stderr


@pytest.fixture
def branches(tools):
    """Four weights that look alike, of which "c" alone reaches the output at full strength."""
    weights = {name: normal(seed, WIDTH, WIDTH, scale=0.1, dtype=np.float32) for seed, name in enumerate("abcd")}
    text = f"dim M <= {ROWS}\ninput x : f32[M, {WIDTH}]\ntype W = f16\n"
    text += "".join(f'weight {name} : W[{WIDTH}, {WIDTH}] = "{name}"\n' for name in weights)
    text += "output y = (silu(linear(x, a)) + silu(linear(x, b)) + silu(linear(x, d))) / 20 + silu(linear(x, c))\n"
    x = normal(5, ROWS, WIDTH, dtype=np.float32)
    wanted = sum(silu(x @ w.T) / (1 if name == "c" else 20) for name, w in weights.items())
    return with_weights(tools, text, **weights), x, wanted


@pytest.mark.parametrize("bits, wide", [(4, 0), (4.99, 0), (5, 1), (6.5, 2), (7.99, 3), (8, 4)])
@pytest.mark.parametrize("declared", ["f16", "i8", "i4"])
def test_bits_are_spent_up_to_the_average(tools, branches, bits, wide, declared):
    types = types_of(report(tools, branches[0], f"--bits={bits}", f"-DW={declared}"))
    assert sorted(types.values()) == ["i4"] * (4 - wide) + ["i8"] * wide


def test_samples_show_which_weight_matters(tools, branches):
    flags = ["--bits=5", samples(tools, x=normal(6, 40, ROWS, WIDTH))]
    assert types_of(report(tools, branches[0], *flags)) == {"a": "i4", "b": "i4", "c": "i8", "d": "i4"}
    assert error_of(tools, *branches, *flags, "--verify") < 0.025
    assert f"  i8      {WIDTH} x {WIDTH}     c\n" in tools.run("orkc", branches[0], *flags, "--report").stdout


def test_floats_beside_quantised_weights_stay_and_a_shared_weight_has_one_type(tools):
    source = tools.write("input x : f16[4, 64]\nweight kept : f16[64, 64] = random(1)\n"
                         "weight twice : i8[64, 64] = random(2)\nweight once : i8[64, 64] = random(3)\n"
                         "h = relu(linear(relu(linear(x, kept)), twice))\n"
                         "output y = linear(relu(linear(h, twice)), once)\n")
    done = tools.run("orkc", source, "--bits=6", samples(tools, x=normal(1, 30, 4, 64)), "--report=json", "--verify")
    assert "serves several products" in done.stderr
    layers = json.loads(done.stdout)["schedules"][0]["layers"]
    assert [layer["type"] for layer in layers if "type" in layer] == ["f16", "i8", "i8", "i4"]


def test_levels_from_a_checkpoint_are_kept(tools):
    def source(name):
        return tools.write(f'weights "{MODELS.parent}/checkpoints/{name}/config.json"\ntype W = i8\n'
                           'input x : f16[4, 64]\nweight w : W[32, 64] = "m.weight"\noutput y = linear(x, w)\n')

    wanted = tools.compile(source("packed4-channel"), "-DW=i4").read_bytes()
    done = tools.run("orkc", "model.ork", "--bits=8", samples(tools, x=normal(1, 30, 4, 64)))
    assert "is quantised already" in done.stderr and (tools.folder / "model.bin").read_bytes() == wanted
    assert "--bits 5 cannot be met" in tools.run("orkc", source("int8-channel"), "--bits=5", status=1).stderr


@pytest.mark.parametrize("name", ["mistral", "smollm3", "granite", "gemma2", "gemma3", "phi3", "gpt2", "bert"])
def test_each_family_gains_from_a_text(tools, name):
    """Each letter is a token. A window of the text is longer than a decoder's run, and than its sliding windows."""
    letters = string.ascii_letters[:48]
    shutil.copytree(MODELS / "families" / name, tools.folder / name)
    model = {"type": "BPE", "vocab": {letter: index for index, letter in enumerate(letters)}, "merges": []}
    tools.write(json.dumps({"model": model, "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
                            "decoder": {"type": "ByteLevel"}}), f"{name}/tokenizer.json")
    tools.write("".join(np.random.default_rng(0).choice(list(letters), 1500)), "text.txt")
    expected = np.load(MODELS / "families/expected.npz")

    def error(*flags):
        if name == "bert":
            blob = tools.compile(name, "-DCONTEXT=40", "-DCHUNK=40", "-DPOOLING=none", "-DNORMALISE=0", *flags)
            got, = tools.infer(blob, {"ids": expected["ids"], "pos": [0]}, ["embedding"])
        else:
            blob = tools.compile(name, "-DCONTEXT=40", "-DCHUNK=10", "-DLOGITS=10", *flags)
            got = in_pieces(tools, blob, expected["ids"], [10] * 4)
        return relative_error(got.reshape(expected[name].shape), expected[name])

    assert error("--bits=5", "--calibrate=text.txt") < 0.85 * error("--bits=5")


@pytest.fixture
def stories(shared):
    return shared / "models/stories260K"


def stories_divergence(tools, stories, *flags):
    """On the 64 tokens for which the model comes with its logits."""
    wanted = np.load(stories / "logits.npy").astype(np.float64)
    ids = np.concatenate([[1], np.loadtxt(stories / "greedy_ids.txt", dtype=np.int32)])[:len(wanted)]
    blob = tools.compile(stories / "model-f32.gguf", "-DCHUNK=64", "-DLOGITS=64", *flags)
    got, = tools.infer(blob, {"ids": ids, "pos": [0]}, ["logits"])
    p, q = (z - np.logaddexp.reduce(z, axis=1, keepdims=True) for z in (wanted, got.astype(np.float64)))
    return (np.exp(p) * (p - q)).sum(1).mean()


def test_a_real_model_gains_from_a_text_and_from_bits(tools, stories):
    flag = f"--calibrate={tools.root}/tests/fixtures/stories.txt"
    plain, calibrated, mixed = (stories_divergence(tools, stories, *flags)
                                for flags in (["-DW=i4"], ["-DW=i4", flag], ["--bits=6", flag]))
    assert calibrated < 0.85 * plain and mixed < 0.6 * calibrated


def test_the_output_projection_is_i8_and_outside_the_average(tools, stories):
    for source in (stories / "model-f32.gguf", stories):
        *layers, projection = sorted(report(tools, source, "--bits=5")["quantised_weights"],
                                     key=lambda weight: weight["filters"])
        assert (projection["filters"], projection["type"]) == (512, "i8")
        sizes = [weight["filters"] * weight["channels"] for weight in layers]
        assert 4.9 < np.average([int(weight["type"][1:]) for weight in layers], weights=sizes) <= 5


def test_a_text_is_the_same_however_it_is_saved(tools, stories):
    text = "Once upon a time there was a café.\nThe cat sat there all day.\n" * 10
    blobs = []
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n")):
        (tools.folder / "text.txt").write_bytes(saved.encode())
        blobs.append(tools.compile(stories / "model-f32.gguf", "-DW=i4", "--calibrate=text.txt").read_bytes())
    assert blobs[0] == blobs[1] != tools.compile(stories / "model-f32.gguf", "-DW=i4").read_bytes()


@pytest.mark.parametrize("content, status, message", [
    (b"", 1, "holds no text"), (b"\xef\xbb\xbf", 1, "holds no text"), (b"caf\xe9", 1, "UTF-8"),
    ("Once".encode("utf-16"), 1, "UTF-"), (b"Once", 0, "only 2 tokens")])
def test_texts_that_say_too_little(tools, stories, content, status, message):
    (tools.folder / "text.txt").write_bytes(content)
    done = tools.run("orkc", stories / "model-f32.gguf", "--bits=5", "--calibrate=text.txt", status=status)
    assert message in done.stderr
