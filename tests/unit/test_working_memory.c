/* Models that take turns in one working memory, and models that are loaded into a later address domain. */
#include "runtime/model.h"
#include "tests/runtime/sample_checks.h"

#include <ork/compiler.h>
#include <ork/sim.h>
#include <stdio.h>

enum { ROWS = 96, WIDTH = 384, LAYERS = 3 };

static float x[ROWS][WIDTH];

/* Its results are large enough for mirrors in place. */
static ork_status load_layer(ork_device *device, int seed, const char *rest, ork_model_options options,
                             ork_model **model) {
    char source[512];
    snprintf(source, sizeof source,
             "dim M <= %d\ninput x : f32[M, %d]\nweight w : i8[%d, %d] = random(%d)\n"
             "output y = linear(x, w)\n%s",
             ROWS, WIDTH, WIDTH, WIDTH, seed, rest);
    ork_compiler *compiler;
    const void *blob;
    size_t bytes;
    assert_ok(ork_compiler_create(
        &(ork_compiler_options){.size = sizeof(ork_compiler_options), .driver = "rocket"}, &compiler));
    assert_ok(ork_compiler_read_text(compiler, "layer.ork", source, strlen(source)));
    assert_ok(ork_compiler_compile(compiler, &blob, &bytes));
    options.size = sizeof options;
    ork_status status = ork_model_load_with(device, blob, bytes, &options, model);
    ork_compiler_free(compiler);
    return status;
}

static ork_model *layer(ork_device *device, int seed, ork_model_options options) {
    ork_model *model;
    assert_ok(load_layer(device, seed, "", options, &model));
    return model;
}

static void run(ork_model *model, int rows, float *y) {
    for (int i = 0; i < rows * WIDTH; i++) x[i / WIDTH][i % WIDTH] = (float)((i * 7 + rows) % 23 - 11);
    assert_ok(ork_set_dim(model, "M", rows));
    assert_ok(ork_set_input(model, "x", x, rows * sizeof *x));
    assert_ok(ork_run(model));
    assert_ok(ork_get_output(model, "y", y, rows * sizeof *x));
}

static void assert_same_results(ork_model *model, ork_model *reference, int rows) {
    static float found[ROWS * WIDTH];
    static float expected[ROWS * WIDTH];
    run(model, rows, found);
    run(reference, rows, expected);
    assert_memory_equal(found, expected, rows * sizeof *x);
}

static ork_device *open_simulator(bool lanes_apart) {
    ork_device *device;
    assert_ok(ork_sim_open(&device));
    device->lanes_apart = lanes_apart;
    return device;
}

static void *input_place(ork_model *model) {
    void *place;
    assert_ok(ork_set_dim(model, "M", 1));
    assert_ok(ork_input_in_place(model, "x", &place, sizeof *x));
    return place;
}

/* The lender is freed first. */
static void sharers_give_the_results_that_they_give_alone(void **state) {
    (void)state;
    for (int lanes_apart = 0; lanes_apart < 2; lanes_apart++) {
        ork_device *device = open_simulator(lanes_apart);
        ork_model *alone[LAYERS];
        ork_model *sharing[LAYERS];
        for (int i = 0; i < LAYERS; i++) {
            alone[i] = layer(device, i, (ork_model_options){0});
            sharing[i] = layer(device, i, (ork_model_options){.shares_with = i ? sharing[i - 1] : NULL});
            assert_int_equal(sharing[i]->mirrors != NULL, lanes_apart);
            assert_ptr_equal(input_place(sharing[i]), input_place(sharing[0]));
            assert_ptr_not_equal(input_place(alone[i]), input_place(sharing[0]));
        }
        for (int first = 0; first < LAYERS; first++) {
            for (int i = first; i < LAYERS; i++) assert_same_results(sharing[i], alone[i], ROWS - 40 * i);
            assert_ok(ork_model_free(sharing[first]));
            assert_ok(ork_model_free(alone[first]));
        }
        assert_ok(ork_device_close(device));
    }
}

static void a_turn_discards_the_last_models_values(void **state) {
    (void)state;
    ork_device *device = open_simulator(false);
    ork_model *first = layer(device, 1, (ork_model_options){0});
    ork_model *second = layer(device, 2, (ork_model_options){.shares_with = first});
    float y[WIDTH];
    run(first, 1, y);
    assert_ok(ork_set_dim(second, "M", 1));
    assert_ok(ork_start(first));
    assert_fails(ork_set_input(second, "x", x, sizeof *x), ORK_ERROR_BUSY,
                 "shares this one's working memory");
    assert_fails(ork_run(second), ORK_ERROR_BUSY, "shares this one's working memory");
    assert_ok(ork_wait(first, ORK_WAIT_FOREVER));

    assert_ok(ork_set_input(second, "x", x, sizeof *x));
    assert_fails(ork_get_output(first, "y", y, sizeof y), ORK_ERROR_ARGUMENT, "another model has used");
    assert_fails(ork_run(first), ORK_ERROR_ARGUMENT, "input 'x' has not been set");

    ork_model *clone;
    assert_ok(ork_model_clone(second, &clone));
    assert_ptr_not_equal(input_place(clone), input_place(second));
    assert_same_results(clone, second, 3);
    for (ork_model **model = (ork_model *[]){first, second, clone, NULL}; *model; model++)
        assert_ok(ork_model_free(*model));
    assert_ok(ork_device_close(device));
}

static void a_clone_that_lends_loses_the_inputs_that_it_started_with(void **state) {
    (void)state;
    ork_device *device = open_simulator(false);
    ork_model *models[3] = {layer(device, 1, (ork_model_options){0})};
    input_place(models[0]);
    assert_ok(ork_model_clone(models[0], &models[1]));
    models[2] = layer(device, 2, (ork_model_options){.shares_with = models[1]});
    input_place(models[2]);
    assert_fails(ork_run(models[1]), ORK_ERROR_ARGUMENT, "input 'x' has not been set");
    for (int i = 0; i < 3; i++) assert_ok(ork_model_free(models[i]));
    assert_ok(ork_device_close(device));
}

static void sharing_is_refused_where_it_cannot_work(void **state) {
    (void)state;
    ork_device *device = open_simulator(false);
    ork_device *other_device = open_simulator(false);
    ork_model *lender = layer(device, 1, (ork_model_options){0});
    ork_model *model;
    ork_model_options options = {.size = sizeof options, .shares_with = lender};
    assert_fails(load_layer(device, 2, "output z = x * x", options, &model), ORK_ERROR_ARGUMENT,
                 "need different buffers");
    assert_fails(load_layer(device, 2, "state s : f32[4]\noutput z = s + s", options, &model),
                 ORK_ERROR_ARGUMENT, "with states");
    assert_fails(load_layer(other_device, 2, "", options, &model), ORK_ERROR_ARGUMENT, "another device");
    assert_fails(ork_model_clone_with(lender, &options, &model), ORK_ERROR_ARGUMENT, "not for a clone");
    options.core_mask = 1;
    assert_fails(load_layer(device, 2, "", options, &model), ORK_ERROR_ARGUMENT, "leave core_mask");
    assert_ok(ork_model_free(lender));
    assert_ok(ork_device_close(device));
    assert_ok(ork_device_close(other_device));
}

static void sharers_and_clones_stay_in_the_first_models_domain(void **state) {
    (void)state;
    for (int lanes_apart = 0; lanes_apart < 2; lanes_apart++) {
        ork_device *device = open_simulator(lanes_apart);
        ork_model *reference = layer(device, 1, (ork_model_options){0});
        ork_model *models[3] = {layer(device, 1, (ork_model_options){.first_domain = 15})};
        models[1] = layer(device, 1, (ork_model_options){.shares_with = models[0]});
        ork_model_options one_core = {.size = sizeof one_core, .core_mask = 2};
        assert_ok(ork_model_clone_with(models[0], &one_core, &models[2]));
        for (int i = 0; i < 3; i++) {
            uint32_t space = models[i]->prepared.submits->commands->domain;
            assert_int_equal(lanes_apart ? space / NPU_MAX_CORES : space, 15);
            assert_same_results(models[i], reference, ROWS);
            assert_ok(ork_model_free(models[i]));
        }
        assert_fails(load_layer(device, 1, "", (ork_model_options){.first_domain = 16}, models),
                     ORK_ERROR_ARGUMENT, "first_domain is 16");
        assert_ok(ork_model_free(reference));
        assert_ok(ork_device_close(device));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sharers_give_the_results_that_they_give_alone),
        cmocka_unit_test(a_turn_discards_the_last_models_values),
        cmocka_unit_test(a_clone_that_lends_loses_the_inputs_that_it_started_with),
        cmocka_unit_test(sharing_is_refused_where_it_cannot_work),
        cmocka_unit_test(sharers_and_clones_stay_in_the_first_models_domain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
