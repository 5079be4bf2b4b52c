"""A seeded sweep of product shapes: ones, primes, and either side of every field, group and bank limit."""

import random

ROWS = [1, 2, 3, 4, 5, 7, 11, 12, 13, 15, 16, 17, 31, 33, 37, 63, 64, 65, 127, 128, 129, 159, 160, 161, 255, 257, 319,
        321, 509, 511, 513, 1021, 1022, 1023, 1025, 2047, 2049, 4099, 8191, 8193]
CHANNELS = [1, 2, 3, 13, 31, 32, 33, 63, 64, 65, 97, 127, 129, 224, 255, 257, 479, 480, 481, 511, 512, 513, 641, 672,
            1023, 1024, 1025, 1184, 2047, 2048, 2049, 3841, 4095, 4096, 4097, 8191, 8193, 16385, 32749, 32768]
KERNELS = [1, 2, 3, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 97, 127, 129, 191, 193, 257, 1021, 1023, 1025, 2047, 2049,
           4095, 4096, 4097, 8127, 8129, 8159, 8161, 8191, 8192, 8193, 12289, 16385, 24481, 32771, 65537, 152000]
MOST_MACS = 4e7
MOST_ELEMENTS = 4e5
# Tiles that fill the banks, and the far corners, are beyond the others' budget.
LARGE = [(161, 1024, 96), (321, 512, 96), (129, 2048, 160), (17, 4096, 100), (1023, 160, 64), (144, 224, 64),
         (192, 672, 64), (65, 32768, 33), (13, 64, 152000), (257, 1025, 1057), (1, 2049, 4097),
         (80, 1632, 64), (81, 97, 65), (66, 2049, 129), (3, 64, 4545)]


def shapes(seed, count=300):
    """Every listed size comes up at least twice."""
    choose = random.Random(seed)
    axes = [ROWS, CHANNELS, KERNELS]
    forced = [(axis, size) for axis in range(3) for size in axes[axis]] * 2
    found = dict.fromkeys([(1, 1, 1), *LARGE])
    while len(found) < count or forced:
        m, k, n = shape = [choose.choice(sizes) for sizes in axes]
        if forced:
            shape[forced[-1][0]] = forced[-1][1]
            m, k, n = shape
        if m * k * n <= MOST_MACS and max(m * k, k * n, m * n) <= MOST_ELEMENTS and (m, k, n) not in found:
            found[m, k, n] = None
            forced = forced[:-1]
    return list(found)


def defines(m, k, n, a, w):
    return [f"-D{name}={value}" for name, value in zip("MKNAW", (m, k, n, a, w))]


def with_file_weights(tools):
    """examples/matmul.ork, with its weights from w.npy."""
    text = (tools.root / "examples" / "matmul.ork").read_text()
    assert "random(1)" in text
    return tools.write('weights "w.npy"\n' + text.replace("random(1)", '"w"'))
