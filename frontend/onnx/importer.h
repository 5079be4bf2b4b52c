/* What the files of the ONNX importer share. It takes the model's nodes in order. For each it calls an
 * operator's function (operators.h), which composes the result from the operations of value.h. */
#ifndef ORK_FRONTEND_ONNX_IMPORTER_H
#define ORK_FRONTEND_ONNX_IMPORTER_H

#include "frontend/onnx/import.h"
#include "frontend/weights/onnx.h"
#include "ir/graph/builder.h"

#include <setjmp.h>

struct onnx_fault;
struct onnx_value;

enum { ONNX_MOST_PIXEL_CHANNELS = 4 };

/* One for each channel, or one for all. */
struct onnx_channel_numbers {
    float numbers[ONNX_MOST_PIXEL_CHANNELS];
    int count;
};

struct onnx_model_input {
    const Onnx__ValueInfo *info;
    struct shape shape;
    bool has_shape;                                /* From --shape. */
    struct onnx_channel_numbers means, deviations; /* From --pixels; otherwise there are none. */
};

struct onnx_importer {
    struct pool *pool;
    struct diag *diag;
    struct reader reader;
    const struct source *source; /* The model, in which a node's number serves as its line. */
    struct graph_builder builder;
    ork_type weight_type; /* W */
    int64_t weight_group;
    VEC(struct onnx_model_input) inputs;
    const struct onnx_model_input
        *unsized_input;   /* The first with a free axis that has been given no size. */
    struct map free_axes; /* A `struct extent` for each name that has been given a size. */
    struct map functions;

    int64_t folded_elements, steps; /* Both count towards limits. */
    bool is_stopped;                /* By an error that has been reported, and that is no one node's. */
    VEC(struct onnx_fault *) faults;
    struct map faults_by_cause;
    int64_t requantised_filters;
};

/* What a name in the model stands for. */
struct onnx_binding {
    struct onnx_value *value;
    const Onnx__Tensor *initializer; /* It becomes the value when that is first needed. */
    const Onnx__ValueInfo *info;     /* Or NULL. */
    size_t producer;                 /* The number of the node that gives it, from 1; or 0. */
    bool is_used, has_failed;
    bool is_absent; /* An optional input that the call of a function leaves out. */
};

/* The model's graph, a branch of an If, or one call of a function. */
struct onnx_scope {
    struct map bindings;
    struct onnx_scope *outer;       /* Whose names a branch sees too. */
    const struct onnx_call *caller; /* The If or the call; NULL in the model's graph. */
    /* In a function, or a branch within one: the call that gives the function its attributes. */
    const struct onnx_call *function_call;
    int64_t opset;
    int depth;
};

/* The import of one node, or of one of the model's inputs or outputs. */
struct onnx_call {
    struct onnx_importer *importer;
    struct pool *pool;
    struct onnx_scope *scope;
    const Onnx__Node *node;
    const char *kind; /* The operator, "input" or "output". */
    const char *name; /* The node's, or else that of its first output. */
    struct span span;
    const Onnx__Function *function; /* If the node calls one. */
    int variant;                    /* From the operator's row. */
    struct onnx_value **inputs;     /* An absent one is NULL. */
    struct onnx_value **outputs;
    jmp_buf escape;
};

/* faults.c */

/* Calls `work`, and returns false if it refused. */
bool onnx_try(struct onnx_call *call, void (*work)(struct onnx_call *call));
/* Notes why the call's node cannot be compiled, and unwinds to onnx_try. */
_Noreturn void onnx_refuse(struct onnx_call *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Unwinds without blaming the node, since what it depends on has failed. */
_Noreturn void onnx_give_up(struct onnx_call *call);
/* Ends the whole import, after an error has been reported. */
_Noreturn void onnx_stop(struct onnx_call *call);
/* Refuses with the builder's reason, if it has one. */
void onnx_check(struct onnx_call *call, struct refusal refusal);
/* Counts work towards the limit that stops functions from expanding without end. */
void onnx_spend_steps(struct onnx_call *call, size_t steps);
/* One error for all of them. */
void onnx_report_faults(const struct onnx_importer *importer);

/* nodes.c */

/* In this scope alone; it is made if there is none. */
struct onnx_binding *onnx_bind(struct pool *pool, struct onnx_scope *scope, const char *name);
/* Gives up if the value's node has failed. NULL for an absent input of a function. */
struct onnx_value *onnx_look_up(struct onnx_call *call, struct onnx_scope *scope, const char *name);
_Noreturn void onnx_refuse_flattened(struct onnx_call *call, const struct onnx_value *list);
/* Binds a graph's initializers, and notes the types that it states. */
void onnx_declare(struct pool *pool, struct onnx_scope *scope, const Onnx__Graph *graph);
/* Imports the nodes that lead to names whose bindings are marked as used. */
void onnx_import_nodes(struct onnx_importer *importer, struct onnx_scope *scope, Onnx__Node **nodes,
                       size_t count);

/* subgraphs.c */

/* Of the standard operators; 0 if the list has none. */
int64_t onnx_opset_of(Onnx__Opset **opsets, size_t count);
bool onnx_is_standard_domain(const char *domain);
void onnx_list_functions(struct onnx_importer *importer);
const Onnx__Function *onnx_find_function(const struct onnx_importer *importer, const Onnx__Node *node);
/* Sets all of the call's outputs. */
void onnx_call_function(struct onnx_call *call);

/* options.c */

/* Sets the type of the weights, the dims and the shape of each input. False, with a message, if it cannot. */
bool onnx_apply_options(struct onnx_importer *importer, const struct onnx_options *options);

/* The names of the inputs' free axes that have no size, each once. */
const char **onnx_unsized_axes(const struct onnx_importer *importer, size_t *count);
/* Always false, with a message about `unsized_input`. With `may_vary`, its hint offers -D for those axes. */
bool onnx_refuse_unsized_input(struct onnx_importer *importer, bool may_vary);
/* The input that "NAME=..." names, or NULL with a message. */
struct onnx_model_input *onnx_input_of_setting(struct onnx_importer *importer, const char *option,
                                               const char *setting);

/* pixels.c. It comes after the inputs have their shapes. */

bool onnx_take_pixels(struct onnx_importer *importer, const char *setting);

/* arguments.c. Whole numbers are clamped to the range of an i32, which no size passes. */

struct onnx_list {
    int64_t *items;
    size_t count;
    bool is_given;
};

enum { ONNX_NO_INPUT = -1 };

/* NULL if the node has none of that name. */
const Onnx__Attribute *onnx_attribute(struct onnx_call *call, const char *name);
int64_t onnx_integer(struct onnx_call *call, const char *name, int64_t by_default);
double onnx_real(struct onnx_call *call, const char *name, double by_default);
/* The place of the attribute's text among `choices`, which end with NULL. The first is the default. */
int onnx_choice(struct onnx_call *call, const char *name, const char *const *choices);
/* A list that older opsets give as the attribute `name`, and newer ones as a constant input. */
struct onnx_list onnx_list(struct onnx_call *call, const char *name, int input);
/* The same for one number. */
double onnx_parameter(struct onnx_call *call, const char *name, int input, double by_default);

/* It refuses if the input is absent; the other gives NULL. */
struct onnx_value *onnx_input(struct onnx_call *call, size_t index);
struct onnx_value *onnx_optional_input(const struct onnx_call *call, size_t index);
/* Whether the node has such an output, and the model uses it. */
bool onnx_wants_output(const struct onnx_call *call, size_t index);
void onnx_set_output(struct onnx_call *call, size_t index, struct onnx_value *value);
/* Counted from 0, where a negative one counts from the end. */
int onnx_axis(struct onnx_call *call, int64_t axis, int rank);

#endif
