format: 1
what: "step 1 (r.ork:4)"
source: "recorded by libork 0.1.0"
evidence: "own"
driver: "rknpu"
buffers:
  - {name: "regcmd", iova: 0x00009000, size: 10224, file: buffer0.bin}
  - {name: "weights", iova: 0x00001000, size: 4096, file: buffer1.bin}
  - {name: "scratch", iova: 0x00003000, size: 1024, fill: 0}
  - {name: "to_npu", iova: 0x00005000, size: 1024, file: buffer3.bin}
  - {name: "from_npu", iova: 0x00007000, size: 1024, fill: 0}
jobs:
  - core: 0
    chained: true
    pingpong: false
    tasks:
      - {regcmd: 0x00009000, words: 1152}
      - {regcmd: 0x0000b400, words: 126}
expect:
  - {buffer: "scratch", offset: 0, file: expect0.bin, type: f16, atol: 2.174377441e-04, rtol: 0.0}
  - {buffer: "from_npu", offset: 0, file: expect1.bin, type: f16, atol: 2.007484436e-04, rtol: 0.0}
