# The Rockchip RK3588 NPU, as the compiler sees it. This text is built into orkc.
#
# A file given to --target needs `format` and only the settings that differ from these.
# docs/target.md describes each setting.
format: 1
name: rk3588
cores: 3

cbuf:                         # the convolution buffer of one core
  banks: 12
  bank_bytes: 32768
  entry_bytes: 64             # a line of the feature takes whole entries
  min_weight_banks: 2         # one bank has hung boards

limits:
  max_rows: 1022              # FEATURE_GRAINS holds rows + 1 in ten bits
  min_operand_rows: 12        # the fewest rows recorded with a tensor in the output stage
  max_dpu_channels: 4096

memory:
  address_space_bytes: 3_900_000_000   # what a fresh system offers of its 4 GiB window
  max_arena_bytes: 2_130_706_432       # 2 GiB less 16 MiB: a buffer must stay under 2 GiB

# Products, by input type. Kernels are N and channels are K, both of one task.
# A panel limit is the largest K in that layout; 0 forbids the layout.
types:
  fp16:
    macs_per_cycle: 512
    kernel_group: 16
    channel_group: 32
    max_kernels: 4096         # 8192 is right, but can make the next job time out
    max_channels: 4096
    panel8_channels: 1024
    panel16_channels: 2048
    stream: {allowed: true, data_banks: 10}
    batch: {allowed: true, data_banks: 10, weight_banks: 11}
  bf16:
    macs_per_cycle: 512
    kernel_group: 16
    channel_group: 32
    max_kernels: 4096
    max_channels: 4096
    panel8_channels: 0
    panel16_channels: 0
    stream: {allowed: true, data_banks: 10}
    batch: {allowed: true, data_banks: 10, weight_banks: 11}
  int8:
    macs_per_cycle: 1024
    kernel_group: 32
    channel_group: 32
    max_kernels: 8160
    max_channels: 2048        # some larger K time out with more than four rows
    panel8_channels: 2048
    panel16_channels: 4096
    stream: {allowed: true, data_banks: 10}
    batch: {allowed: true, data_banks: 10, weight_banks: 11}
  int4:
    macs_per_cycle: 2048
    kernel_group: 64
    channel_group: 32
    max_kernels: 8128         # 8192 is right, but spoils the next int8 job
    max_channels: 2048
    panel8_channels: 0
    panel16_channels: 0
    stream: {allowed: true, data_banks: 8}
    batch: {allowed: true, data_banks: 8, weight_banks: 2}   # wider held tiles have timed out

# The cost model. Each constant is fitted to published board timings, published by a board's owner,
# or a guess; docs/cost-model.md has the formulas and the sources. GB are 10^9 bytes.
costs:
  clock_mhz: 1000             # published; mainline rocket stays at 200 unless patched
  mac_efficiency: 0.92        # fitted
  unhidden_share: 0.2         # fitted
  read_gbps: 11               # fitted
  write_gbps: 9               # fitted
  dram_gbps: 26               # fitted
  free_row_bytes: 4096        # published
  row_penalty: 0.5            # published
  task_us: 0.9                # published
  table_us: 2                 # published
  extra_submit_us: 100        # a margin for the search: reports of a submit's cost run from 20 to 167 us
  sync_us: 5                  # published
  sync_gbps: 27.8             # published
  rknpu:
    submit_us: 30             # fitted
    launch_us: 0              # the NPU follows a chain by itself
    parallel_lanes: true
  rocket:
    submit_us: 54             # published
    launch_us: 40             # published: the kernel starts each task from an interrupt
    parallel_lanes: false     # the jobs of one open file run one after another
  host:
    threads: 4                # the Cortex-A76 cores
    step_us: 1                # guess
    wake_us: 15               # guess
    rows_gbps: 6              # guess
    panel_gbps: 4.5           # guess
    cube_gbps: 3.6            # guess
    memory_speedup: 2         # guess
    simple_ns: 0.15           # guess
    function_ns: 1.5          # guess
    mac_ns: 0.08              # guess
