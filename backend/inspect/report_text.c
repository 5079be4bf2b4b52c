/* The report as tables. It reads the JSON report, so that the two always agree. */
#include "backend/inspect/report.h"

static const char *text(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "-";
}

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

#define EACH(item, object, key) \
    for (size_t at = 0; ((item) = json_array_get(json_object_get(object, key), at)); at++)

static void print_layer(FILE *stream, const json_t *layer) {
    const char *name = text(layer, "name");
    fprintf(stream, "  %5.0f %4.0f  %-5s %-6s %-14s %-5s %11.0f %12.0f %11.1f  %-15s %s%s%s",
            number(layer, "step"), number(layer, "line"), text(layer, "place"), text(layer, "mode"),
            text(layer, "tile"), text(layer, "split"), number(layer, "bytes"), number(layer, "macs"),
            number(layer, "modelled_us"), text(layer, "bound_by"), name, *name ? " = " : "",
            text(layer, "operations"));
    const json_t *positions = json_object_get(layer, "positions");
    if (positions) {
        json_int_t last = json_integer_value(json_array_get(positions, 1));
        fprintf(stream, " (from position %lld", json_integer_value(json_array_get(positions, 0)));
        if (last < INT32_MAX) fprintf(stream, " to %lld", last);
        fputc(')', stream);
    }
    if (number(layer, "domain")) fprintf(stream, " (in domain %.0f)", number(layer, "domain"));
    if (json_object_get(layer, "mode_reason"))
        fprintf(stream, " [%s: %s]", text(layer, "mode"), text(layer, "mode_reason"));
    fputc('\n', stream);
}

static void print_totals(FILE *stream, const json_t *totals) {
    fprintf(stream,
            "  Total: %.0f submits, %.0f tasks, %.0f host steps; %.0f MACs; the NPU reads %.3f MB and writes "
            "%.3f MB\n",
            number(totals, "submits"), number(totals, "tasks"), number(totals, "host_steps"),
            number(totals, "macs"), number(totals, "npu_bytes_read") / 1e6,
            number(totals, "npu_bytes_written") / 1e6);
    fprintf(stream,
            "  Modelled time: %.1f us (submits and their cache syncs %.1f, host %.1f); roofline time of the "
            "submits %.1f us\n",
            number(totals, "modelled_us"), number(totals, "modelled_npu_us"),
            number(totals, "modelled_host_us"), number(totals, "roofline_us"));
    if (number(totals, "domain_switches"))
        fprintf(stream, "  The submits' time includes %.0f switches of address domain\n",
                number(totals, "domain_switches"));
}

static void print_schedule(FILE *stream, const json_t *schedule) {
    const char *key;
    json_t *item;
    fputs("\nSchedule", stream);
    json_object_foreach(json_object_get(schedule, "dims"), key, item)
        fprintf(stream, " %s <= %lld", key, json_integer_value(item));
    fprintf(stream, "\n  %5s %4s  %-5s %-6s %-14s %-5s %11s %12s %11s  %-15s %s\n", "step", "line", "place",
            "mode", "tile", "split", "bytes", "MACs", "modelled us", "bound by", "layer");
    EACH (item, schedule, "layers") print_layer(stream, item);
    print_totals(stream, json_object_get(schedule, "totals"));
    EACH (item, schedule, "arenas")
        fprintf(stream, "  Arena %s: %.0f bytes, for a peak of %.0f live\n", text(item, "kind"),
                number(item, "bytes"), number(item, "peak_live_bytes"));
    fputs("  Left on the host:\n", stream);
    EACH (item, schedule, "left_on_host") {
        fprintf(stream, "    line %.0f: %s", number(item, "line"), text(item, "operation"));
        if (number(item, "count") > 1) fprintf(stream, " (%.0f times)", number(item, "count"));
        fprintf(stream, ": %s\n", text(item, "reason"));
    }
}

static void print_memory(FILE *stream, const json_t *memory) {
    const json_t *item;
    bool has_domains = number(memory, "domains") > 1;
    fprintf(stream, "\nMemory: %.0f bytes in the NPU's window", number(memory, "npu_bytes"));
    if (has_domains) fprintf(stream, " of %.0f address domains", number(memory, "domains"));
    fprintf(stream, ", %.0f outside it\n", number(memory, "host_bytes"));
    EACH (item, memory, "arenas") {
        fprintf(stream, "  %-12s %12.0f  %s", text(item, "name"), number(item, "bytes"), text(item, "place"));
        if (has_domains && json_object_get(item, "domain"))
            fprintf(stream, ", domain %.0f", number(item, "domain"));
        fputc('\n', stream);
    }
}

static void print_quantised_weights(FILE *stream, const json_t *report) {
    const json_t *weight;
    EACH (weight, report, "quantised_weights") {
        if (at == 0) fputs("\nQuantised weights, as filters x channels\n", stream);
        fprintf(stream, "  %s %7.0f x %-6.0f %s", text(weight, "type"), number(weight, "filters"),
                number(weight, "channels"), text(weight, "name"));
        if (number(weight, "group")) fprintf(stream, ", in groups of %.0f", number(weight, "group"));
        fputc('\n', stream);
    }
}

void print_report(FILE *stream, const json_t *report) {
    const json_t *item;
    fprintf(
        stream,
        "Report for %s with %.0f cores on %s, at position %.0f. Every time is modelled; none was measured.\n",
        text(report, "target"), number(report, "cores"), text(report, "driver"), number(report, "position"));
    EACH (item, report, "schedules") print_schedule(stream, item);
    print_memory(stream, json_object_get(report, "memory"));
    print_quantised_weights(stream, report);
    fputs("\nForms\n", stream);
    EACH (item, report, "forms")
        fprintf(stream, "  %-46s %7.0f tasks  %s%s%s\n", text(item, "form"), number(item, "count"),
                text(item, "evidence"), json_object_get(item, "trace") ? " in " : "",
                json_object_get(item, "trace") ? text(item, "trace") : "");
}
