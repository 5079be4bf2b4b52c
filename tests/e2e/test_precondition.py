"""Equalising and rotating: outliers cost little, and outputs and states keep their meaning."""

import numpy as np
import pytest
from compiled import normal, read_safetensors, relative_error, report, silu, with_weights
from weight_files import save_tensors

LAYERS = 4


def floats(seed, *shape, scale=1.0):
    return normal(seed, *shape, scale=scale, dtype=np.float32)


def rmsnorm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def transforms(tools, source, *flags):
    return tools.run("orkc", source, "--dump-after", "precondition", *flags).stdout.count("= hadamard")


@pytest.mark.parametrize("k", [16, 50, 173, 384, 576])
@pytest.mark.parametrize("kind", ["i8", "i8g32"])
def test_an_outlier_in_the_input_spoils_no_other_channel(tools, kind, k):
    x, w = floats(1, 9, k), floats(2, 64, k)
    x[:, 5] *= 100
    w[:, 5] /= 100
    source = with_weights(tools, f'input x : f32[9, {k}]\nweight w : {kind}[64, {k}] = "w"\n'
                                 "output y = linear(x, w)\n", w=w)
    plain, = tools.infer(tools.compile(source, "--no-precondition"), {"x": x}, ["y"])
    rotated, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    assert relative_error(rotated, x @ w.T) < 0.03 and relative_error(plain, x @ w.T) > 0.1


@pytest.mark.parametrize("text", [
    "output y = x @ transpose(w)",
    "output y = cast(linear(cast(x, bf16), w), f32)",
    "output y = reshape(linear(reshape(x, [2, 3, 80]), w), [6, 80])",
    "output y = linear(x, w)\noutput other = x @ w",
    "output y = linear(x, w)\noutput other = linear(quantize(x, 0.05), w)",
    "output y = linear(x, w)\noutput other = linear(linear(x * 2, w), w)",
    "state s : f32[6, 80]\noutput y = linear(store(s, x, 0), w)\noutput other = linear(store(s, 2 * x, 0), w)",
])
def test_each_use_of_a_weight_keeps_its_meaning(tools, text):
    x, w = floats(1, 6, 80), floats(2, 80, 80, scale=0.1) * np.geomspace(0.1, 3, 80, dtype=np.float32)
    source = with_weights(tools, f'input x : f32[6, 80]\nweight w : i8[80, 80] = "w"\n{text}\n', w=w)
    for flags in ([], ["-O0"]):
        assert all(found["quantisation_loss"] < 0.04
                   for found in report(tools, source, "--verify", *flags)["verify"]["outputs"])
        y, = tools.infer("model.bin", {"x": x}, ["y"])
        assert relative_error(y, x @ w.T) < 0.015


def residual_network(tools, width, gain):
    """With a bias, a multiplier, a state and an output along the stream."""
    weights = {"gain": gain.astype(np.float32)}
    for i in range(LAYERS):
        weights |= {f"up{i}": floats(i, 300, width, scale=width ** -0.5), f"bias{i}": floats(20 + i, width),
                    f"down{i}": floats(10 + i, 300, width, scale=300 ** -0.5)}
    source = with_weights(tools, f"""
        input x : f32[5, {width}]
        weight gain : f32[{width}] = "gain"
        state kept : f32[5, {width}]
        h = x
        for i in 0..{LAYERS} {{
          weight up : i8[300, {width}] = "up{{i}}"
          weight down : i8[300, {width}] = "down{{i}}"
          weight bias : f32[{width}] = "bias{{i}}"
          h = h + 0.5 * (silu(linear(rmsnorm(h, gain), up)) @ down + bias)
          if i == 1 {{
            output middle = store(kept, h, 0)
          }}
        }}
        output last = slice(h, 0, start = -1)
        """, **weights)
    x = floats(99, 5, width)
    hidden = [x]
    for i in range(LAYERS):
        inner = silu(rmsnorm(hidden[-1]) * gain @ weights[f"up{i}"].T)
        hidden.append(hidden[-1] + 0.5 * (inner @ weights[f"down{i}"] + weights[f"bias{i}"]))
    return source, x, hidden


@pytest.mark.parametrize("width", [128, 600])
@pytest.mark.parametrize("spread, rotated_stream", [(1.1, True), (30, False)])
def test_a_residual_stream_keeps_its_outputs_and_states(tools, width, spread, rotated_stream):
    source, x, hidden = residual_network(tools, width, np.geomspace(1 / spread, spread, width) / spread)
    crossings = 3
    assert transforms(tools, source) == LAYERS + (crossings if rotated_stream else LAYERS)
    middle, last = tools.infer(tools.compile(source, "--verify"), {"x": x}, ["middle", "last"])
    # The whole stream loses less than one int8 product does.
    assert relative_error(middle, hidden[2]) < 0.008 and relative_error(last, hidden[-1][-1:]) < 0.008


def test_what_comes_before_a_stream_keeps_its_exact_value(tools):
    source = tools.write(f"""
        input x : f32[6, 64]
        output start = 2 * slice(x, 0, end = 4)
        h = start
        for i in 0..{LAYERS} {{
          weight w : i8[64, 64] = random(i)
          h = h + linear(rmsnorm(h), w)
        }}
        output h
        """)
    x = floats(1, 6, 64) * np.geomspace(1e-6, 1e6, 64, dtype=np.float32)
    start, = tools.infer(tools.compile(source, "--verify"), {"x": x}, ["start"])
    assert np.array_equal(start, 2 * x[:4]) and transforms(tools, source) == 2


def test_a_tied_table_gives_its_own_rows(tools):
    table = floats(1, 200, 72) * np.geomspace(0.3, 3, 72, dtype=np.float32)
    source = with_weights(tools, 'input ids : i32[3]\nweight table : i8[200, 72] = "table"\n'
                                 "output rows = embed(table, ids)\noutput logits = linear(rows, table)\n", table=table)
    ids = np.array([7, 199, 0], np.int32)
    rows, logits = tools.infer(tools.compile(source, "--verify"), {"ids": ids}, ["rows", "logits"])
    assert relative_error(rows, table[ids]) < 0.01 and relative_error(logits, table[ids] @ table.T) < 0.01


def test_a_tied_table_keeps_a_channel_that_its_product_never_sees(tools):
    table, gain = floats(1, 200, 64), np.ones(64, np.float32)
    gain[:4] = [0, 1e-6, 1e-3, 0.1]
    source = with_weights(tools, 'input ids : i32[3]\nweight table : i8[200, 64] = "table"\nweight g : f32[64] = "g"\n'
                                 "output rows = embed(table, ids)\noutput logits = linear(rmsnorm(rows, g), table)\n",
                          table=table, g=gain)
    rows, = tools.infer(tools.compile(source), {"ids": np.arange(3, dtype=np.int32)}, ["rows"])
    assert relative_error(rows, table[:3]) < 0.01


def test_channels_of_zeros_do_no_harm(tools):
    x, w, gain = floats(1, 4, 64), floats(2, 32, 64), np.ones(64, np.float32)
    w[:, 3] = w[9] = gain[7] = w[:, 11] = gain[11] = 0
    source = with_weights(tools, 'input x : f32[4, 64]\nweight w : i8[32, 64] = "w"\nweight g : f32[64] = "g"\n'
                                 "output y = linear(rmsnorm(x, g), w)\n", w=w, g=gain)
    y, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    assert relative_error(y, rmsnorm(x) * gain @ w.T) < 0.015 and not y[:, 9].any()


@pytest.mark.parametrize("text, wanted", [
    ("(x - large) / large", lambda x, large: (x - large) / large),
    ("relu(x / large - large + 1)", lambda x, large: np.maximum(x / large - large + 1, 0)),
    ("min(x / large, large * large)", lambda x, large: np.minimum(x / large, large * large)),
    ("x / large + large - large", lambda x, large: x / large),
    ("rmsnorm((x - large) / large)", lambda x, large: rmsnorm((x - large) / large)),
    ("x / large", lambda x, large: x / large),
])
def test_a_wrong_estimate_of_the_channels_does_little_harm(tools, text, wanted):
    """The input's channels are uneven, and the source evens them out."""
    large, w = np.where(np.arange(80) % 3, 1, 1000).astype(np.float32), floats(2, 64, 80)
    x = floats(1, 9, 80) * large
    source = with_weights(tools, 'input x : f32[9, 80]\nweight w : i8[64, 80] = "w"\nweight large : f32[80] = "large"\n'
                                 f"output y = linear({text}, w)\n", w=w, large=large)
    y, = tools.infer(tools.compile(source), {"x": x}, ["y"])
    assert relative_error(y, wanted(x, large) @ w.T) < 0.03


def test_a_constant_that_is_not_folded_stays_a_constant(tools):
    source = tools.write("""
        input x : f32[4, 80]
        weight w : i8[80, 80] = random(1)
        weight row : f16[80] = random(2)
        output y = rope(linear(x, w), 5, factors = abs(slice(linear(row, w), 0, end = 40)) + 1)
        """)
    folded, unfolded = (tools.infer(tools.compile(source, "--verify", *flags), {"x": floats(1, 4, 80)}, ["y"])[0]
                        for flags in ([], ["-O0"]))
    assert relative_error(unfolded, folded) < 0.002


def test_floats_that_are_int4_levels_already_are_not_rounded_again(tools):
    levels = np.random.default_rng(1).integers(-8, 8, (32, 4, 32))
    levels[:, :, 0] = -8
    w = (levels * floats(2, 32, 4, 1)).reshape(32, 128).astype(np.float32)
    source = with_weights(tools, 'type W = i4g32\ninput x : f32[4, 128]\nweight w : W[32, 128] = "w"\n'
                                 "output y = linear(x, w)\n", w=w)
    y, = tools.infer(tools.compile(source), {"x": floats(3, 4, 128)}, ["y"])
    assert relative_error(y, floats(3, 4, 128) @ w.T) < 0.01
    assert transforms(tools, source, "-DW=i4") == 1


def scale_norm(norm, readers):
    def change(tensors, layer, channel):
        tensors[f"{layer}{norm}.weight"][channel] *= 1000
        for reader in readers:
            tensors[f"{layer}{reader}.weight"][:, channel] /= 1000
    return change


def scale_mlp(tensors, layer, channel):
    tensors[f"{layer}mlp.up_proj.weight"][channel] *= 1000
    tensors[f"{layer}mlp.down_proj.weight"][:, channel] /= 1000


def shrink_values(tensors, layer, channel):
    """Two query heads read each head of 8 values."""
    head, place = divmod(channel % 32, 8)
    tensors[f"{layer}self_attn.v_proj.weight"][8 * head + place] /= 1000
    tensors[f"{layer}self_attn.o_proj.weight"][:, [16 * head + place, 16 * head + 8 + place]] *= 1000


LAYER_NAMES = [f"model.layers.{i}." for i in range(5)]
OUTLIERS = {
    "attention norm": (scale_norm("input_layernorm", [f"self_attn.{name}_proj" for name in "qkv"]), LAYER_NAMES),
    "mlp norm": (scale_norm("post_attention_layernorm", ["mlp.gate_proj", "mlp.up_proj"]), LAYER_NAMES),
    "final norm": (scale_norm("model.norm", ["lm_head"]), [""]),
    "mlp": (scale_mlp, LAYER_NAMES),
    "values": (shrink_values, LAYER_NAMES),
}


@pytest.mark.parametrize("kinds", [[], *([kind] for kind in OUTLIERS), list(OUTLIERS)], ids=", ".join)
def test_stories260k_survives_channels_scaled_by_1000(tools, shared, kinds):
    original = shared / "models" / "stories260K"
    tensors = read_safetensors(original / "model.safetensors")
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()
    for kind in kinds:
        change, layers = OUTLIERS[kind]
        for i, layer in enumerate(layers):
            change(tensors, layer, 3 + 11 * i)
    folder = tools.folder / "scaled"
    folder.mkdir()
    config = (original / "config.json").read_text()
    (folder / "config.json").write_text(config.replace('"tie_word_embeddings": true', '"tie_word_embeddings": false'))
    save_tensors(folder / "model.safetensors", {name: value.astype(np.float32) for name, value in tensors.items()})

    ids = np.array([1, *np.loadtxt(original / "greedy_ids.txt")[:63]], np.int32)
    wanted = log_softmax(np.load(original / "logits.npy"))

    def divergence(*flags):
        blob = tools.compile(folder, "-DW=i8", "-DCHUNK=64", "-DLOGITS=64", "-DCONTEXT=64", *flags)
        logits, = tools.infer(blob, {"ids": ids, "pos": np.zeros(1, np.int32)}, ["logits"])
        return (np.exp(wanted) * (wanted - log_softmax(logits))).sum(1).mean()

    assert divergence() < 0.002
    assert not kinds or divergence("--no-precondition") > 0.1


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
