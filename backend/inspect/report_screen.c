/* The first screen of the text report. */
#include "backend/inspect/report_text.h"

#include <ctype.h>
#include <string.h>

enum { SCREEN_WIDTH = 100, KINDS_WIDTH = 44 };

static const double bytes_per_megabyte = 1e6;

struct screen {
    FILE *stream;
    struct pool *pool;
    const json_t *report, *summary;
};

static const char *time_text(struct pool *pool, double us) {
    return us < 1000 ? pool_printf(pool, "%.1f us", us) : pool_printf(pool, "%.2f ms", us / 1000);
}

static void print_bytes(const struct screen *screen, const json_t *run) {
    if (!json_object_get(run, "read_ratio")) return;
    fprintf(screen->stream, "%9sIt reads %.2f MB, %.2f times its weights (%.2f MB)", "",
            number_at(run, "bytes_read") / bytes_per_megabyte, number_at(run, "read_ratio"),
            number_at(run, "weight_bytes") / bytes_per_megabyte);
    if (number_at(run, "cache_bytes"))
        fprintf(screen->stream, " and cache (%.2f MB)", number_at(run, "cache_bytes") / bytes_per_megabyte);
    fputc('\n', screen->stream);
}

static void print_run(const struct screen *screen, const json_t *run) {
    FILE *stream = screen->stream;
    const char *name = text_at(run, "name");
    const char *time = time_text(screen->pool, number_at(run, "modelled_us"));
    double rows = number_at(run, "rows");
    fprintf(stream, "%c%-8s", toupper(*name), name + 1);
    if (rows) {
        fprintf(stream, "%.1f tokens a second: %.0f row%s", number_at(run, "tokens_per_second"), rows,
                rows == 1 ? "" : "s");
        if (number_at(run, "priced_rows") != rows)
            fprintf(stream, ", priced as %.0f,", number_at(run, "priced_rows"));
        fprintf(stream, " in %s", time);
    } else {
        const json_t *schedules = json_object_get(screen->report, "schedules");
        const char *bucket =
            bucket_text(screen->pool, json_array_get(schedules, (size_t)number_at(run, "schedule")));
        if (number_at(run, "frames"))
            fprintf(stream, "%.1f frames a second: %.0f in ", number_at(run, "frames_per_second"),
                    number_at(run, "frames"));
        fprintf(stream, "%s%s%s", time, *bucket ? " for" : "", bucket);
    }
    fprintf(stream, "; the NPU is busy for %.0f%%\n", 100 * number_at(run, "npu_busy_share"));
    if (rows <= 1) print_bytes(screen, run);
}

static const char *counted(struct pool *pool, double count, const char *noun) {
    return pool_printf(pool, "%.0f %s%s", count, noun, count == 1 ? "" : "s");
}

static void print_network(const struct screen *screen) {
    const json_t *network = json_object_get(screen->summary, "network");
    if (!network) return;
    FILE *stream = screen->stream;
    fprintf(stream, "%9sIt has %s in int8 and %.0f in fp16, and %s\n", "",
            counted(screen->pool, number_at(network, "int8_convolutions"), "convolution"),
            number_at(network, "fp16_convolutions"),
            counted(screen->pool, number_at(network, "submits"), "submit"));
    const json_t *other = json_object_get(network, "without_ppu");
    if (other && !json_object_get(network, "drivers"))
        fprintf(stream, "%9sOn rocket it takes another way, without the PPU: %s, with %s\n", "",
                time_text(screen->pool, number_at(other, "modelled_us")),
                counted(screen->pool, number_at(other, "submits"), "submit"));
    const json_t *driver;
    EACH (driver, network, "drivers")
        fprintf(stream, "%9sOn %s it runs the %s schedule: %s, with %s\n", "", text_at(driver, "driver"),
                text_at(driver, "schedule"), time_text(screen->pool, number_at(driver, "modelled_us")),
                counted(screen->pool, number_at(driver, "submits"), "submit"));
    const json_t *layer;
    EACH (layer, network, "kept_in_fp16")
        fprintf(stream, "%s  %s: %s\n", at ? "" : "\nKept in fp16\n",
                counted_label(screen->pool, text_at(layer, "label"), number_at(layer, "count")),
                text_at(layer, "reason"));
}

static void print_lengths(const struct screen *screen) {
    const json_t *prompt;
    EACH (prompt, screen->summary, "prefill") {
        const json_t *decode = json_array_get(json_object_get(screen->summary, "decode"), at);
        if (at == 0)
            fprintf(screen->stream, "\n%-13s%20s%10s%26s%10s%16s\n", "Prompt", "prefill, tokens/s",
                    "NPU busy", "decode after, tokens/s", "NPU busy", "read / needed");
        fprintf(screen->stream, "%6.0f tokens%20.1f%9.0f%%%26.1f%9.0f%%%16.2f\n", number_at(prompt, "tokens"),
                number_at(prompt, "tokens_per_second"), 100 * number_at(prompt, "npu_busy_share"),
                number_at(decode, "tokens_per_second"), 100 * number_at(decode, "npu_busy_share"),
                number_at(decode, "read_ratio"));
    }
    if (json_object_get(screen->summary, "prefill"))
        fputs("A run that is smaller than its shape bucket is priced at the bucket's size.\n",
              screen->stream);
}

/* A column for each run: the row's share of its time, or for no row its name. */
static const char *share_columns(const struct screen *screen, const json_t *row) {
    const json_t *run;
    const char *columns = "";
    EACH (run, screen->summary, "runs") {
        const char *cell = text_at(run, "name");
        if (row) {
            double us = number_at(json_object_get(row, "modelled_us"), cell);
            cell =
                us > 0 ? pool_printf(screen->pool, "%.1f%%", 100 * us / number_at(run, "modelled_us")) : "-";
        }
        columns = pool_printf(screen->pool, "%s%9s", columns, cell);
    }
    return columns;
}

/* The line of one side's table, or "" past its end. */
static const char *kind_line(const struct screen *screen, const char *place, size_t line) {
    const json_t *row;
    EACH (row, screen->summary, "kinds") {
        if (strcmp(text_at(row, "place"), place) != 0 || line-- > 0) continue;
        return pool_printf(screen->pool, "  %-16s%s", text_at(row, "kind"), share_columns(screen, row));
    }
    return "";
}

static void print_kinds(const struct screen *screen) {
    const char *names = share_columns(screen, NULL);
    const char *npu = pool_printf(screen->pool, "\n%-18s%s", "The NPU's time", names);
    fprintf(screen->stream, "%-*s%-18s%s\n", KINDS_WIDTH + 1, npu, "The host's time", names);
    for (size_t line = 0;; line++) {
        npu = kind_line(screen, "npu", line);
        const char *host = kind_line(screen, "host", line);
        if (!*npu && !*host) break;
        fprintf(screen->stream, "%-*s%s\n", *host ? KINDS_WIDTH : 0, npu, host);
    }
}

static void print_costliest(const struct screen *screen) {
    const json_t *row;
    fprintf(screen->stream, "\n%-18s%s\n", "Costliest layers", share_columns(screen, NULL));
    EACH (row, screen->summary, "costliest") {
        const char *label = text_at(row, "label");
        fprintf(screen->stream, "  %-4s %-12s%s  %s", text_at(row, "place"), text_at(row, "kind"),
                share_columns(screen, row) + 1, counted_label(screen->pool, label, number_at(row, "count")));
        /* A name from a file of weights stands alone; a source may use one of its own many times. */
        if (json_object_get(row, "spatial"))
            fprintf(screen->stream, " [%s]", text_at(row, "spatial"));
        else if (!strchr(label, '.') && strncmp(label, "line ", strlen("line ")) != 0)
            fprintf(screen->stream, ", line %.0f", number_at(row, "line"));
        fputc('\n', screen->stream);
    }
}

/* Breaks lines at spaces, but not within "-D NAME" or "--flag VALUE". */
static void print_bullet(FILE *stream, const char *text) {
    size_t column = (size_t)fprintf(stream, "  *");
    while (*text) {
        size_t length = strcspn(text, " ");
        if (*text == '-' && text[length]) length += 1 + strcspn(text + length + 1, " ");
        if (column + 1 + length > SCREEN_WIDTH) column = (size_t)fprintf(stream, "\n   ") - 1;
        column += (size_t)fprintf(stream, " %.*s", (int)length, text);
        text += length + strspn(text + length, " ");
    }
    fputc('\n', stream);
}

void print_summary(FILE *stream, struct pool *pool, const json_t *report) {
    struct screen screen = {stream, pool, report, json_object_get(report, "summary")};
    const json_t *item;
    double cores = number_at(report, "cores");
    fprintf(stream,
            "Report for %s with %.0f core%s on %s, at position %.0f. Every time is modelled; none was "
            "measured.\n\n",
            text_at(report, "target"), cores, cores == 1 ? "" : "s", text_at(report, "driver"),
            number_at(report, "position"));
    EACH (item, screen.summary, "runs") print_run(&screen, item);
    print_network(&screen);
    print_lengths(&screen);
    print_kinds(&screen);
    print_costliest(&screen);
    fputs("\nAdvice\n", stream);
    EACH (item, screen.summary, "advice") print_bullet(stream, text_at(item, "text"));
    if (!json_array_size(json_object_get(screen.summary, "advice")))
        fputs("  The figures point to no flag that would make this much quicker.\n", stream);
}
