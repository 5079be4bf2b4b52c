/* Continues a prompt with a language model that orkc has compiled. It uses only the public interface. */
#include "ending.h"
#include "tokenizer.h"

#include <ork/runtime.h>
#include <ork/sim.h>

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: generate BLOB [--vocab MODEL.gguf] [--prompt TEXT | --ids ID,ID,...] [OPTION]...\n"
    "       generate --tokenize --vocab MODEL.gguf --prompt TEXT\n"
    "\n"
    "Prints the prompt and its continuation as text or, without a vocabulary, the new ids one a line.\n"
    "\n"
    "  --vocab FILE       the GGUF file whose vocabulary to use\n"
    "  --prompt TEXT      special tokens in it are recognised; the default is the BOS token alone\n"
    "  --ids LIST         the prompt as token ids, to which nothing is added\n"
    "  -n, --tokens N     stop after N new tokens (256), if the text has not ended\n"
    "  --temperature T    sample at this temperature; the default, 0, takes the best token\n"
    "  --seed N           for sampling (0)\n"
    "  --device NAME      auto (the default), rknpu, rocket or sim\n"
    "  --print-ids        print the new ids, even with a vocabulary\n"
    "  --tokenize         print the prompt's ids, and run nothing\n"
    "  --help, --version\n";

struct generate_options {
    const char *blob, *vocabulary, *prompt, *ids;
    ork_driver driver;
    double tokens, temperature, seed;
    bool simulate, print_ids, tokenize;
};

struct decoder {
    ork_model *model;
    ork_dim_info chunk; /* The dim that counts a run's tokens. */
    int32_t position, context;
    struct ids ends; /* The ids that end a text. */
    void *output;
    float *logits; /* Of the last token. */
    int64_t logit_count;
};

static void flush_output(void) {
    if (fflush(stdout) != 0) die("cannot write to standard output: %s", strerror(errno));
}

static _Noreturn void finish(void) {
    flush_output();
    exit(0);
}

static _Noreturn void bad_usage(const char *problem, const char *subject) {
    fprintf(stderr, "error: %s%s\nTry 'generate --help'.\n", problem, subject);
    _Exit(2);
}

static double parse_number(const char *text, bool whole) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= UINT32_MAX) || (whole && value != floor(value)))
        bad_usage(whole ? "expected a whole number from 0 up, not " : "expected a number from 0 up, not ",
                  text);
    return value;
}

static bool parse_ids(const char *list, struct ids *ids) {
    while (true) {
        list += strspn(list, ", \n");
        if (!*list) break;
        char *end;
        long id = strtol(list, &end, 10);
        if (end == list || id < 0 || id > INT32_MAX) return false;
        ids_push(ids, (int32_t)id);
        list = end;
    }
    return true;
}

static void parse_device(const char *name, struct generate_options *options) {
    options->simulate = strcmp(name, "sim") == 0;
    options->driver = ORK_DRIVER_AUTO;
    if (strcmp(name, "rknpu") == 0) options->driver = ORK_DRIVER_RKNPU;
    if (strcmp(name, "rocket") == 0) options->driver = ORK_DRIVER_ROCKET;
    if (options->driver == ORK_DRIVER_AUTO && !options->simulate && strcmp(name, "auto") != 0)
        bad_usage("the device must be auto, rknpu, rocket or sim, not ", name);
}

static struct generate_options parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"vocab", required_argument, NULL, 'v'},       {"prompt", required_argument, NULL, 'p'},
        {"ids", required_argument, NULL, 'i'},         {"tokens", required_argument, NULL, 'n'},
        {"temperature", required_argument, NULL, 't'}, {"seed", required_argument, NULL, 's'},
        {"device", required_argument, NULL, 'd'},      {"print-ids", no_argument, NULL, 'I'},
        {"tokenize", no_argument, NULL, 'T'},          {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},           {0}};
    struct generate_options options = {.tokens = 256};
    while (true) {
        int option = getopt_long(argc, argv, ":n:h", known, NULL);
        if (option == -1) break;
        switch (option) {
        case 'v': options.vocabulary = optarg; break;
        case 'p': options.prompt = optarg; break;
        case 'i': options.ids = optarg; break;
        case 'n': options.tokens = parse_number(optarg, true); break;
        case 't': options.temperature = parse_number(optarg, false); break;
        case 's': options.seed = parse_number(optarg, true); break;
        case 'd': parse_device(optarg, &options); break;
        case 'I': options.print_ids = true; break;
        case 'T': options.tokenize = true; break;
        case 'h': fputs(usage, stdout); finish();
        case 'V': printf("generate %s\n", ork_version()); finish();
        case ':': bad_usage("a value must follow ", argv[optind - 1]);
        default: bad_usage("unknown option ", argv[optind - 1]);
        }
    }
    if (argc - optind != !options.tokenize) bad_usage("expected one blob, or none with --tokenize", "");
    if (options.prompt && options.ids) bad_usage("give --prompt or --ids, not both", "");
    if ((options.prompt || options.tokenize) && !options.vocabulary)
        bad_usage("text needs --vocab MODEL.gguf", "");
    options.blob = argv[optind];
    return options;
}

static void check(ork_status status) {
    if (status != ORK_OK) die("%s", ork_error_message());
}

static ork_device *open_device(const struct generate_options *options) {
    ork_device *device;
    if (!options->simulate) {
        ork_device_options wanted = {.size = sizeof wanted, .driver = options->driver};
        ork_status status = ork_device_open(&wanted, &device);
        if (status != ORK_ERROR_NO_DEVICE || options->driver != ORK_DRIVER_AUTO) {
            check(status);
            return device;
        }
        fputs("note: no NPU was found, so the simulator is used\n", stderr);
    }
    check(ork_sim_open(&device));
    return device;
}

static ork_tensor_info describe_logits(const ork_model *model) {
    ork_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; ork_output_at(model, i, &info) == ORK_OK; i++)
        if (strcmp(info.name, "logits") == 0 && info.rank > 0 &&
            (info.type == ORK_F32 || info.type == ORK_F16))
            return info;
    die("the blob is no language model: it has no output 'logits' of type f32 or f16");
}

static void meta_ids(const ork_model *model, const char *key, struct ids *ids) {
    const char *list;
    if (ork_get_meta(model, key, &list) == ORK_OK) parse_ids(list, ids);
}

static struct decoder decoder_load(ork_device *device, const char *path) {
    struct decoder decoder = {.chunk.size = sizeof decoder.chunk, .context = INT32_MAX};
    check(ork_model_load_file(device, path, &decoder.model));
    ork_tensor_info logits = describe_logits(decoder.model);
    check(ork_dim_at(decoder.model, 0, &decoder.chunk));
    const char *context;
    if (ork_get_meta(decoder.model, "context", &context) == ORK_OK)
        decoder.context = (int32_t)strtol(context, NULL, 10);
    meta_ids(decoder.model, "eos", &decoder.ends);
    decoder.logit_count = logits.shape[logits.rank - 1];
    decoder.logits = allocate(decoder.logit_count, sizeof *decoder.logits);
    decoder.output = allocate(logits.bytes, 1); /* The dims start at their bounds, so this is the most. */
    return decoder;
}

static void decoder_free(struct decoder *decoder) {
    check(ork_model_free(decoder->model));
    free(decoder->ends.items);
    free(decoder->logits);
    free(decoder->output);
}

static float widen_half(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

/* Runs the tokens in chunks that the blob takes, and keeps the last one's logits. */
static void feed(struct decoder *decoder, const int32_t *ids, size_t count) {
    for (size_t done = 0, rows; done < count; done += rows) {
        rows = count - done < (size_t)decoder->chunk.bound ? count - done : (size_t)decoder->chunk.bound;
        check(ork_set_dim(decoder->model, decoder->chunk.name, (int64_t)rows));
        check(ork_set_input(decoder->model, "ids", ids + done, rows * sizeof *ids));
        check(ork_set_input(decoder->model, "pos", &decoder->position, sizeof decoder->position));
        check(ending_safe_run(decoder->model));
        decoder->position += (int32_t)rows;
    }
    ork_tensor_info info = describe_logits(decoder->model);
    check(ork_get_output(decoder->model, "logits", decoder->output, info.bytes));
    const char *end = (const char *)decoder->output + info.bytes;
    for (int64_t i = 0, back = -decoder->logit_count; back < 0; i++, back++) {
        decoder->logits[i] =
            info.type == ORK_F32 ? ((const float *)end)[back] : widen_half(((const uint16_t *)end)[back]);
        if (isnan(decoder->logits[i]))
            die("the logits at position %d are not numbers", decoder->position - 1);
    }
}

/* The best of the logits with Gumbel noise added is a sample from their softmax. */
static int32_t choose(const struct decoder *decoder, double temperature) {
    int32_t best = 0;
    double best_score = -INFINITY;
    for (int32_t id = 0; id < decoder->logit_count; id++) {
        double score = decoder->logits[id] - (temperature > 0 ? temperature * log(-log(drand48())) : 0);
        if (score > best_score) best = id, best_score = score;
    }
    return best;
}

/* Without a `tokenizer`, ids are printed. */
static void continue_text(struct decoder *decoder, const struct ids *prompt,
                          const struct generate_options *options, struct example_tokenizer *tokenizer) {
    if (!prompt->count) die("the prompt is empty, and the model has no BOS token to start from");
    if ((int64_t)prompt->count > decoder->context)
        die("the prompt has %zu tokens, but the blob was compiled with CONTEXT = %d", prompt->count,
            decoder->context);
    feed(decoder, prompt->items, prompt->count);
    for (size_t i = 0; tokenizer && i < prompt->count; i++)
        tokenizer_print(tokenizer, prompt->items[i], stdout);
    srand48((long)options->seed);
    for (int64_t left = (int64_t)options->tokens; left > 0;) {
        int32_t id = choose(decoder, options->temperature);
        if (ids_contain(&decoder->ends, id)) break;
        if (tokenizer)
            tokenizer_print(tokenizer, id, stdout);
        else
            printf("%d\n", id);
        flush_output();
        if (--left == 0) break;
        if (decoder->position == decoder->context) {
            fprintf(stderr, "\nnote: stopped, since the context of %d tokens is full\n", decoder->context);
            break;
        }
        feed(decoder, &id, 1);
    }
    if (tokenizer) putchar('\n');
}

int main(int argc, char **argv) {
    struct generate_options options = parse_options(argc, argv);
    struct example_tokenizer tokenizer;
    struct ids prompt = {0};
    if (options.ids && !parse_ids(options.ids, &prompt))
        bad_usage("expected ids such as 1,403,407, not ", options.ids);
    if (options.vocabulary) tokenizer_open(&tokenizer, options.vocabulary);
    if (options.prompt)
        tokenizer_encode(&tokenizer, (struct text){options.prompt, strlen(options.prompt)}, &prompt);
    if (options.tokenize) {
        for (size_t i = 0; i < prompt.count; i++) printf("%d\n", prompt.items[i]);
    } else {
        ork_device *device = open_device(&options);
        ending_guard(device);
        struct decoder decoder = decoder_load(device, options.blob);
        if (options.vocabulary) tokenizer_list_ends(&tokenizer, &decoder.ends);
        if (!prompt.count) meta_ids(decoder.model, "bos", &prompt);
        continue_text(&decoder, &prompt, &options,
                      options.vocabulary && !options.print_ids ? &tokenizer : NULL);
        decoder_free(&decoder);
        check(ork_device_close(device));
    }
    flush_output();
    if (options.vocabulary) tokenizer_close(&tokenizer);
    free(prompt.items);
    return 0;
}
