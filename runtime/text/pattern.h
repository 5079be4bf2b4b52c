/* The regular expressions of a vocabulary's steps. */
#ifndef ORK_RUNTIME_TEXT_PATTERN_H
#define ORK_RUNTIME_TEXT_PATTERN_H

#include "runtime/text/utf8.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* What one thread matches with. It starts zeroed. */
struct matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
};

/* A walk over a text, which a pattern cuts into matches and what lies between them. */
struct pattern_walk {
    const pcre2_code *pattern;
    struct utf8 text;
    size_t begin, end; /* Of the segment that was last found. */
    bool is_match;
    bool has_match_ahead; /* It starts at `end`, and ends at `match_end`. */
    size_t match_end;
};

ork_status pattern_compile(struct utf8 source, pcre2_code **pattern);

/* Finds the next segment, which is never empty. The walk must not be at the text's end. */
ork_status pattern_advance(struct matcher *matcher, struct pattern_walk *walk);

void matcher_free(struct matcher *matcher);

#endif
