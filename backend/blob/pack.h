/* Makes one piece of a constant. Pieces are independent, so any thread may make any. */
#ifndef ORK_BACKEND_BLOB_PACK_H
#define ORK_BACKEND_BLOB_PACK_H

#include "backend/blob/constants.h"

/* Filters of packed weights, or elements of a tensor. */
struct piece {
    const struct storage *storage;
    int64_t first, count;
};

struct piece_fault {
    int write_error; /* An errno; if 0, this value of the piece's tensor is not finite, or too large: */
    int64_t index;
    float value;
};

struct packer {
    const struct module *module;
    const struct blob_sink *sink;
    const int64_t *positions;
    struct pool pool;
    VEC(float) values;
    VEC(uint8_t) narrow;
    VEC(uint8_t) packed;
    VEC(float) scales;
    VEC(uint32_t) line;
    VEC(float) steps;
};

bool pack_piece(struct packer *packer, const struct piece *piece, struct piece_fault *fault);

#endif
