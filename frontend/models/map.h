/* The functions that a family's map calls. docs/families.md says what each does. */
#ifndef ORK_FRONTEND_MODELS_MAP_H
#define ORK_FRONTEND_MODELS_MAP_H

#include "frontend/models/model.h"

enum { MAX_MAP_ARGUMENTS = 4 };

/* `arguments` has MAX_MAP_ARGUMENTS settings, of the kinds that the table in map.c gives; those left out have
 * none. After a failure the result is some value of the usual kind, and the map stops at the next
 * statement. */
typedef struct model_value map_function(struct import *import, const struct model_value *arguments);

map_function map_size, map_number, map_optional, map_flag, map_text, map_activation, map_layers_with;
map_function map_default, map_section, map_ignore, map_refuse, map_check_other_keys;
map_function map_rope, map_local_rope;
map_function map_has, map_prefix, map_rows, map_same, map_tensor, map_layer_tensor, map_ignore_tensors;
map_function map_large_key_biases;
map_function map_pooling, map_normalises;

/* The value of a key, which then counts as read. NULL if it is absent or null. */
const json_t *read_key(struct import *import, const char *key);
/* `value` is that of `key`, and may be NULL; then the result is `absent`, unless that is NaN. */
double positive_number(struct import *import, const char *key, const json_t *value, double absent);

/* The setting LAYERS. */
int layer_count(const struct import *import);
/* Adds to a text such as "0,2". */
void add_layer(struct pool *pool, struct model_value *layers, int layer);

/* NULL, and the import has failed, if the tensor cannot be read. */
const struct tensor_data *import_tensor(struct import *import, const char *name);
/* Once the map has run: each tensor that it named has its shape, and the file has no others. */
bool check_tensors(struct import *import);

#endif
