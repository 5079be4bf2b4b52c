/* llama_client MODEL [WORD]...: runs fixed tokens through libllama, and prints the logits of each as raw
 * floats. The words act in order:
 *
 *     N           a batch of N tokens
 *     lora=FILE   applies an adapter
 *     plain       takes it off again
 *     model=FILE  frees the model, and reads another into memory
 *     watch       starts a context that prints the input of each product, as llama-imatrix reads it
 *     threads     runs batches in two new contexts at once
 *     catch       from now on, SIGINT calls exit(), as in llama-server */
#include <llama.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONTEXT = 1024, THREAD_BATCHES = 8, THREAD_TOKENS = 24 };

struct session {
    struct llama_context *context;
    int position;
    FILE *output;
};

static struct llama_model *model;

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s\n", otherwise);
    exit(1);
}

static bool print_input(struct ggml_tensor *node, bool is_asking, void *user) {
    (void)user;
    if (is_asking) return node->op == GGML_OP_MUL_MAT && strncmp(node->src[0]->name, "blk.", 4) == 0;
    return fwrite(node->src[1]->data, ggml_nbytes(node->src[1]), 1, stdout) == 1;
}

static struct session open_session(ggml_backend_sched_eval_callback watcher) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = parameters.n_batch = parameters.n_ubatch = CONTEXT;
    parameters.n_threads = parameters.n_threads_batch = 1;
    parameters.cb_eval = watcher;
    struct session session = {.context = llama_init_from_model(model, parameters), .output = stdout};
    require(session.context, "no context");
    return session;
}

static void load_model(const char *path, enum llama_load_mode mode) {
    struct llama_model_params parameters = llama_model_default_params();
    parameters.load_mode = mode;
    model = llama_model_load_from_file(path, parameters);
    require(model, "no model");
}

static void run_batch(struct session *session, int count) {
    int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
    struct llama_batch_ext *batch = llama_batch_ext_init(session->context);
    for (int i = 0; i < count; i++, session->position++) {
        int index = llama_batch_ext_add_token(batch, 0, (session->position * 37 + 11) % vocabulary);
        llama_pos positions[] = {session->position, session->position, session->position, 0};
        llama_batch_ext_set_pos(batch, index, positions);
        llama_batch_ext_set_output_logits(batch, index, true);
    }
    require(llama_process(session->context, LLAMA_PROCESS_TYPE_DECODE, batch) == 0, "the batch failed");
    for (int i = 0; i < count; i++)
        fwrite(llama_get_logits_ith(session->context, i), sizeof(float), vocabulary, session->output);
    llama_batch_ext_free(batch);
}

static void *run_thread(void *session) {
    for (int i = 0; i < THREAD_BATCHES; i++) run_batch(session, THREAD_TOKENS);
    return NULL;
}

static void run_threads(void) {
    struct session sessions[2];
    pthread_t threads[2];
    char *outputs[2];
    size_t sizes[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = open_session(NULL);
        sessions[i].position = i; /* So that their tokens differ. */
        sessions[i].output = open_memstream(&outputs[i], &sizes[i]);
    }
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, run_thread, &sessions[i]);
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        fclose(sessions[i].output);
        fwrite(outputs[i], 1, sizes[i], stdout);
        free(outputs[i]);
        llama_free(sessions[i].context);
    }
}

static void exit_at_once(int number) {
    (void)number;
    exit(0); // NOLINT(bugprone-signal-handler): this is what llama-server does.
}

static void act(struct session *session, const char *word) {
    const char *value = strchr(word, '=');
    if (strncmp(word, "lora=", 5) == 0) {
        struct llama_adapter_lora *adapter = llama_adapter_lora_init(model, value + 1);
        require(adapter, "no adapter");
        llama_set_adapters_lora(session->context, &adapter, 1, &(float){1});
    } else if (strcmp(word, "plain") == 0) {
        llama_set_adapters_lora(session->context, NULL, 0, NULL);
    } else if (strcmp(word, "catch") == 0) {
        signal(SIGINT, exit_at_once);
    } else if (strncmp(word, "model=", 6) == 0) {
        llama_free(session->context);
        llama_model_free(model);
        load_model(value + 1, LLAMA_LOAD_MODE_NONE);
        *session = open_session(NULL);
    } else if (strcmp(word, "watch") == 0) {
        llama_free(session->context);
        *session = open_session(print_input);
    } else if (strcmp(word, "threads") == 0) {
        run_threads();
    } else {
        run_batch(session, (int)strtol(word, NULL, 10));
    }
}

int main(int count, char **arguments) {
    require(count >= 2, "usage: llama_client MODEL [WORD]...");
    llama_backend_init();
    load_model(arguments[1], LLAMA_LOAD_MODE_AUTO);
    struct session session = open_session(NULL);
    for (int i = 2; i < count; i++) act(&session, arguments[i]);
    llama_free(session.context);
    llama_model_free(model);
    return 0;
}
