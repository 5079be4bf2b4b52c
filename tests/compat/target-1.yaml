# Every setting of the first release, with its value there.
format: 1
name: rk3588
cores: 3

cbuf:
  banks: 12
  bank_bytes: 32768
  entry_bytes: 64
  min_weight_banks: 2

limits:
  max_rows: 1022
  min_operand_rows: 12
  max_dpu_channels: 4096

memory:
  address_space_bytes: 3_900_000_000
  max_arena_bytes: 2_130_706_432
  weight_arena_bytes: 134_217_728

types:
  fp16:
    macs_per_cycle: 512
    kernel_group: 16
    channel_group: 32
    max_kernels: 4096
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
    max_channels: 2048
    panel8_channels: 2048
    panel16_channels: 4096
    stream: {allowed: true, data_banks: 10}
    batch: {allowed: true, data_banks: 10, weight_banks: 11}
  int4:
    macs_per_cycle: 2048
    kernel_group: 64
    channel_group: 32
    max_kernels: 8128
    max_channels: 2048
    panel8_channels: 0
    panel16_channels: 0
    stream: {allowed: true, data_banks: 8}
    batch: {allowed: true, data_banks: 8, weight_banks: 2}

costs:
  clock_mhz: 1000
  mac_efficiency: 0.88
  unhidden_share: 0.301
  read_gbps: 10.3
  write_gbps: 11.5
  dram_gbps: 21.7
  free_row_bytes: 4096
  row_penalty: 0.75
  task_us: 0.9
  table_us: 2
  extra_submit_us: 100
  sync_us: 5
  sync_gbps: 27.8
  rknpu:
    submit_us: 30
    launch_us: 0
    parallel_lanes: true
    switch_us: 90
    switch_pause_us: 1000
  rocket:
    submit_us: 54
    launch_us: 40
    parallel_lanes: false
  host:
    threads: 4
    step_us: 1
    wake_us: 15
    rows_gbps: 5.43
    panel_gbps: 4.07
    cube_gbps: 3.26
    memory_speedup: 2
    simple_ns: 0.15
    function_ns: 1.5
    mac_ns: 0.08
