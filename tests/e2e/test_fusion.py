"""What a product's own tasks take on, what follows on the DPU alone, and what stays on the host."""

import numpy as np
import pytest
from compiled import forms, normal, places, relative_error, report, silu, with_weights

HEAD = ('{declaration} {m}\ninput x : f16[M, {k}]\ninput r : f16[M, 96]\nweight w : f16[96, {k}] = "w"\n'
        'weight b : f32[96] = "b"\nweight v : f16[96, 96] = "v"\nweight c : f16[96] = "b"\n')


def run(tools, expression, m=48, k=64, flags=(), rows=None, declaration="dim M <="):
    """Checks an expression against NumPy, and returns its report."""
    arrays = {"w": normal(1, 96, k, scale=k ** -0.5), "b": normal(2, 96), "v": normal(3, 96, 96, scale=0.1)}
    inputs = {"x": normal(4, rows or m, k), "r": np.abs(normal(5, rows or m, 96)) + np.float16(0.5)}
    head = HEAD.format(declaration=declaration, m=m, k=k)
    source = with_weights(tools, head + f"output y = {expression}\n", **arrays)
    facts = report(tools, source, *flags)
    y, = tools.infer("model.bin", inputs, ["y"])
    names = {name: value.astype(np.float64) for name, value in {**arrays, **inputs, "c": arrays["b"]}.items()}
    names.update(linear=lambda a, w, bias=0: a @ w.T + bias, relu=lambda a: np.maximum(a, 0), silu=silu, tanh=np.tanh,
                 sigmoid=lambda a: 1 / (1 + np.exp(-a)), max=np.maximum, min=np.minimum, exp=np.exp)
    assert relative_error(y, eval(expression, names)) < 0.002
    return facts


def largest_forms(tools, facts):
    step = next(layer["step"] for layer in facts["schedules"][-1]["layers"] if layer["place"] == "npu")
    listing = tools.run("orkc", f"--dump={step}", "model.bin").stdout
    return {line.split()[-1].replace("+reuse", "") for line in listing.splitlines() if line.startswith("  task ")}


@pytest.mark.parametrize("expression, suffix", [
    ("linear(x, w, b)", "+bias"), ("linear(x, w) + b", "+bias"), ("relu(linear(x, w, b))", "+bias+relu"),
    ("linear(x, w) + r", "+add"), ("r * linear(x, w)", "+mul"), ("max(linear(x, w), r)", "+max"),
    ("relu(linear(x, w, b) + r)", "+bias+add+relu"), ("relu(linear(x, w)) * r", "+relu+mul"),
    ("sigmoid(linear(x, w, b))", "+bias+table"), ("tanh(linear(x, w))", "+signed_table"), ("linear(x, w) * c", "+mul")])
def test_the_output_stage_takes_it_in_one_task(tools, expression, suffix):
    facts = run(tools, expression, flags=["--mode=stream"])
    assert {form.replace(".rows-rows", "").replace(".rows-cube", "") for form in largest_forms(tools, facts)} == {
        "matmul.f16.stream" + suffix}


def test_a_split_k_takes_the_bias_and_tensor_first_and_the_relu_last(tools):
    facts = run(tools, "relu(linear(x, w, b) + r)", k=9000, flags=["--mode=stream"])
    assert largest_forms(tools, facts) == {"matmul.f16.stream+bias+add", "matmul.f16.stream+add",
                                           "matmul.f16.stream+add+relu"}


@pytest.mark.parametrize("k", [64, 5000])
@pytest.mark.parametrize("rows", [1, 5, 48])
@pytest.mark.parametrize("inner", [
    "silu(linear(x, w)) * linear(x, w, b)", "r - linear(x, w)", "relu(linear(x, w) * r)", "min(linear(x, w), r) - r",
    "relu(silu(linear(x, w)) * r - 0.5)", "-linear(x, w) / 3", "silu(silu(linear(x, w))) + linear(x, w)"])
def test_operations_between_products_stay_in_the_submit(tools, inner, rows, k):
    facts = run(tools, f"linear({inner}, v)", k=k, rows=rows)
    for schedule in facts["schedules"]:
        assert places(schedule)[0] == places(schedule)[-1] == "host" and set(places(schedule)[1:-1]) == {"npu"}


@pytest.mark.parametrize("rows, place", [("const M = 16", "npu"), ("const M = 80", "npu"), ("const M = 37", "host"),
                                         ("dim M <= 48", "host")])
@pytest.mark.parametrize("k", [64, 5000])
@pytest.mark.parametrize("inner", ["linear(x, w) / r", "r / (sigmoid(linear(x, w)) + r)"])
def test_the_npu_divides_only_where_no_padding_can_give_nan(tools, inner, k, rows, place):
    declaration, m = rows.rsplit(" ", 1)
    facts = run(tools, f"linear({inner}, v)", m=int(m), k=k, declaration=declaration)
    assert ("eltwise.div.f16" in forms(facts)) == (place == "npu")
    tools.run("ork-run", "model.bin", "--device=sim", "--record=traces", "--input=x=in.x.npy", "--input=r=in.r.npy")
    traces = [trace.read_text() for trace in tools.folder.glob("traces/*/trace.yaml")]
    assert traces and not any("mask:" in trace for trace in traces)


def test_only_an_addition_behind_a_product_takes_a_late_relu(tools):
    facts = run(tools, "linear(relu(relu(linear(x, w) * r) + r), v)")
    assert {form for form in forms(facts) if "relu" in form} == {"eltwise.relu.f16"}


def test_a_second_table_takes_a_second_submit(tools):
    facts = run(tools, "linear(tanh(linear(sigmoid(linear(x, w)), v)), v)")
    assert [schedule["totals"]["submits"] for schedule in facts["schedules"]] == [2] * len(facts["schedules"])
    assert tools.run("orkc", "--dump", "model.bin").stdout.count("ping-pong on") == 0


def test_a_function_without_a_form_goes_to_the_host_with_its_reason(tools):
    schedule = run(tools, "linear(exp(linear(x, w)), v)")["schedules"][-1]
    assert places(schedule) == ["host", "npu", "host", "npu", "host"]
    assert {"count": 1, "line": 9, "operation": "exp",
            "reason": "no form computes it accurately for every input"} in schedule["left_on_host"]


@pytest.mark.parametrize("expression", ["relu(linear(x, w, b) + r)", "linear(silu(linear(x, w)) * r, v) + r"])
def test_o0_fuses_nothing_and_agrees(tools, expression):
    facts = run(tools, expression, k=700, flags=["-O0"])
    assert forms(facts) <= {"matmul.f16.stream", "matmul.f16-f32.stream", "matmul.f16.stream+add"}
    assert all("," not in layer["operations"] for layer in facts["schedules"][-1]["layers"])


@pytest.mark.parametrize("function", ["sum", "mean"])
def test_a_sum_between_products_is_a_product_with_ones(tools, function):
    w, v, x = normal(1, 64, 64, scale=0.1), normal(2, 32, 1), normal(3, 20, 64)
    source = with_weights(tools, 'input x : f16[20, 64]\nweight w : f16[64, 64] = "w"\nweight v : f16[32, 1] = "v"\n'
                                 f'output y = linear(reshape({function}(linear(x, w), axis = 1), [20, 1]), v)\n',
                          w=w, v=v)
    assert places(report(tools, source)["schedules"][0]) == ["host", "npu", "npu", "npu", "host"]
    y, = tools.infer("model.bin", {"x": x}, ["y"])
    assert relative_error(y, getattr(np, function)(x.astype(np.float64) @ w.T, axis=1)[:, None] @ v.T) < 0.002


def test_small_independent_products_go_whole_to_different_cores(tools):
    source = tools.write("input x : f16[4, 512]\nfor i in 0..3 {\n  weight w : f16[32, 512] = random(i)\n"
                         '  output "y{i}" = linear(x, w)\n}\n')
    assert "tasks by lane 1 1 1" in tools.run("orkc", source, "--dump").stdout


def test_host_work_that_a_submit_does_not_need_overlaps_it(tools):
    source = tools.write("input x : f16[64, 512]\ninput big : f32[300, 1024]\nweight w : f16[512, 512] = random(1)\n"
                         "output y = linear(x, w)\noutput z = softmax(big)\n")
    totals = report(tools, source, "--verify")["schedules"][0]["totals"]
    assert "overlaps the next 1" in tools.run("orkc", "--dump", "model.bin").stdout
    assert totals["modelled_us"] < totals["modelled_npu_us"] + totals["modelled_host_us"] - 30


def test_a_long_lane_can_be_cut_into_jobs_that_each_load_the_table(tools):
    source = tools.write("input x : f16[4, 32]\nweight v : f16[32, 32] = random(1)\n"
                         "h = x\nfor i in 0..600 {\n  h = sigmoid(linear(h, v))\n}\noutput y = h\n")
    listing = tools.run("orkc", source, "--cores=1", "--dump", "--verify").stdout
    assert listing.count("may start a job") == listing.count("loads the sigmoid table") > 1
