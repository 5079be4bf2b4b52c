/* The files that a vocabulary is read from. */
#ifndef ORK_FRONTEND_VOCABULARY_FILES_H
#define ORK_FRONTEND_VOCABULARY_FILES_H

#include "frontend/vocabulary/draft.h"

/* Maps a file for as long as `pool` lasts. The reader's file is NULL, with a message, after a failure. */
struct reader open_text_file(struct pool *pool, const char *path, struct diag *diag, struct span span);
/* The same, and lists it among the files that the compile has read. */
struct reader draft_open(const struct draft *draft, const char *path);

/* Without the byte-order mark that some editors put first. */
struct utf8 file_text(struct bytes bytes);

/* A text that a person wrote, without that mark, and with LF for each CR LF. */
bool read_text_file(struct pool *pool, const char *path, struct utf8 *text, struct diag *diag);

/* An object, or NULL with the reason in `fault`. All its numbers are reals. */
const json_t *parse_json_object(struct pool *pool, struct bytes bytes, struct json_fault *fault);
/* A string's text, which lasts as long as the string, and is followed by a zero byte. Empty for anything
 * else.
 */
struct utf8 json_utf8(struct pool *pool, const json_t *string);
struct utf8 json_key_utf8(struct pool *pool, const char *key);

bool json_flag_or(const json_t *object, const char *key, bool absent);
/* Whether that member is this string. */
bool json_member_is(const json_t *object, const char *key, const char *text);

#endif
