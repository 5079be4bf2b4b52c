/* The two ways in which tokens spell raw bytes: GPT-2's visible characters, and SentencePiece's <0x0A>. */
#ifndef ORK_RUNTIME_TEXT_BYTE_LEVEL_H
#define ORK_RUNTIME_TEXT_BYTE_LEVEL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { NO_BYTE = -1 };

/* A visible Latin-1 character stands for itself. The other bytes take U+0100 and on, in order. */
enum { FIRST_STAND_IN = 0x100, STAND_IN_FOR_DELETE = 0x121, STAND_IN_FOR_SOFT_HYPHEN = 0x143 };
enum { BYTE_DELETE = 0x7f, BYTE_NO_BREAK_SPACE = 0xa0, BYTE_SOFT_HYPHEN = 0xad };

static inline int32_t byte_level_character(uint8_t byte) {
    if (byte <= ' ') return FIRST_STAND_IN + byte;
    if (byte >= BYTE_DELETE && byte <= BYTE_NO_BREAK_SPACE) return STAND_IN_FOR_DELETE + byte - BYTE_DELETE;
    return byte == BYTE_SOFT_HYPHEN ? STAND_IN_FOR_SOFT_HYPHEN : byte;
}

/* The byte that a character stands for, or NO_BYTE. */
static inline int byte_level_byte(int32_t character) {
    if (character < FIRST_STAND_IN) return byte_level_character(character) == character ? character : NO_BYTE;
    if (character < STAND_IN_FOR_DELETE) return character - FIRST_STAND_IN;
    if (character < STAND_IN_FOR_SOFT_HYPHEN) return character - STAND_IN_FOR_DELETE + BYTE_DELETE;
    return character == STAND_IN_FOR_SOFT_HYPHEN ? BYTE_SOFT_HYPHEN : NO_BYTE;
}

/* The byte of a token such as <0x0A>, or NO_BYTE. */
static inline int named_byte(const char *text, size_t size) {
    static const char digits[16] = {'0', '1', '2', '3', '4', '5', '6', '7',
                                    '8', '9', 'A', 'B', 'C', 'D', 'E', 'F'};
    if (size != strlen("<0x0A>") || memcmp(text, "<0x", 3) != 0 || text[5] != '>') return NO_BYTE;
    const char *high = memchr(digits, text[3], sizeof digits);
    const char *low = memchr(digits, text[4], sizeof digits);
    return high && low ? (int)((high - digits) << 4 | (low - digits)) : NO_BYTE;
}

#endif
