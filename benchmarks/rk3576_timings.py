"""The RK3576's published timings, each with its tasks rebuilt as nearly as they are known.

Those of rocket-userspace are in gregordinary's rockchip-npu-notes (chips/rk3576.md and perf/rk3576-graph.md) and in
that library's comments. Those of charsiu are in gahingwoo's README, docs/ and comments. The vendor's are in
board-timings.csv.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator, Sequence

from board_timings import DECODERS, VENDOR_PROMPT, Timing, read_rows
from plans import Form, Plan, Price, pieces, shares
from tilings import Decoder

USERSPACE, CHARSIU, VENDOR = "rocket-userspace", "charsiu", "vendor"
LLAMA_1B = Decoder(16, 2048, 2048, 512, 8192, 128256)
# The vendor says "top clocks". Its decode waits for DRAM, so the choice matters little.
VENDOR_MHZ = 950
BANK_BYTES = 65536
# rocket-userspace gives a feature up to six banks, and fewer where the weights need them.
MOST_FEATURE_BANKS, WINDOW_BANKS = 6, 7
# What that stack's host did in each run, by its own profile: mostly checking that each layer wrote its output.
HOST_US = {"MobileNetV1": 2690, "ResNet-18": 2290}


@dataclass(frozen=True)
class TimingWithHost(Timing):
    """A whole run, whose host's part is published and not modelled."""

    host_us: float = 0

    def modelled_us(self, price: Price) -> float:
        return super().modelled_us(price) + self.host_us


def layer(kind: str, side: int, channels: int, filters: int, window: int = 1, stride: int = 1) -> Form:
    """On a square plane that is padded to keep its size."""
    return Form(kind, (side, side, channels), (side // stride, side // stride, filters), window, stride)


def bands(whole: Form) -> list[Form]:
    """The layer as the fewest tasks whose lines fit the feature's banks."""
    width, height, channels = whole.reads
    if whole.kind not in ("conv", "depthwise"):
        return [whole]
    group_bytes = 32 * channels * whole.side ** 2 if whole.kind == "conv" else 1
    weight_banks = -(-min(2, whole.writes[2] // 32) * group_bytes // BANK_BYTES)
    lines = min(MOST_FEATURE_BANKS, max(4, WINDOW_BANKS - weight_banks)) * BANK_BYTES // (width * channels)
    if height <= lines:
        return [whole]
    most_rows = (lines - whole.side) // whole.stride + 1
    return [replace(whole, reads=(width, (rows - 1) * whole.stride + max(whole.side, whole.stride), channels),
                    writes=(whole.writes[0], rows, whole.writes[2]))
            for rows in shares(whole.writes[1], -(-whole.writes[1] // most_rows))]


def chain(layers: Sequence[Form], clock_mhz: int = 786) -> Plan:
    plan = Plan("rocket", clock_mhz)
    for whole in layers:
        for band in bands(whole):
            plan.add_form(0, band)
    plan.submit()
    return plan


def classifier(channels: int) -> list[Form]:
    return [Form("average pool", (7, 7, channels), (1, 1, channels), 7, 7), layer("conv", 1, channels, 1024)]


def add(side: int, channels: int) -> Form:
    return layer("conv", side, 2 * channels, channels)


def mobilenet_v1() -> list[Form]:
    """Its image is padded to 32 channels."""
    layers, side, channels = [layer("conv", 224, 32, 32, 3, 2)], 112, 32
    for filters, stride in (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *5 * [(512, 1)], (1024, 2), \
            (1024, 1):
        layers += [layer("depthwise", side, channels, channels, 3, stride),
                   layer("conv", side // stride, channels, filters)]
        side, channels = side // stride, filters
    return layers + classifier(channels)


def mobilenet_v2() -> list[Form]:
    """All channels are padded to whole groups."""
    def padded(count: int) -> int:
        return -(-count // 32) * 32

    layers, side, channels = [layer("conv", 224, 32, 32, 3, 2)], 112, 32
    for expansion, filters, blocks, first_stride in ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2),
                                                     (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)):
        for block in range(blocks):
            wide, stride = padded(expansion * channels), 1 if block else first_stride
            if expansion > 1:
                layers.append(layer("conv", side, padded(channels), wide))
            layers.append(layer("depthwise", side, wide, wide, 3, stride))
            side, channels = side // stride, filters
            layers.append(layer("conv", side, wide, padded(filters)))
            if block:
                layers.append(add(side, padded(filters)))
    return layers + [layer("conv", 7, 320, 1280), *classifier(1280)]


def resnet_18(packed_image: bool) -> list[Form]:
    stem = layer("image", 224, 3, 64, 7, 2) if packed_image else layer("conv", 224, 32, 64, 7, 2)
    layers, side, channels = [stem, layer("max pool", 112, 64, 64, 3, 2)], 56, 64
    for filters in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = filters // channels
        layers += [layer("conv", side, channels, filters, 3, stride),
                   layer("conv", side // stride, filters, filters, 3)]
        if stride > 1:
            layers.append(layer("conv", side, channels, filters, 1, stride))
        side, channels = side // stride, filters
        layers.append(add(side, channels))
    return layers + classifier(channels)


def layer_timings() -> Iterator[Timing]:
    """As the driver timed them."""
    def timing(whole: Form, microseconds: int) -> Timing:
        side, _, channels = whole.reads
        work = f"{whole.kind} {whole.side}x{whole.side} of {side}x{side}, {channels} -> {whole.writes[2]}"
        return Timing(USERSPACE, work, "tasks", "", microseconds, chain([whole]), "tasks_us")

    for window, microseconds in (1, 301), (3, 452), (5, 1003), (7, 1802):
        yield timing(layer("conv", 224, 32, 64, window, 2), microseconds)
    yield timing(layer("conv", 112, 32, 64, 7), 1651)
    yield timing(layer("conv", 224, 32, 32, 7, 2), 952)
    for channels, microseconds in (32, 302), (64, 602), (128, 1249):
        yield timing(layer("conv", 224, channels, 32, 3, 2), microseconds)
    yield timing(layer("image", 224, 3, 64, 7, 2), 251)
    yield timing(layer("image", 224, 3, 32, 3, 2), 102)


def product(kind: str, m: int, k: int, n: int) -> Form:
    width, height = (1, m) if kind == "float" else (m, 1)
    return Form(kind, (width, height, k), (width, height, n))


def stream_timings() -> Iterator[Timing]:
    """Of 32 equal tasks in one job. That kernel chains none, so the int32 form stands for them."""
    tasks = 32
    for m, k, n, microseconds in (1, 1024, 1024, 111.6), (1, 2048, 1024, 201.9), (32, 2048, 1024, 217.6):
        plan = Plan("rocket")
        plan.add_form(0, product("int32", m, k, n), tasks)
        plan.submit()
        yield Timing(CHARSIU, f"int8 {m}x{k}x{n}", f"{tasks} tasks", "", tasks * microseconds, plan, "tasks_us")


def product_timings() -> Iterator[Timing]:
    """From submit to fence. A task has as many rows as fit four banks."""
    plan = Plan("rocket")
    for rows in shares(512, 4):
        plan.add_form(0, product("conv", rows, 1536, 1536))
        plan.submit()
    yield Timing(USERSPACE, "int8 512x1536x1536", "4 submits", "", 2100, plan)
    for m, k, n, microseconds in ((512, 1536, 1536, 4500), (512, 1536, 4480, 11300), (512, 1536, 8192, 35700),
                                  (1, 2048, 256, 122), (16, 2048, 256, 173)):
        plan = Plan("rocket")
        for rows in pieces(m, 4 * BANK_BYTES // (2 * k)):
            plan.add_form(0, product("float", rows, k, n))
        plan.submit()
        yield Timing(USERSPACE, f"fp16 {m}x{k}x{n}", "submit", "", microseconds, plan)


def add_call(plan: Plan, tasks: Sequence[Form]) -> None:
    """Products of one row that share it. Each goes to the core that has fewer weights; the host adds up the results."""
    loads = [0, 0]
    for task in tasks:
        core = loads.index(min(loads))
        loads[core] += task.reads[2] * task.writes[2]
        plan.add_form(core, task)
    read, written = 2 * max(task.reads[2] for task in tasks), 4 * sum(task.writes[2] for task in tasks)
    plan.host([("rows", 3 * read)], threads=1)
    plan.sync(read)
    plan.submit()
    plan.sync(written)
    plan.host([("rows", 2 * written)], threads=1)


def add_attention(plan: Plan, model: Decoder, position: int) -> None:
    plan.host([("rows", 2 * 2 * model.keys * position)], 2 * model.queries * position)


def charsiu_call(plan: Plan, k: int, *widths: int) -> None:
    """A slice of K is a group of its weights' scales."""
    add_call(plan, [product("w4", 1, depth, columns)
                    for n in widths for depth in pieces(k, 1024) for columns in pieces(n, 8192)])


def charsiu_token(model: Decoder) -> Plan:
    plan = Plan("rocket", 594)
    for _ in range(model.layers):
        charsiu_call(plan, model.width, model.queries, model.keys, model.keys)
        add_attention(plan, model, VENDOR_PROMPT)
        charsiu_call(plan, model.queries, model.width)
        charsiu_call(plan, model.width, model.hidden, model.hidden)
        charsiu_call(plan, model.hidden, model.width)
    charsiu_call(plan, model.width, model.vocabulary)
    return plan


def vendor_token(model: Decoder, kind: str, clock_mhz: int) -> Plan:
    """Its files show each product halved between the cores, and the last in int8. We take each to be one submit."""
    plan = Plan("rknpu", clock_mhz)
    for _ in range(model.layers):
        for k, n in model.products:
            add_call(plan, [product(kind, 1, k, half) for half in shares(n, 2, 32)])
        add_attention(plan, model, VENDOR_PROMPT)
    add_call(plan, [product("int32", 1, model.width, half) for half in shares(model.vocabulary, 2, 32)])
    return plan


def vendor_timings(shared: Path, dtype: str) -> Iterator[Timing]:
    for row in read_rows(shared):
        cells = row.cells
        if cells["stack"].endswith("RK3576") and (cells["metric"], cells["dtype"]) == ("decode_rate", dtype):
            name = cells["note"].split("; ")[1]
            if name in DECODERS:
                plan = vendor_token(DECODERS[name], "w4" if dtype == "w4a16" else "int32", VENDOR_MHZ)
                yield Timing(VENDOR, f"{name}, {dtype}", "a token", row.source, 1e6 / row.value, plan)


def fitted(shared: Path) -> list[Timing]:
    head = Plan("rocket", 594)
    charsiu_call(head, 2048, 32000)
    return [*layer_timings(), *stream_timings(), *product_timings(),
            Timing(USERSPACE, "MobileNetV1", "submit", "", 2340, chain(mobilenet_v1())),
            Timing(USERSPACE, "ResNet-18 with a padded image", "submit", "", 5840, chain(resnet_18(False))),
            Timing(CHARSIU, "w4 1x2048x32000", "call on 2 cores", "", 2100, head),
            *vendor_timings(shared, "w8a8")]


def held_out(shared: Path) -> list[Timing]:
    networks = {"MobileNetV1": mobilenet_v1(), "ResNet-18": resnet_18(True)}
    runs = ("MobileNetV1", 786, 5000), ("MobileNetV1", 594, 5600), ("ResNet-18", 786, 6600), ("ResNet-18", 594, 7900)
    llama = "Llama-3.2-1B, w4a16", "a token at 594 MHz", ""
    return [Timing(USERSPACE, "MobileNetV2", "submit", "", 2860, chain(mobilenet_v2())),
            Timing(USERSPACE, "ResNet-18", "submit", "", 4380, chain(networks["ResNet-18"])),
            *(TimingWithHost(USERSPACE, name, f"whole run at {clock} MHz", "", microseconds,
                             chain(networks[name], clock), host_us=HOST_US[name])
              for name, clock, microseconds in runs),
            Timing(CHARSIU, *llama, 1e6 / 17.9, charsiu_token(LLAMA_1B)),
            Timing(VENDOR, *llama, 1e6 / 12.9, vendor_token(LLAMA_1B, "w4", 594)),
            *vendor_timings(shared, "w4a16")]
