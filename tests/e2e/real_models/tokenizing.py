"""libork-text's tokenizer through ctypes, and awkward texts to try it on."""

import ctypes
import random
import struct
import unicodedata

SPECIAL, BEFORE, AFTER = 1, 2, 4
SECTION_VOCABULARY = 13

AWKWARD = [
    "", " ", "  ", "\n", " \n ", "a", " a", "a ", "Hello, world!  It's 2024:\t12345 cafés,\r\n\r\n  DON'T  3.5%  ",
    "I'M he'LL they'Re 'tis o'clock ſ'ſ K'K", "camelCaseHTTPServer snake_case a/b//c\n/d", "½ ² Ⅷ ٣٤٥ １２３ 1,000,000",
    "你好，世界。こんにちは 안녕하세요 豈 𠀀𫠠", "नमस्ते दुनिया สวัสดีครับ مرحبا שָׁלוֹם", "İstanbul ΟΔΟΣ ẞ ǅ ﬁ Å Ω",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u1112\u1161\u11ab Z" + "\u0351\u0316\u0334" * 20,
    "👩\u200d👩\u200d👧 🇩🇪 ❤\ufe0f 🙂🙂", "\u00a0a\u2003b\u3000c\u180ed\u200be\u2028f\u0085g\ufeffh\u00adi",
    "\x00a\x01\x04\x1c\x1f\x7f\ufffd\ue000\U0010ffff", "▁a ▁ ▁▁b Ġc ##d <0x0A> &amp;", "x" * 150, " " * 70 + "x",
    "\n" * 40, "def f(x):\n    return x ** 2  # $5 + `y` ^ ~z | <w>\n\n\n\tpass\n",
]


def random_texts(count, extras=()):
    """Scraps of the awkward texts, the `extras`, and any characters that Unicode has not moved since 3.2."""
    old = unicodedata.ucd_3_2_0
    settled = [c for c in map(chr, range(0x20000))
               if old.category(c) == unicodedata.category(c) and old.category(c) not in ["Cn", "Cs", "Co"]]
    chance = random.Random(1)

    def scrap():
        text = chance.choice(AWKWARD)
        start = chance.randrange(len(text) + 1)
        return chance.choice([text[start:start + chance.randrange(12)], chance.choice(settled), " ",
                              chr(chance.randrange(0x250)), chance.choice([*extras, "\n"])])

    return ["".join(scrap() for _ in range(chance.randrange(1, 24))) for _ in range(count)]


def vocabulary_section(blob):
    (count,) = struct.unpack_from("<I", blob, 12)
    sections = [struct.unpack_from("<I4xQQ", blob, 64 + 32 * index) for index in range(count)]
    return next(blob[offset:offset + size] for kind, offset, size in sections if kind == SECTION_VOCABULARY)


class Vocabulary:
    """A GGUF file's or a tokenizer.json's, as a blob carries it."""

    def __init__(self, tools, path):
        blob = tools.compile(tools.write(f'vocabulary "{path}"\ninput x : f16[4]\noutput y = x + 1\n'))
        section = vocabulary_section(blob.read_bytes())
        self.library = ctypes.CDLL(str(tools.build / "lib" / "libork-text.so"))
        self.library.ork_error_message.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p()
        self.call("ork_vocabulary_load", section, ctypes.c_size_t(len(section)), ctypes.byref(self.handle))

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, self.library.ork_error_message()

    def encode(self, text, flags):
        data, ids, count = text.encode(), ctypes.POINTER(ctypes.c_int32)(), ctypes.c_size_t()
        self.call("ork_tokenize", self.handle, data, ctypes.c_size_t(len(data)), flags, ctypes.byref(ids),
                  ctypes.byref(count))
        result = ids[:count.value]
        self.library.ork_ids_free(ids)
        return result

    def decode(self, ids):
        """Each piece must be UTF-8 by itself."""
        detokenizer, text, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
        self.call("ork_detokenizer_create", self.handle, 0, ctypes.byref(detokenizer))
        pieces = []
        for token in ids:
            self.call("ork_detokenize", detokenizer, token, ctypes.byref(text), ctypes.byref(size))
            pieces.append(ctypes.string_at(text, size.value).decode())
        self.call("ork_detokenize_end", detokenizer, ctypes.byref(text), ctypes.byref(size))
        pieces.append(ctypes.string_at(text, size.value).decode())
        self.library.ork_detokenizer_free(detokenizer)
        return "".join(pieces)
