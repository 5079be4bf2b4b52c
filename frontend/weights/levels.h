/* A quantised matrix, whichever library stored it: each value is (level - zero point) * scale. */
#ifndef ORK_FRONTEND_WEIGHTS_LEVELS_H
#define ORK_FRONTEND_WEIGHTS_LEVELS_H

#include "frontend/weights/derived.h"

enum { WORD_BITS = 32, MAX_SCALE_GROUPS = 4096 };

/* A grid of numbers with a row for each of the matrix's rows. Its columns are the matrix's own or its groups.
 * It is a plain tensor, or unsigned fields that fill 32-bit words from the lowest bit on, with no gaps. */
struct level_grid {
    const struct tensor_data *tensor; /* NULL if there is no such grid. */
    bool is_transposed;               /* The tensor's first axis goes along a row of the grid. */
    int bits;                         /* Of a field; 0 in a plain tensor. */
    bool packs_rows;                  /* A word holds fields of several rows, rather than columns. */
    bool is_interleaved;              /* AWQ's order: a word has its even rows first. */
    uint32_t word_addend;             /* Added to each word before its fields are taken. */
    uint32_t field_addend;            /* Added to each field, which wraps round. */
    float offset;                     /* Taken from each field. */
};

struct level_matrix {
    struct derived_matrix derived;
    struct level_grid levels, scales, zero_points;
    int64_t rows_for_scale;        /* This many rows share a row of the scales and zero points. */
    int64_t group_count;           /* The columns of those. */
    const uint16_t *column_groups; /* The group of each column. */
};

/* Takes a matrix whose grids have been checked against its shape, and makes it readable. */
void level_matrix_finish(struct pool *pool, struct level_matrix *matrix);

#endif
