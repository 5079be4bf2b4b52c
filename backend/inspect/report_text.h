/* For the files that print a report. They read the JSON report, so that the two always agree. */
#ifndef ORK_BACKEND_INSPECT_REPORT_TEXT_H
#define ORK_BACKEND_INSPECT_REPORT_TEXT_H

#include "base/json.h"

static inline const char *text_at(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "-";
}

static inline double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

#define EACH(item, object, key) \
    for (size_t at = 0; ((item) = json_array_get(json_object_get(object, key), at)); at++)

/* " T <= 128", or "" for a schedule without dims. */
const char *bucket_text(struct pool *pool, const json_t *schedule);
/* "model.layers.*.mlp.up_proj x 28" */
const char *counted_label(struct pool *pool, const char *label, double count);

/* The first screen. */
void print_summary(FILE *stream, struct pool *pool, const json_t *report);

#endif
