/* The plot's texts and boxes, as SVG. */
#include "backend/inspect/plot.h"
#include "base/json.h"

#include <math.h>

/* From the middle of a line of text down to its baseline. */
enum { BASELINE = 4 };

static void print_escaped(const struct plot *plot, const char *text) {
    FILE *stream = plot->stream;
    for (const char *at = json_valid_text(plot->pool, text); *at; at++) {
        /* U+FFFE and U+FFFF are UTF-8, but not XML. */
        bool forbidden = strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0;
        if (forbidden) at += 2;
        if (strchr("<>&\"'", *at))
            fprintf(stream, "&#%d;", *at);
        else
            fputc(forbidden || (unsigned char)*at < ' ' ? '?' : *at, stream);
    }
}

void draw_text(const struct plot *plot, double x, double y, const char *anchor, const char *text) {
    fprintf(plot->stream, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    print_escaped(plot, text);
    fputs("</text>\n", plot->stream);
}

/* It reads from the bottom up, and has its middle at that place. */
static void draw_upright_text(const struct plot *plot, double x, double y, const char *text) {
    fprintf(plot->stream, "<text transform=\"translate(%.1f %.1f) rotate(-90)\" text-anchor=\"middle\">",
            x + BASELINE, y);
    print_escaped(plot, text);
    fputs("</text>\n", plot->stream);
}

double plot_x(const struct plot *plot, double us) {
    double share = (us - plot->shown.from_us) / (plot->shown.to_us - plot->shown.from_us);
    return PLOT_LEFT + (PLOT_WIDTH - PLOT_LEFT - PLOT_RIGHT) * fmin(1, fmax(0, share));
}

static bool fits(const char *text, double along, double across, int lines) {
    return text && (double)strlen(text) * LETTER_WIDTH < along && across >= lines * LINE_HEIGHT - 2;
}

static void draw_caption(const struct plot *plot, const struct box *box, double x, double width) {
    double height = box->height;
    double y = box->y + height / 2;
    double half_line = LINE_HEIGHT / 2.0;
    if (fits(box->caption, width, height, 2) && fits(box->detail, width, height, 2)) {
        draw_text(plot, x, y - half_line + BASELINE, "middle", box->caption);
        draw_text(plot, x, y + half_line + BASELINE, "middle", box->detail);
    } else if (fits(box->caption, height, width, 2) && fits(box->detail, height, width, 2)) {
        draw_upright_text(plot, x - half_line, y, box->caption);
        draw_upright_text(plot, x + half_line, y, box->detail);
    } else if (fits(box->caption, width, height, 1)) {
        draw_text(plot, x, y + BASELINE, "middle", box->caption);
    } else if (height > width && fits(box->caption, height, width, 1)) {
        draw_upright_text(plot, x, y, box->caption);
    }
}

void draw_box(const struct plot *plot, const struct box *box) {
    if (!plot_shows(plot, box->period)) return;
    double x = plot_x(plot, box->period.from_us);
    double width = fmax(0.3, plot_x(plot, box->period.to_us) - x);
    fprintf(plot->stream,
            "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" fill=\"%s\"%s stroke=\"#555\" "
            "stroke-width=\"%s\"><title>",
            x, box->y, width, box->height, box->colour, box->is_faint ? " opacity=\"0.35\"" : "",
            width > 3 ? "0.5" : "0");
    print_escaped(plot, box->title);
    fprintf(plot->stream, ": %.1f us, modelled</title></rect>\n", box->period.to_us - box->period.from_us);
    draw_caption(plot, box, x + width / 2, width);
}
