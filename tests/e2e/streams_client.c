/* streams_client sim|npu BLOB MASK MASK MASK: three streams on one device, of which stream i runs i + 1
 * frames. Each result must equal that of a plain run. The blob has one f16 input "x" and one output "y".
 *
 * The calls that reach the NPU are wrapped. The first submit of each stream stays there until all three have
 * come, so the program fails if anything makes one stream wait for another's submit. */
#include "npu/abi/rknpu.h"
#include "npu/abi/rocket.h"
#include "npu/sim/machine.h"

#include <ork/sim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STREAMS = 3, PATIENCE_MS = 20000 };

struct stream {
    ork_model *model;
    void *x;
};

static _Atomic int submits_to_meet;
static _Atomic int simulated_tasks[NPU_MAX_CORES];
static ork_tensor_info x = {.size = sizeof x};
static ork_tensor_info y = {.size = sizeof y};

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s\n", otherwise);
    _exit(1);
}

static void check(ork_status status) {
    require(status == ORK_OK, ork_error_message());
}

static void meet_the_others(void) {
    if (submits_to_meet <= 0) return;
    submits_to_meet--;
    for (int waited = 0; submits_to_meet > 0; waited++) {
        require(waited < PATIENCE_MS, "the streams' submits did not overlap");
        usleep(1000);
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
enum npu_sim_verdict __real_npu_sim_run_submit(struct sim_machine *machine,
                                               const struct npu_sim_submit *submit,
                                               struct npu_sim_report *report);
enum npu_sim_verdict __wrap_npu_sim_run_submit(struct sim_machine *machine,
                                               const struct npu_sim_submit *submit,
                                               struct npu_sim_report *report);
int __real_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __real_drmIoctl(int fd, unsigned long request, void *argument);
int __wrap_drmIoctl(int fd, unsigned long request, void *argument);

enum npu_sim_verdict __wrap_npu_sim_run_submit(struct sim_machine *machine,
                                               const struct npu_sim_submit *submit,
                                               struct npu_sim_report *report) {
    meet_the_others();
    for (uint32_t i = 0; i < submit->chain_count; i++)
        simulated_tasks[submit->chains[i].core] += (int)submit->chains[i].task_count;
    return __real_npu_sim_run_submit(machine, submit, report);
}

int __wrap_ioctl(int fd, unsigned long request, void *argument) {
    if (request == RKNPU_SUBMIT) meet_the_others();
    return __real_ioctl(fd, request, argument);
}

/* rocket's submit only queues, and the virtual kernel runs a job when something waits for it. */
int __wrap_drmIoctl(int fd, unsigned long request, void *argument) {
    int result = __real_drmIoctl(fd, request, argument);
    if (request == ROCKET_SUBMIT) meet_the_others();
    return result;
}
// NOLINTEND(bugprone-reserved-identifier)

static void write_frame(uint8_t *bytes, int stream, int frame) {
    for (size_t i = 0; i < x.bytes; i++) bytes[i] = (uint8_t)(0x30 + (i * i + i * stream + frame) % 11);
}

/* The first stream's model is loaded, and the others are its clones. With a mask of 0, each is loaded. */
static void open_streams(ork_device *device, char **arguments, struct stream *streams) {
    for (int i = 0; i < STREAMS; i++) {
        ork_model_options options = {.size = sizeof options, .core_mask = strtoul(arguments[1 + i], NULL, 0)};
        check(i && options.core_mask
                  ? ork_model_clone_with(streams[0].model, &options, &streams[i].model)
                  : ork_model_load_file_with(device, arguments[0], &options, &streams[i].model));
        check(ork_input_at(streams[i].model, 0, &x));
        check(ork_output_at(streams[i].model, 0, &y));
        check(ork_input_in_place(streams[i].model, "x", &streams[i].x, x.bytes));
    }
}

/* Stream i's last frame is frame i. */
static void run_frames(const struct stream *streams) {
    submits_to_meet = STREAMS;
    for (int frame = 0; frame < STREAMS; frame++) {
        for (int i = frame; i < STREAMS; i++) {
            write_frame(streams[i].x, i, frame);
            check(ork_start(streams[i].model));
        }
        for (int i = frame; i < STREAMS; i++) check(ork_wait(streams[i].model, ORK_WAIT_FOREVER));
    }
}

static void compare_with_plain_runs(const char *blob, const struct stream *streams) {
    ork_device *device = NULL;
    ork_model *model = NULL;
    uint8_t *bytes = malloc(x.bytes + y.bytes + 1);
    require(bytes, "no memory");
    check(ork_sim_open(&device));
    check(ork_model_load_file(device, blob, &model));
    for (int i = 0; i < STREAMS; i++) {
        const void *result = NULL;
        write_frame(bytes, i, i);
        check(ork_set_input(model, "x", bytes, x.bytes));
        check(ork_run(model));
        check(ork_get_output(model, "y", bytes, y.bytes));
        check(ork_output_in_place(streams[i].model, "y", &result, y.bytes));
        require(memcmp(bytes, result, y.bytes) == 0, "a stream's result differs");
    }
    free(bytes);
    check(ork_model_free(model));
    check(ork_device_close(device));
}

int main(int argc, char **argv) {
    if (argc != 3 + STREAMS) return 2;
    ork_device *device = NULL;
    const ork_device_options options = {.size = sizeof options, .host_threads = 3};
    check(strcmp(argv[1], "sim") == 0 ? ork_sim_open_with(&options, &device)
                                      : ork_device_open(&options, &device));
    struct stream streams[STREAMS];
    open_streams(device, argv + 2, streams);
    run_frames(streams);
    printf("%d %d %d\n", simulated_tasks[0], simulated_tasks[1], simulated_tasks[2]);
    compare_with_plain_runs(argv[2], streams);
    for (int i = 0; i < STREAMS; i++) check(ork_model_free(streams[i].model));
    check(ork_device_close(device));
    return 0;
}
