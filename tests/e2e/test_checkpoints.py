"""Checkpoints that are quantised already. The fixtures were written, and read back, by each format's own library."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from compiled import normal, relative_error
from weight_files import gguf, load_tensors, save_tensors

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
EXPECTED = np.load(FIXTURES / "checkpoints" / "expected.npz")
EXACT = {"int8-channel": "i8", "int8-tensor": "i8", "packed8-channel": "i8", "int4-bytes": "i4",
         "packed4-channel": "i4", "gptq4-channel": "i4"}


def copy_of(tools, name, settings=None, change=None):
    """A fixture as the folder `model`, with more settings and with its tensors changed."""
    folder = Path(shutil.copytree(FIXTURES / "checkpoints" / name, tools.folder / "model"))
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"].update(settings or {})
    (folder / "config.json").write_text(json.dumps(config))
    if change:
        tensors = load_tensors(folder / "model.safetensors")
        change(tensors)
        save_tensors(folder / "model.safetensors", tensors)
    return folder


def compile_matrix(tools, path, kind="f32", shape=(32, 64), status=0, flags=(), then="table = w"):
    source = tools.write(f'weights "{path}"\ninput ids : i32[{shape[0]}]\nweight w : {kind}{list(shape)} = "m.weight"\n'
                         f"{then}\noutput y = embed(table, ids)\n")
    return tools.run("orkc", source, "-o", "model.bin", *flags, status=status).stderr


def matrix_in_blob(tools, rows=32):
    return tools.infer("model.bin", {"ids": np.arange(rows, dtype=np.int32)}, ["y"])[0]


def assert_reads(tools, path, wanted):
    said = compile_matrix(tools, path, shape=wanted.shape)
    np.testing.assert_allclose(matrix_in_blob(tools, len(wanted)), wanted, rtol=1e-6, atol=1e-6)
    return said


@pytest.mark.parametrize("name", EXPECTED.files)
def test_a_matrix_is_what_its_library_reads(tools, name):
    assert "warning" not in assert_reads(tools, FIXTURES / "checkpoints" / name / "config.json", EXPECTED[name])


@pytest.mark.parametrize("name", EXACT)
def test_a_scale_for_each_channel_is_taken_exactly(tools, name):
    """Also through the slices and concatenations of a fused matrix, and in a product."""
    x = normal(0, 4, 64, dtype=np.float32)
    then = ("table = concat(slice(w, 0, 8, 32), slice(w, 0, 0, 8), 0)\n"
            "input x : f32[4, 64]\noutput z = linear(x, table)")
    said = compile_matrix(tools, FIXTURES / "checkpoints" / name / "config.json", EXACT[name], then=then,
                          flags=["--verify"])
    assert "again" not in said
    wanted = np.roll(EXPECTED[name], -8, 0)
    y, z = tools.infer("model.bin", {"ids": np.arange(32, dtype=np.int32), "x": x}, ["y", "z"])
    np.testing.assert_array_equal(y, wanted)
    assert relative_error(z, x @ wanted.T) < 0.01


def test_the_lowest_level_is_kept(tools):
    def change(tensors):
        tensors["m.weight"][:, 0] = -128
        tensors["m.weight"][0] = 1
    folder = copy_of(tools, "int8-channel", change=change)
    compile_matrix(tools, folder / "config.json", "i8", flags=["--verify"])
    tensors = load_tensors(folder / "model.safetensors")
    np.testing.assert_array_equal(matrix_in_blob(tools), tensors["m.weight"] * tensors["m.weight_scale"])


def pack(fields, bits=4):
    """Along the last axis, from the lowest bit on."""
    grouped = (fields.astype(np.int64) % 2 ** bits).reshape(*fields.shape[:-1], -1, 32 // bits)
    return (grouped << np.arange(0, 32, bits)).sum(-1).astype(np.uint32).view(np.int32)


@pytest.mark.parametrize("writer", ["auto-gptq", "gptqmodel", "gptq_v2"])
def test_gptq_zero_points_in_a_matrix_of_many_patches(tools, writer):
    random = np.random.default_rng(1)
    levels, zeros = random.integers(0, 16, (40, 600)), random.integers(0, 16, (40, 5))
    scales, groups = normal(2, 40, 5), random.permutation(600) // 128
    qzeros = {"auto-gptq": pack(zeros.T - 1), "gptqmodel": pack(zeros.T) - 0x11111111, "gptq_v2": pack(zeros.T)}[writer]
    save_tensors(tools.folder / "gptq_model-4bit.safetensors",
                 {"m.qweight": pack(levels).T, "m.qzeros": qzeros, "m.scales": scales.T, "m.g_idx": groups})
    settings = {"gptqmodel": {"meta": {"quantizer": ["gptqmodel:2.2"]}}, "gptq_v2": {"checkpoint_format": "gptq_v2"}}
    tools.write(json.dumps({"bits": 4, "group_size": 128, "desc_act": True, **settings.get(writer, {})}),
                "quantize_config.json")
    assert_reads(tools, ".", (levels - zeros[:, groups]) * scales[:, groups].astype(np.float32))


@pytest.mark.parametrize("ordered", [True, False])
def test_compressed_tensors_group_indexes(tools, ordered):
    groups = np.arange(64) // 16 if ordered else np.random.default_rng(0).permutation(64) // 16
    indexes = np.full(64, -1) if ordered else groups
    folder = copy_of(tools, "packed4-group", change=lambda t: t.update({"m.weight_g_idx": indexes.astype(np.int32)}))
    scales = load_tensors(folder / "model.safetensors")["m.weight_scale"]
    assert_reads(tools, folder, EXPECTED["packed4-group"] / scales.repeat(16, 1) * scales[:, groups])


@pytest.mark.parametrize("name", ["int8-asymmetric", "packed4-asymmetric", "float8-channel"])
def test_scales_are_applied_without_a_quantization_config(tools, name):
    (copy_of(tools, name) / "config.json").write_text("{}")
    assert_reads(tools, "model/config.json", EXPECTED[name])


def group_of(**weights):
    return {"config_groups": {"group_0": {"weights": {"num_bits": 4, "group_size": 16, **weights}}}}


@pytest.mark.parametrize("name, settings, message", [
    ("int8-channel", {"transform_config": {"config_groups": {"R1": {}}}}, "'transform_config'"),
    ("int8-channel", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "'sparse-24-bitmask'"),
    ("int8-channel", {"format": "nvfp4-pack-quantized"}, "'nvfp4-pack-quantized'"),
    ("int8-channel", {"quant_method": "bitsandbytes"}, "'bitsandbytes'"),
    ("int8-channel", {"quant_method": "hqq"}, "'hqq'"),
    ("int8-channel", {"quant_method": None, "bits": 4, "group_size": 64}, "'MLX'"),
    ("int8-channel", group_of(symmetric=False), "lacks its tensor 'weight_zero_point'"),
    ("packed4-group", group_of(strategy="tensor_group"), "'tensor_group'"),
    ("packed4-group", group_of(group_size=32), "names no group or block"),
    ("packed4-group", group_of(num_bits=8), "does not go with its weight_shape and num_bits"),
    ("gptq2", {"checkpoint_format": "marlin"}, "'marlin'"),
    ("gptq3", {"meta": {"quantizer": "gptqmodel:1.0"}}, "GPTQModel's 3-bit"),
    ("gptq2", {"quant_method": "awq"}, "as AWQ's GEMM packs it"),
    ("awq", {"quant_method": "gptq"}, "as GPTQ packs it"),
    ("awq", {"version": "GEMV"}, "'GEMV'"),
    ("e4m3-block", {"weight_block_size": [8, 8]}, "names no group or block"),
])
def test_a_setting_that_is_not_applied_is_refused_by_name(tools, name, settings, message):
    assert message in compile_matrix(tools, copy_of(tools, name, settings) / "config.json", status=1)


@pytest.mark.parametrize("name, change, message", [
    ("int8-channel", lambda t: t.pop("m.weight_scale"), "as I8, but no scales for it"),
    ("int8-channel", lambda t: t.update({"m.SCB": t.pop("m.weight_scale")}), "with the scales 'm.SCB'"),
    ("int8-channel", lambda t: t.update({"m.weight": t["m.weight"].astype("f4")}), "stored as F32 with scales"),
    ("int8-channel", lambda t: t.update({"m.weight_scale": t["m.weight_scale"][:5]}), "has 5 x 1 scales"),
    ("int8-channel", lambda t: t.update({"m.weight_global_scale": np.ones(1, "f4")}), "'weight_global_scale'"),
    ("int8-channel", lambda t: t["m.weight_scale"].fill(np.nan), "'m.weight' is NaN at [0, 0]"),
    ("packed4-group", lambda t: t.pop("m.weight_shape"), "lacks its tensor 'weight_shape'"),
    ("gptq4-desc-act", lambda t: t.pop("m.g_idx"), "lacks its tensor 'g_idx'"),
    ("gptq4-desc-act", lambda t: t["m.g_idx"].fill(4), "the group index 4, but only 4 groups"),
    ("awq", lambda t: t.update({"m.qzeros": t["m.qzeros"][:1]}), "qzeros that do not go with its scales"),
])
def test_tensors_that_do_not_go_together_are_refused(tools, name, change, message):
    assert message in compile_matrix(tools, copy_of(tools, name, change=change) / "config.json", status=1)


def test_a_qweight_needs_its_configuration(tools):
    (copy_of(tools, "awq") / "config.json").unlink()
    assert "whether GPTQ or AWQ" in compile_matrix(tools, "model", status=1)


def test_a_program_may_read_integers_and_their_scales_itself(tools):
    folder = copy_of(tools, "int8-channel")
    said = compile_matrix(tools, folder, "i8",
                          then='weight s : f32[32, 1] = "m.weight_scale"\ntable = cast(w, f32) * s')
    assert said == ""
    np.testing.assert_array_equal(matrix_in_blob(tools), EXPECTED["int8-channel"])
    said = compile_matrix(tools, folder, "i8")
    assert "plain integers, and its scales 'm.weight_scale' are not read" in said and "config.json" in said


def test_scales_are_not_applied_twice_in_silence(tools):
    said = compile_matrix(tools, FIXTURES / "checkpoints" / "float8-channel",
                          then='weight s : f32[32, 1] = "m.weight_scale"\ntable = w * s')
    assert "has them applied already" in said


def test_a_blocks_type_says_when_it_is_quantised_again_or_grows(tools):
    blocks = np.tile(np.array([0, 60] + [0x21] * 16, np.uint8), 64).tobytes()
    (tools.folder / "q4.gguf").write_bytes(gguf({}, [("m.weight", (32, 64), 2, 0)], blocks))
    said = compile_matrix(tools, "q4.gguf", "i8")
    assert "(Q4_0) and is quantised again" in said and "F16 or BF16" in said and "times the size" not in said
    said = compile_matrix(tools, "q4.gguf", "f16")
    assert "about 3.6 times the size of the file" in said and "W=i8" in said and "again" not in said


# Whole models.

def model_as(tools, name, convert, settings=None):
    """The Qwen2 fixture, with each matrix of its layers replaced by the tensors that `convert` gives."""
    source = FIXTURES / "models" / "qwen2"
    (tools.folder / name).mkdir()
    tensors = {}
    for key, values in load_tensors(*source.glob("*.safetensors")).items():
        parts = convert(values) if key.endswith("proj.weight") else {key.rsplit(".", 1)[1]: values}
        tensors.update({f"{key.rsplit('.', 1)[0]}.{part}": array for part, array in parts.items()})
    save_tensors(tools.folder / name / "model.safetensors", tensors)
    config = json.loads((source / "config.json").read_text())
    tools.write(json.dumps({**config, "quantization_config": settings}), f"{name}/config.json")
    return name


def rounded(values, highest):
    scales = np.abs(values).max(1, keepdims=True) / np.float32(highest)
    return np.rint(values / scales), scales


def as_int8(values):
    levels, scales = rounded(values, 127)
    return {"weight": levels.astype(np.int8), "weight_scale": scales, "input_scale": np.ones(1, np.float32)}


def as_gptq(values):
    levels, scales = rounded(values, 7)
    return {"qweight": pack(levels + 8).T, "qzeros": pack(np.full(scales.T.shape, 7)), "scales": scales.T}


def as_floats(highest):
    return lambda values: {"weight": np.multiply(*rounded(values, highest)) + np.float32(0)}


INT8 = {"quant_method": "compressed-tensors", "format": "int-quantized", "ignore": ["lm_head"]}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": -1}


def logits(tools, source, *flags):
    said = tools.run("orkc", source, "-o", "model.bin", *flags).stderr
    inputs = {"ids": np.arange(5, dtype=np.int32), "pos": np.zeros(1, np.int32)}
    return tools.infer("model.bin", inputs, ["logits"])[0], said


@pytest.mark.parametrize("convert, settings, highest", [(as_int8, INT8, 127), (as_int8, None, 127), (as_gptq, GPTQ, 7)])
def test_an_imported_model_is_that_of_its_floats(tools, convert, settings, highest):
    wanted, _ = logits(tools, model_as(tools, "floats", as_floats(highest)))
    got, said = logits(tools, model_as(tools, "levels", convert, settings))
    np.testing.assert_array_equal(got, wanted)
    assert "warning" not in said
    got, said = logits(tools, "levels", "-D", "W=i8", "--verify")
    assert relative_error(got, wanted) < 0.05 and "again" not in said
    np.testing.assert_array_equal(logits(tools, "floats", "--weights", "levels")[0], wanted)
    printed = tools.write(tools.run("orkc", "levels", "--emit-source").stdout)
    np.testing.assert_array_equal(logits(tools, printed)[0], wanted)


def test_a_model_is_told_once_that_it_is_quantised_again(tools):
    _, said = logits(tools, model_as(tools, "levels", as_int8, INT8), "-D", "W=i4")
    assert said.count("quantised again") == 1 and "14 weights" in said and "-D W=i8" in said


def test_an_imported_model_never_takes_plain_integers(tools):
    folder = model_as(tools, "levels", lambda values: {"weight": as_int8(values)["weight"]})
    assert "as I8, but no scales" in tools.run("orkc", folder, "-o", "model.bin", status=1).stderr
    tensors = [("blk.0.attn_q.weight", (4, 8), 24, 0), ("blk.0.attn_q.scale", (1,), 0, 32)]
    (tools.folder / "integers.gguf").write_bytes(gguf({"general.architecture": "llama"}, tensors, bytes(36)))
    assert "the scales 'blk.0.attn_q.scale'" in tools.run("orkc", "integers.gguf", "-o", "model.bin", status=1).stderr
