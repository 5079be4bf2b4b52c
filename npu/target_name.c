#include "npu/target_name.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

/* No good file comes near this, and libyaml's time grows with the square of the depth. */
enum { MAX_DEPTH = 8 };

struct name_search {
    int depth;
    bool at_value; /* Of the outermost mapping, whose nodes are keys and values in turn. */
    bool key_is_name;
    bool is_over;
    const struct target_schema *found;
};

static void take_event(struct name_search *search, const yaml_event_t *event) {
    yaml_event_type_t type = event->type;
    const char *word = type == YAML_SCALAR_EVENT ? (const char *)event->data.scalar.value : "";
    bool opens = type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
    bool closes = type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
    if (search->depth == 1 && !closes) {
        if (search->key_is_name) {
            search->found = target_find_schema(word);
            search->is_over = true;
        }
        search->key_is_name = !search->at_value && strcmp(word, "name") == 0;
        search->at_value = !search->at_value;
    }
    if (opens) search->depth++;
    if (closes) search->depth--;
    if (search->depth > MAX_DEPTH || type == YAML_DOCUMENT_END_EVENT || type == YAML_STREAM_END_EVENT)
        search->is_over = true;
}

const struct target_schema *target_named_schema(const char *text, size_t size) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return NULL;
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    struct name_search search = {0};
    yaml_event_t event;
    while (!search.is_over && yaml_parser_parse(&parser, &event)) {
        take_event(&search, &event);
        yaml_event_delete(&event);
    }
    bool out_of_memory = !search.is_over && !parser.problem;
    yaml_parser_delete(&parser);
    if (out_of_memory) return NULL;
    return search.found ? search.found : target_default_schema();
}

bool target_is_chip_name(const char *name) {
    if (strncasecmp(name, "rk", 2) != 0 && strncasecmp(name, "rv", 2) != 0) return false;
    return name[2] >= '0' && name[2] <= '9' && !strpbrk(name, "./");
}

struct chip_list target_list_chips(void) {
    struct chip_list list = {0};
    for (size_t i = 0; target_schema_at(i); i++) {
        size_t length = strlen(list.text);
        snprintf(list.text + length, sizeof list.text - length, "%s%s", i ? " or " : "",
                 target_schema_at(i)->name);
    }
    return list;
}
