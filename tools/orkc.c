/* orkc: compiles a tensor graph into a blob for the NPU. */
#include "tools/orkc/driver.h"
#include "tools/support/output_file.h"
#include "tools/support/process.h"

#include <stdlib.h>
#include <unistd.h>

static int run_command(int argc, char **argv) {
    struct pool pool = {0};
    struct diag diag = {.stream = stderr, .colour = isatty(STDERR_FILENO)};
    struct arguments arguments;
    int status = parse_arguments(&pool, argc, argv, &arguments, &diag);
    if (status == KEEP_GOING) status = run_orkc(&pool, &arguments, &diag);
    if (status == EXIT_SUCCESS && !output_finish_stdout(&diag)) status = EXIT_FAILURE;
    pool_free(&pool);
    return status;
}

int main(int argc, char **argv) {
    return process_run(run_command, argc, argv);
}
