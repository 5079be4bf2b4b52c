#include "tools/orkc/arguments.h"

#include "backend/inspect/listing.h"
#include "base/spelling.h"

#include <getopt.h>
#include <stdlib.h>

static const char usage[] =
    "usage: orkc SOURCE [OPTION]...     SOURCE is a .ork file, a .gguf file or a Hugging Face folder\n"
    "       orkc --dump[=STEP] BLOB\n"
    "Compiles a tensor graph into a blob for the RK3588 NPU.\n"
    "\n"
    "  -o OUT                     write the blob here; with nothing else to do, to SOURCE's name with .bin\n"
    "  -D NAME=VALUE              override a const, a type or a dim's bound\n"
    "  --weights PATH             read weights from here, not from the source's `weights` path\n"
    "  --target rk3588|FILE.yaml  the chip's description\n"
    "  --cores 1|2|3              use at most this many NPU cores\n"
    "  --mode auto|stream|batch   force the products' mode\n"
    "  --forms all|recorded       recorded allows only task forms that are known from boards\n"
    "  -O0                        no fusion and no search: one plain tiling\n"
    "  --dump[=STEP]              list every step, or one, down to each register's fields\n"
    "  --dump-after PASS          print the graph or the schedules after a pass, or after all\n"
    "  --report[=json]            each layer's place, tile, bytes and modelled time\n"
    "  --plot FILE.svg            draw the modelled timeline and the arenas\n"
    "  --position N               model the report and the plot at this cache position; default 0\n"
    "  --verify                   run the blob on the simulator and compare it with the reference\n"
    "  --input NAME=FILE.npy      an input for --verify; others get seeded values\n"
    "  --emit-source              print the .ork text of an imported model\n"
    "  --depfile FILE             write OUT's dependencies, as Make reads them\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 done, 1 bad input or a failed check, 2 bad usage.\n";

enum {
    OPERAND = 1,
    WEIGHTS = 256,
    TARGET,
    CORES,
    MODE,
    FORMS,
    DUMP,
    DUMP_AFTER,
    REPORT,
    PLOT,
    POSITION,
    VERIFY,
    INPUT,
    EMIT_SOURCE,
    DEPFILE,
    VERSION
};

static const struct option long_options[] = {{"weights", required_argument, NULL, WEIGHTS},
                                             {"target", required_argument, NULL, TARGET},
                                             {"cores", required_argument, NULL, CORES},
                                             {"mode", required_argument, NULL, MODE},
                                             {"forms", required_argument, NULL, FORMS},
                                             {"dump", optional_argument, NULL, DUMP},
                                             {"dump-after", required_argument, NULL, DUMP_AFTER},
                                             {"report", optional_argument, NULL, REPORT},
                                             {"plot", required_argument, NULL, PLOT},
                                             {"position", required_argument, NULL, POSITION},
                                             {"verify", no_argument, NULL, VERIFY},
                                             {"input", required_argument, NULL, INPUT},
                                             {"emit-source", no_argument, NULL, EMIT_SOURCE},
                                             {"depfile", required_argument, NULL, DEPFILE},
                                             {"help", no_argument, NULL, 'h'},
                                             {"version", no_argument, NULL, VERSION},
                                             {0}};

struct parser {
    struct pool *pool;
    struct arguments *arguments;
    struct diag *diag;
};

#define BAD_USAGE(parser, ...)                                                                       \
    (diag_error((parser)->diag, NO_SPAN, __VA_ARGS__), diag_hint((parser)->diag, "see orkc --help"), \
     EXIT_USAGE)

/* The index of `value` among the words of `choices`, which are separated by '|'; -1 if it is none of them. */
static int choice_index(const char *value, const char *choices) {
    for (int index = 0;; index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(value) == length && strncmp(value, choices, length) == 0) return index;
        if (!choices[length]) return -1;
        choices += length + 1;
    }
}

static int take_choice(struct parser *parser, const char *option, const char *value, const char *choices,
                       int *index) {
    *index = choice_index(value, choices);
    return *index >= 0 ? KEEP_GOING : BAD_USAGE(parser, "%s takes %s, not '%s'", option, choices, value);
}

static int take_number(struct parser *parser, const char *option, const char *value, int64_t *number) {
    char *end;
    *number = strtoll(value, &end, 10);
    if (*value >= '0' && *value <= '9' && !*end && *number <= INT32_MAX) return KEEP_GOING;
    return BAD_USAGE(parser, "%s takes a whole number from 0 to %d, not '%s'", option, INT32_MAX, value);
}

static int take_pass(struct parser *parser, const char *value) {
    const char *names = "all";
    for (size_t i = 0; pass_name(i); i++) names = pool_printf(parser->pool, "%s|%s", names, pass_name(i));
    int index;
    parser->arguments->options.dump_after = value;
    return take_choice(parser, "--dump-after", value, names, &index);
}

static int take_setting(struct parser *parser, int option, const char *value) {
    struct compile_options *options = &parser->arguments->options;
    int index = 0, status = KEEP_GOING;
    switch (option) {
    case 'O':
        status = take_choice(parser, "-O", value, "0|1|2|3", &index);
        options->optimise = index != 0;
        return status;
    case CORES:
        status = take_choice(parser, "--cores", value, "1|2|3", &index);
        options->cores = index + 1;
        return status;
    case MODE:
        status = take_choice(parser, "--mode", value, "auto|stream|batch", &index);
        options->mode = index == 1 ? NPU_MODE_STREAM : index == 2 ? NPU_MODE_BATCH : MODE_AUTO;
        return status;
    case FORMS:
        status = take_choice(parser, "--forms", value, "all|recorded", &index);
        options->recorded_only = index == 1;
        return status;
    case REPORT:
        status = take_choice(parser, "--report", value ? value : "text", "text|json", &index);
        parser->arguments->report = index == 1 ? REPORT_JSON : REPORT_TEXT;
        return status;
    case POSITION: return take_number(parser, "--position", value, &parser->arguments->position);
    default: return take_pass(parser, value);
    }
}

static int take_path(struct parser *parser, const char *option, const char *value, const char **path) {
    *path = value;
    return *value ? KEEP_GOING : BAD_USAGE(parser, "%s takes a path, not an empty one", option);
}

static int take_option(struct parser *parser, int option, const char *value) {
    struct arguments *arguments = parser->arguments;
    struct named_file named;
    int64_t step = 0;
    switch (option) {
    case OPERAND:
        if (arguments->source)
            return BAD_USAGE(parser, "give one source, not both '%s' and '%s'", arguments->source, value);
        return take_path(parser, "SOURCE", value, &arguments->source);
    case 'o': return take_path(parser, "-o", value, &arguments->output);
    case WEIGHTS: return take_path(parser, "--weights", value, &arguments->weights);
    case TARGET: return take_path(parser, "--target", value, &arguments->target);
    case PLOT: return take_path(parser, "--plot", value, &arguments->plot);
    case DEPFILE: return take_path(parser, "--depfile", value, &arguments->depfile);
    case 'D':
        VEC_PUSH(parser->pool, &arguments->defines, value);
        return *value != '=' && strchr(value, '=')
                   ? KEEP_GOING
                   : BAD_USAGE(parser, "-D takes NAME=VALUE, not '%s'", value);
    case INPUT:
        if (!named_file_parse(parser->pool, value, &named))
            return BAD_USAGE(parser, "--input takes NAME=FILE.npy, not '%s'", value);
        VEC_PUSH(parser->pool, &arguments->inputs, named);
        return KEEP_GOING;
    case DUMP:
        arguments->dump = true;
        if (value && take_number(parser, "--dump", value, &step) != KEEP_GOING) return EXIT_USAGE;
        arguments->dump_step = value ? (size_t)step : ALL_STEPS;
        return KEEP_GOING;
    case VERIFY: arguments->verify = true; return KEEP_GOING;
    case EMIT_SOURCE: arguments->emit_source = true; return KEEP_GOING;
    case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
    case VERSION: printf("orkc %s\n", ork_version()); return EXIT_SUCCESS;
    default: return take_setting(parser, option, value);
    }
}

static int reject_option(struct parser *parser, const char *word) {
    const char *names[COUNT_OF(long_options) - 1];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = pool_printf(parser->pool, "--%s", long_options[i].name);
    const char *name = pool_printf(parser->pool, "%.*s", (int)strcspn(word, "="), word),
               *nearest = nearest_name(name, names, COUNT_OF(names));
    if (nearest && strcmp(nearest, name) == 0) return BAD_USAGE(parser, "%s takes no value", name);
    return nearest ? BAD_USAGE(parser, "unknown option '%s'; did you mean '%s'?", name, nearest)
                   : BAD_USAGE(parser, "unknown option '%s'", word);
}

static int check_combination(struct parser *parser) {
    const struct arguments *arguments = parser->arguments;
    if (!arguments->source) return BAD_USAGE(parser, "no source was given");
    if (arguments->inputs.count && !arguments->verify) return BAD_USAGE(parser, "--input is for --verify");
    if (arguments->depfile && !arguments->output) return BAD_USAGE(parser, "--depfile needs -o");
    if (arguments->report == REPORT_JSON &&
        (arguments->dump || arguments->options.dump_after || arguments->emit_source))
        return BAD_USAGE(parser, "--report=json cannot share standard output with a dump or a source");
    return KEEP_GOING;
}

int parse_arguments(struct pool *pool, int argc, char **argv, struct arguments *arguments,
                    struct diag *diag) {
    struct parser parser = {pool, arguments, diag};
    *arguments = (struct arguments){.target = "rk3588",
                                    .options = {.mode = MODE_AUTO, .optimise = true, .dump = stdout}};
    int status = KEEP_GOING;
    for (int at = 1, option;
         status == KEEP_GOING && (option = getopt_long(argc, argv, "-:ho:D:O:", long_options, NULL)) >= 0;
         at = optind) {
        if (option == ':') return BAD_USAGE(&parser, "%s needs a value", argv[at]);
        if (option == '?') return reject_option(&parser, argv[at]);
        if (option != OPERAND && option != DUMP && !arguments->compiling_option)
            arguments->compiling_option = argv[at];
        status = take_option(&parser, option, optarg);
    }
    while (status == KEEP_GOING && optind < argc) status = take_option(&parser, OPERAND, argv[optind++]);
    return status == KEEP_GOING ? check_combination(&parser) : status;
}
