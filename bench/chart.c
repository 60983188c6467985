/* The results as an SVG bar chart. Each workload's bars are scaled to its slowest contender. */
#include <math.h>
#include <stdbool.h>

#include "bench/result.h"

enum {
    WIDTH = 820,
    MARGIN = 16,
    LEGEND_HEIGHT = 88,
    BARS_LEFT = 210,
    BARS_WIDTH = 490,
    BAR_PITCH = 14,
    ROW_HEIGHT = (CONTENDER_COUNT + 1) * BAR_PITCH,
};

static const char *const colours[CONTENDER_COUNT] = {
    [BUILT_IN] = "#9aa0a6",
    [END_TO_END] = "#d55e00",
    [QUEUE_TRANSACTION] = "#56b4e9",
    [QUEUE_TABLE] = "#0072b2",
};

static bool is_charted(const struct result *result)
{
    return result->workload.group == GROUP_ORDINARY || result->workload.group == GROUP_SLOW;
}

static void print_bar(int x, int y, double width, enum contender contender, FILE *stream)
{
    fprintf(stream, "<rect x='%d' y='%d' width='%.1f' height='%d' fill='%s'/>\n", x, y, width,
            BAR_PITCH - 2, colours[contender]);
}

static void print_legend(FILE *stream)
{
    fprintf(stream,
            "<text x='%d' y='26' font-size='15' font-weight='bold'>"
            "Time to work off a backlog (shorter is better)</text>\n",
            MARGIN);
    for (enum contender contender = BUILT_IN; contender < CONTENDER_COUNT; contender++) {
        int x = BARS_LEFT + (int)contender / 2 * BARS_WIDTH / 2;
        int y = 40 + (int)contender % 2 * 18;

        print_bar(x, y, BAR_PITCH - 2, contender, stream);
        fprintf(stream, "<text x='%d' y='%d'>%s</text>\n", x + 18, y + 10,
                contender_titles[contender]);
    }
}

static void print_row(const struct result *result, int top, FILE *stream)
{
    double longest = 0;

    for (enum contender contender = BUILT_IN; contender < CONTENDER_COUNT; contender++) {
        longest = fmax(longest, result->medians[contender].of[SECONDS]);
    }
    fprintf(stream, "<text x='%d' y='%d' font-size='13'>%s</text>\n", MARGIN,
            top + 2 * BAR_PITCH + 3, result->workload.title);
    for (enum contender contender = BUILT_IN; contender < CONTENDER_COUNT; contender++) {
        double seconds = result->medians[contender].of[SECONDS];
        double width = BARS_WIDTH * seconds / longest;
        int y = top + (int)contender * BAR_PITCH;

        print_bar(BARS_LEFT, y, width, contender, stream);
        fprintf(stream, "<text x='%.1f' y='%d'>%.2f s", BARS_LEFT + width + 6, y + 10, seconds);
        if (contender != BUILT_IN) {
            fprintf(stream, " (%.1f×)", result_speedup(result, contender));
        }
        fputs("</text>\n", stream);
    }
}

void report_print_chart(const struct report *report, FILE *stream)
{
    int height = LEGEND_HEIGHT;
    int top = LEGEND_HEIGHT;

    for (size_t i = 0; i < report->count; i++) {
        height += is_charted(&report->results[i]) ? ROW_HEIGHT : 0;
    }
    fprintf(stream,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
            "font-family='sans-serif' font-size='11' fill='#202124'>\n"
            "<title>%s</title>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, height, report->conditions);
    print_legend(stream);
    for (size_t i = 0; i < report->count; i++) {
        if (is_charted(&report->results[i])) {
            print_row(&report->results[i], top, stream);
            top += ROW_HEIGHT;
        }
    }
    fputs("</svg>\n", stream);
}
