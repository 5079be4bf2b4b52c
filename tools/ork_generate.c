/* ork-generate: continues a prompt with a language model that orkc has compiled. */
#include "base/output_file.h"
#include "base/process.h"
#include "lab/device_choice.h"
#include "lab/generate/generate.h"

#include <errno.h>
#include <float.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TOKENS = 256 };

static const char usage[] =
    "usage: ork-generate BLOB [--prompt TEXT | --prompt-file FILE | --ids ID,ID,...] [OPTION]...\n"
    "       ork-generate BLOB | --vocab PATH --tokenize --prompt TEXT\n"
    "Prints a prompt of text and its continuation. Without text or --vocab, it prints the new ids, one a "
    "line.\n"
    "\n"
    "  --prompt TEXT          special tokens in it are recognised; the default is the BOS token alone\n"
    "  --prompt-file FILE     the same, from a file\n"
    "  --plain                the names of special tokens in the prompt stay text\n"
    "  --ids LIST             the prompt as token ids, to which nothing is added\n"
    "  -n, --tokens N         stop after N new tokens (256), if the text has not ended\n"
    "  --print-ids            print the new ids, even for a prompt of text\n"
    "  --device NAME          auto (the default), rknpu, rocket or sim\n"
    "\n"
    "  --temperature T        sample at this temperature; the default, 0, takes the best token\n"
    "  --top-k K              sample from the K best tokens\n"
    "  --top-p P              sample from the best tokens that together have the probability P\n"
    "  --min-p P              sample from the tokens that are at least P times as likely as the best\n"
    "  --repeat-penalty R     above 1, makes each token of the text so far less likely\n"
    "  --seed N               for sampling (0)\n"
    "\n"
    "  --draft BLOB|lookup    guess tokens with a smaller model, or from the text so far, and check several\n"
    "                         in a run; the model must be compiled with -D LOGITS=4\n"
    "  --draft-tokens N       guess at most N tokens for a run (3)\n"
    "\n"
    "  --save-prefix FILE     save the model's cache of the prompt\n"
    "  --load-prefix FILE     start from such a file, and run only what the prompt adds to it\n"
    "\n"
    "  --vocab PATH           a GGUF file, a tokenizer.json or its folder, in place of the blob's "
    "vocabulary\n"
    "  --pre-tokenizer NAME   in place of the one that this GGUF file names\n"
    "  --tokenize             print the prompt's ids, and run nothing\n"
    "  --print-template       print the chat template, and run nothing\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 done, 1 bad input or a failed run, 2 bad usage.\n";

static const struct option long_options[] = {{"prompt", required_argument, NULL, 'p'},
                                             {"prompt-file", required_argument, NULL, 'f'},
                                             {"plain", no_argument, NULL, 'P'},
                                             {"ids", required_argument, NULL, 'i'},
                                             {"tokens", required_argument, NULL, 'n'},
                                             {"print-ids", no_argument, NULL, 'I'},
                                             {"device", required_argument, NULL, 'd'},
                                             {"temperature", required_argument, NULL, 't'},
                                             {"top-k", required_argument, NULL, 'k'},
                                             {"top-p", required_argument, NULL, 'o'},
                                             {"min-p", required_argument, NULL, 'm'},
                                             {"repeat-penalty", required_argument, NULL, 'r'},
                                             {"seed", required_argument, NULL, 's'},
                                             {"draft", required_argument, NULL, 'D'},
                                             {"draft-tokens", required_argument, NULL, 'N'},
                                             {"save-prefix", required_argument, NULL, 'S'},
                                             {"load-prefix", required_argument, NULL, 'L'},
                                             {"vocab", required_argument, NULL, 'v'},
                                             {"pre-tokenizer", required_argument, NULL, 'e'},
                                             {"tokenize", no_argument, NULL, 'T'},
                                             {"print-template", no_argument, NULL, 'C'},
                                             {"help", no_argument, NULL, 'h'},
                                             {"version", no_argument, NULL, 'V'},
                                             {0}};

struct generate_options {
    struct pool pool;
    struct diag diag;
    struct generate_request request;
};

#define BAD_USAGE(options, ...)                          \
    (diag_error(&(options)->diag, NO_SPAN, __VA_ARGS__), \
     diag_hint(&(options)->diag, "see ork-generate --help"), EXIT_USAGE)

static int take_ids(struct generate_options *options, const char *argument) {
    options->request.has_ids = true;
    options->request.ids.count = 0;
    for (const char *list = argument;;) {
        list += strspn(list, ", \n");
        if (!*list) return KEEP_GOING;
        char *end;
        long id = strtol(list, &end, 10);
        if (end == list || id < 0 || id > INT32_MAX)
            return BAD_USAGE(options, "expected ids such as 1,403,407, not '%s'", argument);
        VEC_PUSH(&options->pool, &options->request.ids, (int32_t)id);
        list = end;
    }
}

static int take_number(struct generate_options *options, int option, const char *argument) {
    char *end;
    double value = strtod(argument, &end);
    bool is_whole = option == 'n' || option == 'N' || option == 'k' || option == 's';
    if (end == argument || *end || !(value >= 0 && value <= UINT32_MAX) ||
        (is_whole && value != floor(value)))
        return BAD_USAGE(options, "expected a %snumber from 0 up, not '%s'", is_whole ? "whole " : "",
                         argument);
    if ((option == 'o' || option == 'm') && value > 1)
        return BAD_USAGE(options, "expected a probability from 0 to 1, not '%s'", argument);
    if (option == 'r' && value == 0)
        return BAD_USAGE(options, "the repeat penalty must be above 0; 1 is none");
    if (option == 'N' && value == 0) return BAD_USAGE(options, "a draft has at least 1 token");
    ork_sampler_options *sampling = &options->request.sampling;
    switch (option) {
    case 'n': options->request.tokens = (size_t)value; break;
    case 'N': options->request.draft_tokens = (size_t)value; break;
    case 't': sampling->temperature = value; break;
    case 'k': sampling->top_k = (size_t)value; break;
    /* To the library 0 means all tokens, but the fewest that have no probability is the best alone. */
    case 'o': sampling->top_p = fmax(value, DBL_MIN); break;
    case 'm': sampling->min_p = value; break;
    case 'r': sampling->repeat_penalty = value; break;
    default: sampling->seed = (uint32_t)value;
    }
    return KEEP_GOING;
}

static int take_option(struct generate_options *options, int option, const char *argument) {
    struct generate_request *request = &options->request;
    switch (option) {
    case 'p': request->prompt = argument; break;
    case 'f': request->prompt_file = argument; break;
    case 'P': request->is_plain = true; break;
    case 'i': return take_ids(options, argument);
    case 'I': request->prints_ids = true; break;
    case 'd': request->device = argument; break;
    case 'D': request->draft = argument; break;
    case 'S': request->save_prefix = argument; break;
    case 'L': request->load_prefix = argument; break;
    case 'v': request->vocabulary = argument; break;
    case 'e': request->pre_tokenizer = argument; break;
    case 'T': request->task = GENERATE_TOKENIZE; break;
    case 'C': request->task = GENERATE_TEMPLATE; break;
    case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
    case 'V': printf("%s %s\n", program_invocation_short_name, ork_version()); return EXIT_SUCCESS;
    default: return take_number(options, option, argument);
    }
    return KEEP_GOING;
}

static int check_request(struct generate_options *options, int operands) {
    const struct generate_request *request = &options->request;
    const ork_sampler_options *sampling = &request->sampling;
    bool runs = request->task == GENERATE_TEXT;
    if (runs && operands != 1) return BAD_USAGE(options, "expected one blob");
    if (!runs && operands + (request->vocabulary != NULL) != 1)
        return BAD_USAGE(options, "expected either one blob or --vocab");
    if (!runs && (request->load_prefix || request->save_prefix))
        return BAD_USAGE(options, "a prefix is saved or loaded only when the model runs");
    if (!runs && request->draft) return BAD_USAGE(options, "a draft is used only when the model runs");
    if (request->draft_tokens && !request->draft) return BAD_USAGE(options, "--draft-tokens needs --draft");
    if ((request->prompt != NULL) + (request->prompt_file != NULL) + request->has_ids > 1)
        return BAD_USAGE(options, "give only one of --prompt, --prompt-file and --ids");
    if (request->pre_tokenizer && !request->vocabulary)
        return BAD_USAGE(options, "--pre-tokenizer needs --vocab");
    if (!device_choice_is_valid(request->device))
        return BAD_USAGE(options, "the device must be auto, rknpu, rocket or sim, not '%s'", request->device);
    if (sampling->temperature == 0 && (sampling->top_k || sampling->top_p > 0 || sampling->min_p > 0))
        diag_warning(&options->diag, NO_SPAN,
                     "--top-k, --top-p and --min-p change nothing without a --temperature above 0");
    return KEEP_GOING;
}

static int parse_arguments(struct generate_options *options, int argc, char **argv) {
    int status = KEEP_GOING;
    while (status == KEEP_GOING) {
        int option = getopt_long(argc, argv, ":n:h", long_options, NULL);
        if (option < 0) {
            options->request.blob = argv[optind];
            return check_request(options, argc - optind);
        }
        if (option == ':') return BAD_USAGE(options, "%s needs a value", argv[optind - 1]);
        if (option == '?') return BAD_USAGE(options, "unknown option '%s'", argv[optind - 1]);
        status = take_option(options, option, optarg);
    }
    return status;
}

static int generate_command(int argc, char **argv) {
    struct generate_options options = {.diag = {.stream = stderr, .colour = isatty(STDERR_FILENO)},
                                       .request = {.device = "auto",
                                                   .tokens = DEFAULT_TOKENS,
                                                   .sampling.size = sizeof(ork_sampler_options)}};
    int status = parse_arguments(&options, argc, argv);
    if (status == KEEP_GOING) status = generate_as_requested(&options.request, &options.diag);
    if (!output_finish_stdout(&options.diag) && status == EXIT_SUCCESS) status = EXIT_FAILURE;
    pool_free(&options.pool);
    return status;
}

int main(int argc, char **argv) {
    return process_run(generate_command, argc, argv);
}
