"""Timings that boards' owners have published, each with the plan of what was timed.

A timing is here if its core count and its tiling are known. Where one shape was timed several times in one set-up,
the fastest counts. The pages that are named in capitals are in happyme531's open_rknpu2_lm_infer, under
llm_generated_docs/, or in the same author's rknpu2_matmul_open.
"""

import csv
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, Iterator

import open_engine
import tilings
from plans import Plan, Price, product
from tilings import Decoder, OpenChoice, Product

MICROSECONDS = {"us": 1, "ms": 1000}
OPEN = "rknpu2_matmul_open"
# The models of the vendor's table whose layers are all alike, and plain.
DECODERS = {
    "Qwen2 0.5B": Decoder(24, 896, 896, 128, 4864, 151936),
    "Qwen3 0.6B": Decoder(28, 1024, 2048, 1024, 3072, 151936),
    "TinyLLAMA 1.1B": Decoder(22, 2048, 2048, 256, 5632, 32000),
    "Qwen2.5 1.5B": Decoder(28, 1536, 1536, 256, 8960, 151936),
    "InternLM2 1.8B": Decoder(24, 2048, 2048, 1024, 8192, 92544),
    "Gemma2 2B": Decoder(26, 2304, 2048, 1024, 9216, 256000),
    "Phi3 3.8B": Decoder(32, 3072, 3072, 3072, 8192, 32064),
    "ChatGLM3 6B": Decoder(28, 4096, 4096, 256, 13696, 65024),
}
VENDOR_PROMPT = 128


@dataclass(frozen=True)
class Timing:
    stack: str
    work: Product | str
    setup: str
    source: str
    measured_us: float
    plan: Plan
    part: str = "modelled_us"  # The member of the plan's price that was timed.

    @property
    def family(self) -> tuple[object, ...]:
        """Timings that share their weights, or their work, are too alike to test one another."""
        if isinstance(self.work, str):
            return self.stack, self.work
        return self.stack, self.work.dtype, self.work.k, self.work.n

    def modelled_us(self, price: Price) -> float:
        return float(getattr(price, self.part))


@dataclass(frozen=True)
class Row:
    """A row of board-timings.csv."""

    line: int
    cells: dict[str, str]

    @property
    def is_product(self) -> bool:
        return all(self.cells[size] for size in "mkn") and self.cells["unit"] in (*MICROSECONDS, "GOP/s")

    @property
    def work(self) -> Product:
        return Product(self.cells["dtype"], int(self.cells["m"]), int(self.cells["k"]), int(self.cells["n"]))

    @property
    def value(self) -> float:
        return float(self.cells["value"])

    @property
    def source(self) -> str:
        return f"board-timings.csv:{self.line}"

    @property
    def measured_us(self) -> float:
        """Of a product."""
        if self.cells["unit"] == "GOP/s":
            return 2 * self.work.m * self.work.k * self.work.n / self.value / 1000
        return self.value * MICROSECONDS[self.cells["unit"]]

    def timing(self, stack: str, setup: str, plan: Plan, part: str = "modelled_us") -> Timing:
        return Timing(stack, self.work, setup, self.source, self.measured_us, plan, part)


def read_rows(shared: Path) -> list[Row]:
    with (shared / "hardware" / "board-timings.csv").open(newline="") as file:
        return [Row(line, cells) for line, cells in enumerate(csv.DictReader(file), 2)]


def planned(build: Callable[..., None], *arguments: object, **options: object) -> Plan:
    plan = Plan()
    build(plan, *arguments, **options)
    return plan


def cores_text(cores: int) -> str:
    return f"{cores} core{'s' * (cores > 1)}"


def fastest(rows: list[Row]) -> list[Row]:
    best: dict[tuple[Product, str], Row] = {}
    for row in rows:
        key = row.work, row.cells["includes_host"]
        if key not in best or row.measured_us < best[key].measured_us:
            best[key] = row
    return list(best.values())


def vendor_timings(rows: list[Row]) -> Iterator[Timing]:
    """Past K = 8192 the library's tiling of more than one row is not known."""
    for row in fastest([row for row in rows if row.cells["stack"].startswith("rknn_matmul")
                        and row.cells["layout"] == "native" and (row.work.k <= 8192 or row.work.m == 1)]):
        plan, work = Plan(), row.work
        is_whole_call = row.cells["includes_host"] == "yes"
        if is_whole_call:
            tilings.pack_input(plan, work, "cube")
        tilings.vendor(plan, work)
        if is_whole_call:
            plan.sync(4 * work.m * work.n)
            tilings.gather(plan, work, "cube", 4 * work.m * work.n, 1)
        yield row.timing("vendor", "1 core, call" if is_whole_call else "1 core, submit", plan)


def open_timings(rows: list[Row]) -> Iterator[Timing]:
    """The library's own benchmark deals whole tiles: at N = 11008, four of them to three cores."""
    for row in rows:
        if row.cells["stack"] == OPEN:
            choice = OpenChoice(layout="cube", cores=int(row.cells["cores"]), whole_tiles=True)
            yield row.timing(OPEN, f"{cores_text(choice.cores)}, call", planned(tilings.matmul_open, row.work, choice))


def rocket_timings(rows: list[Row]) -> Iterator[Timing]:
    """The planner's fp16 tiles are known for 128 rows and for multiples of 256."""
    for row in fastest([row for row in rows if row.cells["metric"] == "device_time" and row.work.m >= 128]):
        plan = planned(tilings.rocket_fp16, row.work, (128, 768, 128) if row.work.m == 128 else (256, 512, 128))
        yield row.timing("rocket-userspace", "1 core, device", plan, "npu_us")

    # Probes of one job on the stock kernel: the first row of each is its median, with nothing tuned.
    tasks_in_job = {"submit_round_trip": 1, "time_for_4_tasks": 4, "time_for_64_tasks": 64}
    seen = set()
    for row in rows:
        count, work = tasks_in_job.get(row.cells["metric"]), row.work
        if count and work not in seen:
            seen.add(work)
            plan = Plan("rocket", int(row.cells["clock_mhz"]))
            output_bytes = 2 if work.dtype == "fp16" else 4
            plan.add(0, work.dtype, product(work.dtype, work.m, work.k, work.n, output_bytes), count)
            plan.submit()
            yield row.timing("rocket-userspace", f"rocket, 600 MHz, {count} task{'s' * (count > 1)}", plan)


def w4a8_timings() -> Iterator[Timing]:
    """The driver's times were taken during whole calls, so they include what the host's passes cost the NPU."""
    def timing(linear: open_engine.Linear, setup: str, milliseconds: float) -> Timing:
        return Timing(OPEN, linear.work, f"3 cores, {setup}", "QWEN3_W4A8_UTILIZATION", 1000 * milliseconds,
                      planned(open_engine.run_linear, linear), "npu_us" if "device" in setup else "modelled_us")

    wide = open_engine.gate_and_up(128)
    for linear, on_device, whole in ((wide, 2.615, 7.2), (open_engine.attention_output(128), 0.82, 1.561),
                                     (open_engine.down(128), 1.841, 3.132)):
        yield timing(linear, "device", on_device)
        yield timing(linear, "call", whole)
    yield timing(replace(wide, swiglu="fp64"), "call, SwiGLU", 8.683)
    for rows, milliseconds in (64, 3.107), (32, 4.411), (16, 7.73):
        choice = replace(wide.choice, most_rows=2 * rows)
        yield timing(replace(wide, choice=choice), f"device, {rows} rows", milliseconds)
    for count, milliseconds in (3, 2.668), (4, 2.744):
        choice = replace(wide.choice, column_tasks=count)
        yield timing(replace(wide, choice=choice), f"device, {count} column tasks", milliseconds)

    down, page = open_engine.down(128), "QWEN3_FFN_DOWN_BOTTLENECK"
    yield Timing(OPEN, down.work, "3 cores, the host's part", page, 2697, planned(open_engine.run_linear, down),
                 "host_us")
    plan = planned(tilings.add_open_slice, down.work, down.choice, down.slices[-1])
    plan.submit()
    yield Timing(OPEN, down.work, "3 cores, device, last slice", page, 144, plan, "npu_us")


def fp16_timings() -> Iterator[Timing]:
    layers = 24
    for k, n, times in ((1024, 3072, (33.64, 48.43, 128.41)), (1024, 1024, (15.35, 19.29, 52.62)),
                        (1024, 4096, (42.98, 63.57, 148.59))):
        for m, milliseconds in zip((256, 384, 1024), times):
            work, choice = Product("fp16", m, k, n), OpenChoice(fused_gelu=n == 4096)
            yield Timing(OPEN, work, "3 cores, call, GELU" if choice.fused_gelu else "3 cores, call",
                         "NPU_FFN_GELU_RESEARCH", 1000 * milliseconds / layers,
                         planned(tilings.matmul_open, work, choice))


def ork_driver_timings() -> Iterator[Timing]:
    """From oRKLLM/ork-driver."""
    work = Product("int8", 8, 3584, 1216)
    yield Timing("ork-driver", work, "1 core, submit", "tools/re/README.md", 609, planned(tilings.vendor, work))
    for m, n, milliseconds in (128, 2048, 4.05), (128, 6144, 11.9), (256, 2048, 8.21):
        work = Product("int4", m, 2048, n)
        yield Timing("ork-driver", work, "3 cores, call", "OPS_REGISTRY.md", 1000 * milliseconds,
                     planned(tilings.ork_driver, work, 2048))


def attention_timings() -> Iterator[Timing]:
    for queries, times in (1, (1.79, 0.941, 0.763)), (32, (3.847, 3.077, 2.676)):
        for cores, milliseconds in enumerate(times, 1):
            yield Timing(OPEN, f"attention {queries}x4096", f"{cores_text(cores)}, call", "ATTENTION",
                         1000 * milliseconds, planned(open_engine.fused_attention, queries, 4096, cores))

    # A prefill of 4096, in blocks of 32 queries.
    stages: list[tuple[str, Callable[[Plan, int, int, int], None], float]] = [
        ("scores", open_engine.add_scores, 54.3), ("exp", open_engine.add_exp, 63.8),
        ("mixing", open_engine.add_mixing, 78.3)]
    for stage, add, milliseconds in stages:
        plan = Plan()
        for keys in range(32, 4097, 32):
            add(plan, 32, keys, 3)
            plan.submit()
        yield Timing(OPEN, f"attention's {stage}", "3 cores, device", "ATTENTION_PREFILL_LIMITS", 1000 * milliseconds,
                     plan, "npu_us")


def vendor_decode_timings(rows: list[Row]) -> Iterator[Timing]:
    for row in rows:
        if row.cells["stack"].endswith("RK3588") and row.cells["metric"] == "decode_rate":
            name = row.cells["note"].split("; ")[1]
            if name in DECODERS:
                yield Timing("vendor", name, "3 cores, a token", row.source, 1e6 / row.value,
                             planned(tilings.vendor_decode, DECODERS[name], VENDOR_PROMPT))


def host_timings(rows: list[Row]) -> Iterator[Timing]:
    """Of the CPU's cores alone. A rate becomes the time of 100 MB.

    Passes over 4 MiB or less are left out: they time the CPU's 5 MiB of caches, which the model does not have.
    """
    size = 10**8
    for row in rows:
        if row.cells["metric"] == "cpu_stream_bandwidth":
            yield Timing("CPU", "stream", "4 threads", row.source, size / row.value / 1000,
                         planned(Plan.host, [("rows", size)]))
        elif row.cells["metric"] == "cpu_memcpy_bandwidth" and "4 MiB" not in row.cells["note"]:
            yield Timing("CPU", "memcpy", "1 thread", row.source, size / row.value / 1000,
                         planned(Plan.host, [("rows", 2 * size)], threads=1))
    yield Timing("CPU", "read", "1 thread", "the library's wiki, 3.1", size / 16.9e3,
                 planned(Plan.host, [("rows", size)], threads=1))
    yield Timing(OPEN, "scan before down", "4 threads", "QWEN3_W4A8_PIPELINE_REVIEW", 265,
                 planned(open_engine.scan, open_engine.down(128)))
    yield Timing(OPEN, "last pass of gate", "4 threads, SwiGLU", "QWEN3_W4A8_PIPELINE_REVIEW", 2925,
                 planned(open_engine.finish, replace(open_engine.gate_and_up(128), swiglu="fp64"), 2))


def load(shared: Path) -> list[Timing]:
    """The timings of which half are fitted."""
    rows = read_rows(shared)
    products = [row for row in rows if row.is_product]
    return [*vendor_timings(products), *open_timings(products), *rocket_timings(products), *w4a8_timings(),
            *fp16_timings(), *ork_driver_timings(), *attention_timings(), *vendor_decode_timings(rows),
            *host_timings(rows)]


def whole_blocks() -> Iterator[Timing]:
    """The engine's feed-forward block of Qwen3-4B, and the whole model's decode. None is ever fitted."""
    def ffn(setup: str, milliseconds: float, plan: Plan) -> Timing:
        return Timing("engine", "FFN", setup, "IRQ_W8A8_TP_EVAL", 1000 * milliseconds, plan)

    def w4a8(rows: int, chained: bool = False) -> Plan:
        return planned(open_engine.w4a8_ffn, open_engine.gate_and_up(rows), open_engine.down(rows), chained)

    yield ffn("W4A8, 128 rows", 8.236, w4a8(128))
    yield ffn("W4A8, 64 rows", 4.421, w4a8(64))
    yield ffn("W4A8, 1 row, 8 submits", 1.533, w4a8(1))
    yield ffn("W4A8, 1 row, 2 submits", 1.338, w4a8(1, chained=True))
    yield ffn("int8, 128 rows, CPU sums", 11.872, planned(open_engine.int8_ffn, 128))
    yield ffn("int8, 128 rows, NPU sums", 11.437, planned(open_engine.int8_ffn, 128, npu_sums=True))
    yield ffn("int8, 128 rows, NPU dequantises", 16.371,
              planned(open_engine.int8_ffn, 128, npu_sums=True, npu_dequantises=True))
    # Each is the mean of 128 tokens from that position on.
    for position, rate in (512, 10.726), (3800, 8.544):
        yield Timing("engine", "Decode", f"a token at {position}", "README", 1e6 / rate,
                     planned(open_engine.decode_qwen3_4b, position + 64))
