"""The report's summary, its folded detail, and the plot."""

import re
from xml.etree import ElementTree

import pytest
from compiled import report, slow_host
from random_llama import FEED, VOCABULARY, WIDTH, write_llama

LAYERS = 3
SIZES = ["-DCHUNK=64", "-DCONTEXT=600"]

PRODUCT = """type W = f16
dim M <= 256
input x : f16[M, 1024]
weight w : W[1024, 1024] = random(1)
output y = linear(x, w)
"""


@pytest.fixture
def llama(tools):
    return write_llama(tools.folder / "llama", LAYERS)


def elapsed(facts, rows):
    return next(each["totals"]["modelled_us"] for each in facts["schedules"] if each["dims"]["T"] == rows)


def test_a_prompt_takes_the_time_of_its_runs(tools, llama):
    at = {position: report(tools, llama, *SIZES, f"--position={position}") for position in (0, 64, 128, 138)}
    prompts, decodes = at[138]["summary"]["prefill"], at[138]["summary"]["decode"]
    assert [(each["tokens"], each["runs"]) for each in prompts] == [(128, 2), (138, 3), (512, 8), (600, 10)]
    assert [each["position"] for each in decodes] == [128, 138, 512, 599]

    # The last 10 tokens take the bucket of 16.
    whole = elapsed(at[0], 64) + elapsed(at[64], 64) + elapsed(at[128], 16)
    assert prompts[1]["modelled_us"] == pytest.approx(whole, rel=1e-4)
    assert prompts[1]["tokens_per_second"] == pytest.approx(138e6 / whole, rel=1e-4)
    assert decodes[1]["tokens_per_second"] == pytest.approx(1e6 / elapsed(at[138], 1), rel=1e-4)
    assert all(0 < each["npu_busy_share"] < 1 for each in prompts + decodes)


def test_decode_is_held_against_its_weights_and_its_cache(tools, llama):
    decode = report(tools, llama, *SIZES)["summary"]["decode"][0]
    assert decode["weight_bytes"] == 2 * WIDTH * (LAYERS * (4 * WIDTH + 3 * FEED) + VOCABULARY)
    assert decode["cache_bytes"] == 2 * WIDTH * LAYERS * 2 * (decode["position"] + 1)
    needed = decode["weight_bytes"] + decode["cache_bytes"]
    assert decode["read_ratio"] == pytest.approx(decode["bytes_read"] / needed, rel=1e-4)
    assert 1 < decode["read_ratio"] < 1.5


def test_each_sides_kinds_of_work_add_up_to_the_elapsed_time(tools, llama):
    facts = report(tools, llama, *SIZES, "-DW=i8", "--position=500", "--pipeline=on")
    assert [(run["name"], run["rows"]) for run in facts["summary"]["runs"]] == [("prefill", 64), ("decode", 1)]
    for run in facts["summary"]["runs"]:
        totals = facts["schedules"][run["schedule"]]["totals"]
        assert run["modelled_us"] == totals["modelled_us"]
        assert run["npu_busy_share"] == pytest.approx(totals["modelled_npu_busy_us"] / run["modelled_us"], rel=1e-4)
        for place in ["npu", "host"]:
            times = [kind["modelled_us"][run["name"]] for kind in facts["summary"]["kinds"] if kind["place"] == place]
            assert sum(times) == pytest.approx(run["modelled_us"], rel=1e-4)
    kinds = {(kind["place"], kind["kind"]) for kind in facts["summary"]["kinds"]}
    assert kinds >= {("npu", "products"), ("npu", "submits"), ("host", "activations"), ("host", "cache syncs")}


def test_a_prefill_stops_at_the_end_of_the_context(tools, llama):
    text = tools.run("orkc", llama, *SIZES, "--position=590", "--report").stdout
    assert "10 rows, priced as 16," in text and "Schedule T <= 16\n" in text


def test_folded_rows_add_up_the_kernels_that_run(tools, llama):
    for schedule in report(tools, llama, *SIZES, "--position=500", "--pipeline=on")["schedules"]:
        running = [layer for layer in schedule["layers"] if layer["runs"]]
        assert sum(row["kernels"] for row in schedule["folded"]) == len(running)
        for key in ["macs", "bytes", "modelled_us"]:
            assert sum(row[key] for row in schedule["folded"]) == pytest.approx(sum(row[key] for row in running))
        up = [row for row in schedule["folded"] if row["label"] == "model.layers.*.mlp.up_proj"]
        assert [row["count"] for row in up] == [LAYERS]
        assert up[0]["kernels"] == LAYERS * schedule["pieces"]
        assert up[0]["macs"] >= LAYERS * schedule["dims"]["T"] * WIDTH * FEED


def test_the_text_leads_with_one_screen_and_does_not_grow_with_the_layers(tools):
    few, many = (tools.run("orkc", write_llama(tools.folder / str(layers), layers), *SIZES, "-DW=i8", "--report").stdout
                 for layers in (3, 12))
    assert len(few.splitlines()) == pytest.approx(len(many.splitlines()), abs=6) and len(many.splitlines()) < 200
    screen = many.split("\nSchedule")[0]
    assert len(screen.splitlines()) <= 50 and max(map(len, screen.splitlines())) <= 105
    for pattern in [r"Prefill +[\d.]+ tokens a second: 64 rows", r"Decode +[\d.]+ tokens a second: 1 row ",
                    r"times its weights", r"model\.layers\.\*\.[\w.]+ x 12\n"]:
        assert re.search(pattern, screen)
    assert "model.layers.*.mlp.up_proj.weight x 12\n" in many


def test_the_text_leaves_out_what_does_not_run(tools):
    source = tools.write("input x : f16[64, 256]\ninput pos : i32[1]\nstate k : f16[2048, 256]\n"
                         "all = store(k, x, pos)\noutput y = attention(x, all, all, head = 64, causal = pos)\n")
    flags = [*slow_host(tools, mac_ns=0.5), "--position=1900"]
    assert not all(layer["runs"] for layer in report(tools, source, *flags)["schedules"][0]["layers"])
    text = tools.run("orkc", source, *flags, "--report").stdout
    ranges = re.findall(r"from position (\d+)(?: to (\d+))?", text)
    assert ranges and all(int(low) <= 1900 <= int(high or 1900) for low, high in ranges)


def test_another_program_gets_one_run_of_the_chosen_size(tools):
    source = tools.write(PRODUCT)
    facts = report(tools, source, "--dim=M=20")
    (run,) = facts["summary"]["runs"]
    assert facts["schedules"][run["schedule"]]["dims"] == {"M": 32}
    assert {"w", "before w", "after w"} == {layer["label"] for layer in facts["summary"]["costliest"]}
    text = tools.run("orkc", source, "--report").stdout
    assert "for M <= 256; the NPU is busy" in text and "token" not in text


def test_a_language_model_without_a_stated_context_has_that_of_its_cache(tools):
    source = tools.write("dim T <= 4\ninput ids : i32[T]\ninput pos : i32[1]\nweight e : f16[50, 32] = random(1)\n"
                         "state k : f16[40, 32]\nx = embed(e, ids)\nall = store(k, x, pos)\n"
                         "output logits = linear(attention(x, all, all, head = 32, causal = pos), e)\n")
    assert [each["tokens"] for each in report(tools, source)["summary"]["prefill"]] == [40]


@pytest.mark.parametrize("model, label", [("families/phi3", "model.layers.*.self_attn"),
                                          ("qwen3.gguf", "blk.*.attention")])
def test_an_attention_is_named_after_its_module(tools, model, label):
    rows = report(tools, tools.root / "tests/fixtures/models" / model, "-DCHUNK=1")["schedules"][0]["folded"]
    assert {row["label"] for row in rows if row["kind"] == "attention"} == {label}


def test_rope_does_not_count_as_attention_for_copying_the_queries_in(tools, llama):
    rows = report(tools, llama, "-DW=i8", "-DLAYERS=1", "-DCHUNK=128")["schedules"][-1]["folded"]
    assert [row["kind"] for row in rows if re.search("rope.*copy in", row["operations"])] == ["rope"]


def advice(facts):
    return {each["topic"]: each.get("flag") for each in facts["summary"]["advice"]}


@pytest.mark.parametrize("topic, flag, text, flags", [
    ("cores", "--cores 3", PRODUCT, ["--cores=1"]),
    ("weight type", "-D W=i8", PRODUCT, ["-DM=1"]),
    ("weight type", "--bits 8", PRODUCT.replace("type W = f16", "").replace("W[", "f16["), ["-DM=1"]),
    ("weight type", "--bits 5", PRODUCT.replace("W[1024", "W[4096"), ["-DM=1", "-DW=i8"]),
    ("groups", "-D W=i8", PRODUCT, ["-DM=32", "-DW=i4g32"]),
    ("driver", "--driver rknpu", PRODUCT, ["-DM=1", "--driver=rocket"]),
    ("pipelining", "--pipeline auto", PRODUCT + "output z = linear(softmax(linear(softmax(y), w)), w)\n",
     ["-DM=1024", "--pipeline=off"]),
    ("optimisation", "-O1", PRODUCT, ["-O0"])],
    ids=["cores", "W", "8 bits", "5 bits", "groups", "driver", "pipelining", "O0"])
def test_following_the_advice_saves_time(tools, topic, flag, text, flags):
    source = tools.write(text)
    before = report(tools, source, *flags)
    assert advice(before)[topic] == flag
    after = report(tools, source, *flags, *flag.split())
    assert after["summary"]["runs"][0]["modelled_us"] < 0.95 * before["summary"]["runs"][0]["modelled_us"]
    assert advice(after).get(topic) != flag


@pytest.mark.parametrize("operation, flag", [("min(y, 0.5)", "--forms all"), ("exp(y)", None)])
def test_all_forms_are_advised_only_if_one_of_them_would_serve(tools, operation, flag):
    source = tools.write("input x : f16[512, 256]\nweight w : f16[256, 256] = random(1)\ny = linear(x, w)\n"
                         f"output z = linear({operation}, w)\n")
    assert advice(report(tools, source, "--forms=recorded"))["host"] == flag
    places = [layer["place"] for layer in report(tools, source)["schedules"][0]["layers"]
              if operation[:3] in layer["operations"]]
    assert places == ["npu" if flag else "host"]


def test_a_product_that_is_bound_by_its_macs_gets_no_advice_on_weights(tools):
    assert not advice(report(tools, tools.write(PRODUCT), "-DM=1024")).keys() & {"weight type", "cores", "driver"}


def test_a_language_model_is_told_of_chunks_and_drafts(tools, llama):
    before = report(tools, llama, "-DCHUNK=4", "-DCONTEXT=128")
    assert advice(before)["chunk"] == "-D CHUNK=16" and advice(before)["speculative decoding"] == "-D LOGITS=4"
    after = report(tools, llama, "-DCHUNK=16", "-DCONTEXT=128", "-DLOGITS=4")
    assert after["summary"]["prefill"][0]["modelled_us"] < before["summary"]["prefill"][0]["modelled_us"]
    assert advice(after)["speculative decoding"] is None
    assert "speculative decoding" not in advice(report(tools, llama, "-DCHUNK=1", "-DCONTEXT=128"))


def test_a_costly_operation_on_the_host_is_named_with_its_reason(tools, llama):
    facts = report(tools, llama, "-DCHUNK=64", "-DKV=f32", "--position=1900")
    told = next(each for each in facts["summary"]["advice"] if each["topic"] == "host")
    assert told["flag"] == "-D KV=f16" and "'attention'" in told["text"] and "f32 keys or values" in told["text"]


def plot(tools, source, *flags):
    """Its texts, and the titles of the boxes that are not faint."""
    picture = ElementTree.fromstring(tools.run("orkc", source, "--plot=-", *flags).stdout)
    return ([text.text for text in picture.findall("{*}text")],
            [box[0].text for box in picture.findall("{*}rect") if len(box) and not box.get("opacity")])


def test_the_plot_shows_one_layer_of_decode(tools, llama):
    texts, titles = plot(tools, llama, *SIZES, "--dim=T=1", "--layer=1", "--position=100")
    assert "T = 1, position 100" in texts[0] and {"host", "NPU", "up_proj", "down_proj"} <= set(texts)
    assert set(re.findall(r"layers\.(\d+)\.\w+[\w.]*: ", "\n".join(titles))) == {"1"}
    texts, titles = plot(tools, llama, *SIZES, "--pipeline=on")
    assert "T = 64" in texts[0]
    assert all(any(re.match(rf".*1.mlp.down_proj: .*\({piece}\):", title) for title in titles) for piece in (0, 1))
    assert set(re.findall(r"layers\.(\d+)\.mlp.up_proj: ", "\n".join(titles))) == {"0", "1", "2"}


@pytest.mark.parametrize("flags, status, message", [
    (["--plot=p.svg", "--layer=7"], 1, "a name such as 'w'"),
    (["--plot=p.svg", "--layer=x"], 1, "no kernel that runs"),
    (["--plot=p.svg", "--layer="], 2, "not an empty one"),
    (["--report", "--layer=w"], 2, "--layer is for --plot"),
    (["--report", "--dim=T=1"], 1, "the program has only M"),
    (["--report", "--dim=M=257"], 1, "from 1 to 256"),
    (["--report", "--dim=M=1x"], 1, "from 1 to 256"),
    (["--report", "--dim=M"], 2, "NAME=SIZE"),
    (["--dim=M=1"], 2, "-D sets a dim's bound")])
def test_a_wrong_layer_or_dim_is_refused(tools, flags, status, message):
    assert message in tools.run("orkc", tools.write(PRODUCT), *flags, status=status).stderr
    assert not (tools.folder / "p.svg").exists()
