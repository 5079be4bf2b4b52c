/* Turns the public descriptions of values into requests for the graph builder. It checks only what the
 * builder cannot see: pointers, names of dims and ops, and sizes in bytes. */
#ifndef ORK_COMPILER_INTERFACE_REQUESTS_H
#define ORK_COMPILER_INTERFACE_REQUESTS_H

#include "compiler/interface/handle.h"

/* `given` is the caller's struct. False, with a message, for a mistake of the caller's. */
typedef bool request_maker(ork_compiler *compiler, const void *given, struct node *request);

request_maker request_input, request_state, request_weight, request_operation;

/* An ork_value is a node under another name. */
static inline struct node *node_of_value(const ork_value *value) {
    return (struct node *)value;
}

#endif
