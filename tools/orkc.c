/* orkc: compiles a tensor graph into a blob for the NPU. */
#include "base/named_file.h"
#include "base/output_file.h"
#include "base/process.h"
#include "base/spelling.h"
#include "compiler/command/command.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: orkc SOURCE [OPTION]...     SOURCE is a .ork, .onnx or .gguf file, or a Hugging Face folder\n"
    "       orkc --dump[=STEP] BLOB\n"
    "Compiles a tensor graph into a blob for the NPU of an RK3588 or an RK3576.\n"
    "\n"
    "  -o OUT                     write the blob here; with nothing else to do, to SOURCE's name with .bin\n"
    "  -D NAME=VALUE              override a const, a type or a dim's bound\n"
    "  --shape INPUT=1x3x224x224  give sizes to the free axes of an ONNX model's input\n"
    "  --pixels INPUT=MEANS/STDS  an ONNX model takes that image as u8 [N, H, W, C], and normalises it\n"
    "  --weights PATH             read weights from here, not from the source's `weights` path\n"
    "  --calibrate FILE           smooth and round weights by samples: a .npz, or a language model's text\n"
    "  --bits N                   choose i4 or i8 for each weight, at most N bits on average\n"
    "  --no-precondition          round weights and rows as they are, with no equalising or rotation\n"
    "  --target CHIP|FILE.yaml    rk3588 (the default) or rk3576, or a file that changes one's settings\n"
    "  --driver rknpu|rocket      tune and price for this kernel driver; the blob runs on both\n"
    "                             (by default rknpu for rk3588, and rocket for rk3576)\n"
    "  --cores 1|2|3              use at most this many NPU cores (by default 3 for rk3588, and 1 for "
    "rk3576)\n"
    "  --mode auto|stream|batch   force the products' mode\n"
    "  --pipeline auto|on|off     overlap the host and the NPU on pieces of the rows\n"
    "  --forms all|recorded       recorded allows only task forms that are known from boards\n"
    "  -O0                        no fusion and no search: one plain tiling\n"
    "  --dump[=STEP]              list every step, or one, down to each register's fields\n"
    "  --dump-after PASS          print the graph or the schedules after a pass, or after all\n"
    "  --report[=json]            modelled speed, where the time goes, what to change, and each layer\n"
    "  --plot FILE.svg            draw the modelled timeline and the arenas\n"
    "  --position N               model the report and the plot at this cache position; default 0\n"
    "  --dim NAME=SIZE            model them at this size of a dim, not at its bound; T=1 is decode\n"
    "  --layer NAME               plot only this layer, such as 3 or layers.3.mlp\n"
    "  --verify                   run the blob on the simulator and compare it with the reference\n"
    "  --input NAME=FILE.npy      an input for --verify; others get seeded values\n"
    "  --text FILE                --verify also scores a language model's predictions of this text\n"
    "  --emit-source              print the .ork text of an imported model\n"
    "  --depfile FILE             write OUT's dependencies, as Make reads them\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 done, 1 bad input or a failed check, 2 bad usage.\n";

enum {
    OPERAND = 1,
    WEIGHTS = 256,
    SHAPE,
    PIXELS,
    CALIBRATE,
    BITS,
    NO_PRECONDITION,
    TARGET,
    DRIVER,
    CORES,
    MODE,
    PIPELINE,
    FORMS,
    DUMP,
    DUMP_AFTER,
    REPORT,
    PLOT,
    POSITION,
    DIM,
    LAYER,
    VERIFY,
    INPUT,
    TEXT,
    EMIT_SOURCE,
    DEPFILE,
    VERSION
};

static const struct option long_options[] = {{"weights", required_argument, NULL, WEIGHTS},
                                             {"shape", required_argument, NULL, SHAPE},
                                             {"pixels", required_argument, NULL, PIXELS},
                                             {"calibrate", required_argument, NULL, CALIBRATE},
                                             {"bits", required_argument, NULL, BITS},
                                             {"no-precondition", no_argument, NULL, NO_PRECONDITION},
                                             {"target", required_argument, NULL, TARGET},
                                             {"driver", required_argument, NULL, DRIVER},
                                             {"cores", required_argument, NULL, CORES},
                                             {"mode", required_argument, NULL, MODE},
                                             {"pipeline", required_argument, NULL, PIPELINE},
                                             {"forms", required_argument, NULL, FORMS},
                                             {"dump", optional_argument, NULL, DUMP},
                                             {"dump-after", required_argument, NULL, DUMP_AFTER},
                                             {"report", optional_argument, NULL, REPORT},
                                             {"plot", required_argument, NULL, PLOT},
                                             {"position", required_argument, NULL, POSITION},
                                             {"dim", required_argument, NULL, DIM},
                                             {"layer", required_argument, NULL, LAYER},
                                             {"verify", no_argument, NULL, VERIFY},
                                             {"input", required_argument, NULL, INPUT},
                                             {"text", required_argument, NULL, TEXT},
                                             {"emit-source", no_argument, NULL, EMIT_SOURCE},
                                             {"depfile", required_argument, NULL, DEPFILE},
                                             {"help", no_argument, NULL, 'h'},
                                             {"version", no_argument, NULL, VERSION},
                                             {0}};

struct orkc_options {
    struct pool pool;
    struct diag diag;
    struct compile_request request;
    VEC(const char *) defines;
    VEC(const char *) dims;
    VEC(const char *) shapes;
    VEC(const char *) pixels;
};

#define BAD_USAGE(parsed, ...)                                                                         \
    (diag_error(&(parsed)->diag, NO_SPAN, __VA_ARGS__), diag_hint(&(parsed)->diag, "see orkc --help"), \
     EXIT_USAGE)

/* `index` gets the place of `value` among the words of `choices`, which are separated by '|'. */
static int take_choice(struct orkc_options *parsed, const char *option, const char *value,
                       const char *choices, int *index) {
    const char *word = choices;
    for (int place = 0;; place++) {
        size_t length = strcspn(word, "|");
        if (strlen(value) == length && strncmp(value, word, length) == 0) {
            *index = place;
            return KEEP_GOING;
        }
        if (!word[length]) return BAD_USAGE(parsed, "%s takes %s, not '%s'", option, choices, value);
        word += length + 1;
    }
}

static int take_number(struct orkc_options *parsed, const char *option, const char *value, int64_t *number) {
    char *end;
    *number = strtoll(value, &end, 10);
    if (*value >= '0' && *value <= '9' && !*end && *number <= INT32_MAX) return KEEP_GOING;
    return BAD_USAGE(parsed, "%s takes a whole number from 0 to %d, not '%s'", option, INT32_MAX, value);
}

static int take_bits(struct orkc_options *parsed, const char *value) {
    char *end;
    double bits = strtod(value, &end);
    parsed->request.options.bits = bits;
    if (!*end && bits >= 4 && bits <= 8) return KEEP_GOING;
    return BAD_USAGE(parsed, "--bits takes a number from 4 to 8, such as 4.5, not '%s'", value);
}

static int take_pass(struct orkc_options *parsed, const char *value) {
    const char *names = "all";
    for (size_t i = 0; ork_compiler_pass_name(i); i++)
        names = pool_printf(&parsed->pool, "%s|%s", names, ork_compiler_pass_name(i));
    int index;
    parsed->request.options.dump_after = value;
    return take_choice(parsed, "--dump-after", value, names, &index);
}

static int take_dim(struct orkc_options *parsed, const char *value) {
    if (*value == '=' || !strchr(value, '='))
        return BAD_USAGE(parsed, "--dim takes NAME=SIZE, not '%s'", value);
    VEC_PUSH(&parsed->pool, &parsed->dims, value);
    parsed->request.options.dims = parsed->dims.items;
    parsed->request.options.dim_count = parsed->dims.count;
    return KEEP_GOING;
}

static int take_shape(struct orkc_options *parsed, const char *value) {
    if (*value == '=' || !strchr(value, '='))
        return BAD_USAGE(parsed, "--shape takes INPUT=SIZES, as in image=1x3x224x224, not '%s'", value);
    VEC_PUSH(&parsed->pool, &parsed->shapes, value);
    parsed->request.options.shapes = parsed->shapes.items;
    parsed->request.options.shape_count = parsed->shapes.count;
    return KEEP_GOING;
}

static int take_pixels(struct orkc_options *parsed, const char *value) {
    if (*value == '=' || !strchr(value, '='))
        return BAD_USAGE(parsed, "--pixels takes INPUT=MEANS/DEVIATIONS, as in image=0/255, not '%s'", value);
    VEC_PUSH(&parsed->pool, &parsed->pixels, value);
    parsed->request.options.pixels = parsed->pixels.items;
    parsed->request.options.pixels_count = parsed->pixels.count;
    return KEEP_GOING;
}

static void set_flag(ork_compiler_options *options, uint64_t flag, bool is_set) {
    options->flags = is_set ? options->flags | flag : options->flags & ~flag;
}

static int take_setting(struct orkc_options *parsed, int option, const char *value) {
    ork_compiler_options *options = &parsed->request.options;
    int index = 0;
    int status;
    switch (option) {
    case 'O':
        status = take_choice(parsed, "-O", value, "0|1|2|3", &index);
        set_flag(options, ORK_COMPILE_PLAIN, index == 0);
        return status;
    case DRIVER:
        options->driver = value;
        return take_choice(parsed, "--driver", value, "rknpu|rocket", &index);
    case PIPELINE:
        status = take_choice(parsed, "--pipeline", value, "auto|on|off", &index);
        set_flag(options, ORK_COMPILE_PIPELINE_ON, index == 1);
        set_flag(options, ORK_COMPILE_PIPELINE_OFF, index == 2);
        return status;
    case CORES:
        status = take_choice(parsed, "--cores", value, "1|2|3", &index);
        options->cores = index + 1;
        return status;
    case MODE:
        status = take_choice(parsed, "--mode", value, "auto|stream|batch", &index);
        options->mode = (ork_mode)index; /* The words are in the order of its public values. */
        return status;
    case FORMS:
        status = take_choice(parsed, "--forms", value, "all|recorded", &index);
        set_flag(options, ORK_COMPILE_RECORDED_FORMS, index == 1);
        return status;
    case REPORT:
        status = take_choice(parsed, "--report", value ? value : "text", "text|json", &index);
        parsed->request.report = index == 1 ? REPORT_JSON : REPORT_TEXT;
        return status;
    case BITS: return take_bits(parsed, value);
    case SHAPE: return take_shape(parsed, value);
    case PIXELS: return take_pixels(parsed, value);
    case DIM: return take_dim(parsed, value);
    case LAYER:
        options->layer = value;
        return *value ? KEEP_GOING : BAD_USAGE(parsed, "--layer takes a name, not an empty one");
    case POSITION: return take_number(parsed, "--position", value, &options->position);
    default: return take_pass(parsed, value);
    }
}

static int take_path(struct orkc_options *parsed, const char *option, const char *value, const char **path) {
    *path = value;
    return *value ? KEEP_GOING : BAD_USAGE(parsed, "%s takes a path, not an empty one", option);
}

static int take_option(struct orkc_options *parsed, int option, const char *value) {
    struct compile_request *request = &parsed->request;
    struct named_file named;
    int64_t step = 0;
    switch (option) {
    case OPERAND:
        if (request->source)
            return BAD_USAGE(parsed, "give one source, not both '%s' and '%s'", request->source, value);
        return take_path(parsed, "SOURCE", value, &request->source);
    case 'o': return take_path(parsed, "-o", value, &request->output);
    case WEIGHTS: return take_path(parsed, "--weights", value, &request->options.weights);
    case CALIBRATE: return take_path(parsed, "--calibrate", value, &request->options.calibrate);
    case TARGET: return take_path(parsed, "--target", value, &request->options.target);
    case TEXT: return take_path(parsed, "--text", value, &request->text);
    case PLOT: return take_path(parsed, "--plot", value, &request->plot);
    case DEPFILE: return take_path(parsed, "--depfile", value, &request->depfile);
    case 'D':
        if (*value == '=' || !strchr(value, '='))
            return BAD_USAGE(parsed, "-D takes NAME=VALUE, not '%s'", value);
        VEC_PUSH(&parsed->pool, &parsed->defines, value);
        request->options.defines = parsed->defines.items;
        request->options.define_count = parsed->defines.count;
        return KEEP_GOING;
    case INPUT:
        if (!named_file_parse(&parsed->pool, value, &named))
            return BAD_USAGE(parsed, "--input takes NAME=FILE.npy, not '%s'", value);
        VEC_PUSH(&parsed->pool, &request->inputs, value);
        return KEEP_GOING;
    case DUMP:
        request->lists = true;
        if (value && take_number(parsed, "--dump", value, &step) != KEEP_GOING) return EXIT_USAGE;
        request->listed_step = value ? (size_t)step : ORK_ALL_STEPS;
        return KEEP_GOING;
    case NO_PRECONDITION: set_flag(&request->options, ORK_COMPILE_NO_PRECONDITION, true); return KEEP_GOING;
    case VERIFY: request->verifies = true; return KEEP_GOING;
    case EMIT_SOURCE: request->emits_source = true; return KEEP_GOING;
    case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
    case VERSION: puts("orkc " ORK_VERSION); return EXIT_SUCCESS;
    default: return take_setting(parsed, option, value);
    }
}

static int reject_option(struct orkc_options *parsed, const char *word) {
    const char *names[COUNT_OF(long_options) - 1];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = pool_printf(&parsed->pool, "--%s", long_options[i].name);
    const char *name = pool_printf(&parsed->pool, "%.*s", (int)strcspn(word, "="), word);
    const char *nearest = nearest_name(name, names, COUNT_OF(names));
    if (!nearest) return BAD_USAGE(parsed, "unknown option '%s'", word);
    if (strcmp(nearest, name) == 0) return BAD_USAGE(parsed, "%s takes no value", name);
    return BAD_USAGE(parsed, "unknown option '%s'; did you mean '%s'?", name, nearest);
}

static int check_combination(struct orkc_options *parsed) {
    const struct compile_request *request = &parsed->request;
    if (!request->source) return BAD_USAGE(parsed, "no source was given");
    if (request->inputs.count && !request->verifies) return BAD_USAGE(parsed, "--input is for --verify");
    if (request->text && !request->verifies) return BAD_USAGE(parsed, "--text is for --verify");
    if (request->options.layer && !request->plot) return BAD_USAGE(parsed, "--layer is for --plot");
    if (request->options.dim_count && !request->plot && request->report == REPORT_NONE)
        return BAD_USAGE(parsed, "--dim is for --report and --plot; -D sets a dim's bound");
    if (request->depfile && !request->output) return BAD_USAGE(parsed, "--depfile needs -o");
    if (request->report == REPORT_JSON &&
        (request->lists || request->options.dump_after || request->emits_source))
        return BAD_USAGE(parsed, "--report=json cannot share standard output with a dump or a source");
    return KEEP_GOING;
}

/* KEEP_GOING, or the exit status. */
static int parse_arguments(struct orkc_options *parsed, int argc, char **argv) {
    int status = KEEP_GOING;
    while (status == KEEP_GOING) {
        const char *word = argv[optind];
        int option = getopt_long(argc, argv, "-:ho:D:O:", long_options, NULL);
        if (option < 0) break;
        if (option == ':') return BAD_USAGE(parsed, "%s needs a value", word);
        if (option == '?') return reject_option(parsed, word);
        if (option != OPERAND && option != DUMP && !parsed->request.compiling_option)
            parsed->request.compiling_option = word;
        status = take_option(parsed, option, optarg);
    }
    for (int i = optind; status == KEEP_GOING && i < argc; i++)
        status = take_option(parsed, OPERAND, argv[i]);
    return status == KEEP_GOING ? check_combination(parsed) : status;
}

static int run_command(int argc, char **argv) {
    struct orkc_options parsed = {.diag = {.stream = stderr, .colour = isatty(STDERR_FILENO)},
                                  .request.options.size = sizeof(ork_compiler_options)};
    int status = parse_arguments(&parsed, argc, argv);
    if (status == KEEP_GOING) status = run_compile_command(&parsed.request, &parsed.diag);
    if (status == EXIT_SUCCESS && !output_finish_stdout(&parsed.diag)) status = EXIT_FAILURE;
    pool_free(&parsed.pool);
    return status;
}

int main(int argc, char **argv) {
    return process_run(run_command, argc, argv);
}
