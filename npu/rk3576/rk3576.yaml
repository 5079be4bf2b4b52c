# The Rockchip RK3576 NPU, as the compiler sees it. This text is built into orkc.
#
# A file given to --target needs `format`, `name` and only the settings that differ from these.
# docs/target.md describes each setting.
format: 1
name: rk3576
cores: 2                      # a compile uses one, unless --cores asks for two

limits:
  max_rows: 4096              # the feature's banks hold as many lines of one entry

memory:
  address_space_bytes: 3_900_000_000   # all three as on the RK3588, whose drivers these are
  max_arena_bytes: 2_130_706_432
  weight_arena_bytes: 134_217_728

# Products, by the type of their weights. "Kernels" are filters, N, and channels are K, both of one task.
types:
  fp16:
    macs_per_cycle: 1024
    kernel_group: 16
    channel_group: 32
    max_kernels: 8192
    max_channels: 4096        # many larger K stall
  bf16:
    macs_per_cycle: 1024
    kernel_group: 16
    channel_group: 32
    max_kernels: 8192
    max_channels: 4096
  int8:
    macs_per_cycle: 2048
    kernel_group: 32
    channel_group: 32
    max_kernels: 2944         # wider tasks have lost channels
    max_channels: 4096
  int4:                       # with an fp16 input, and at fp16's speed
    kernel_group: 16
    channel_group: 32
    max_kernels: 8192
    max_channels: 4096

# The cost model. Each constant is fitted to published board timings, published by a board's owner, counted,
# or a guess; docs/cost-model.md has the formulas and the sources. GB are 10^9 bytes.
costs:
  clock_mhz: 786              # published; the posted rocket series sets 594
  mac_efficiency: 0.485       # fitted: the forms reach half of the nominal rate
  unhidden_share: 0.25        # fitted
  read_bytes_per_cycle: 15.1  # published: 84.3 us a MB, which we take to be at 786 MHz
  write_bytes_per_cycle: 16   # fitted, at its upper bound
  dram_gbps: 15.9             # fitted; the peak is 16.9
  dram_write_factor: 1.68     # guess: the RK3588's
  contention: 1.05            # guess: the RK3588's
  free_row_bytes: 17920       # fitted: the widest rows that were timed at the full rate
  row_penalty: 15.3           # fitted, to one timing
  dpu_values_per_cycle: 8     # guess: the RK3588's
  table_values_per_cycle: 2   # guess: the RK3588's
  pool_cycles: 1.5            # guess: the RK3588's
  task_us: 1.47               # fitted
  table_us: 2.5               # guess: the RK3588's cycles
  extra_submit_us: 100        # a margin for the search: reports of a submit's cost run from 75 to 170 us
  sync_us: 1.2                # published
  sync_gbps: 10.6             # published
  rknpu:
    submit_us: 79.8           # fitted, to the vendor's decode; each task outside a chain takes one
    parallel_lanes: true
    switch_us: 90             # guess: the RK3588's
    switch_pause_us: 1000     # libork's own wait
  rocket:                     # rocket-userspace's series
    submit_us: 75             # published; about 170 on the posted series
    launch_us: 24.8           # published: 26.3 for a task outside a chain, less task_us
    follows_chains: true      # the posted series does not
    parallel_lanes: true      # each lane has an open file of its own
    copy_gbps: 4.4            # published: memcpy on one Cortex-A72
  host:
    threads: 4                # the Cortex-A72 cores
    step_us: 2                # guess: twice the RK3588's
    wake_us: 30               # guess: twice the RK3588's
    rows_gbps: 9              # published: what one thread's memcpy reads and writes
    cube_gbps: 5.6            # guess: the same share of rows as on the RK3588
    memory_speedup: 1         # published: four threads stream no faster than one
    clock_mhz: 2208           # published
    # Routines take this many times the cycles that were counted for a Cortex-A76.
    simple_factor: 1.6        # counted: moves and plain arithmetic
    function_factor: 2.1      # counted: activations, softmax and sines
    mac_factor: 1.7           # counted: an attention's products
    # A time for one element on one thread replaces its kind's factor.
    simple_ns: 0              # of an addition; 0 keeps the factor
    function_ns: 0            # of an exponential
    mac_ns: 0                 # of a MAC
