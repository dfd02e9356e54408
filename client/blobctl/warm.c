/* blobctl warm */
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "command.h"
#include "output.h"

enum { BAR_WIDTH = 24 };
#define REDRAW_PERIOD (100 * MILLISECOND)

struct meter {
    bool has_bar;
    bool has_warned;
    uint64_t started_at;
    uint64_t drawn_at;
    uint64_t version;
    blobd_warm_progress last; /* but for its snapshot, which was only borrowed */
};

static void draw(const struct meter *meter, uint64_t now)
{
    const blobd_warm_progress *last = &meter->last;
    double done =
        last->rows_done < last->rows_total ? (double)last->rows_done / (double)last->rows_total : 1;
    char bar[BAR_WIDTH + 1] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++)
        bar[i] = (double)(i + 1) <= done * BAR_WIDTH ? '#' : '.';
    uint64_t rate = last->bytes_done / max_u64((now - meter->started_at) / MILLISECOND, 1) * 1000;

    char line[160];
    snprintf(line, sizeof line, "[%s] %3d%%  %" PRIu64 "/%" PRIu64 " rows  %s  %s/s", bar,
             (int)(100 * done), last->rows_done, last->rows_total, size_text(last->bytes_done).text,
             size_text(rate).text);
    /* A line that wrapped could not be drawn over. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\x1b[K", window.ws_col > 0 ? window.ws_col - 1 : 79, line);
}

static bool fits(const blobd_warm_progress *progress)
{
    return progress->cache_capacity == 0 || progress->bytes_done <= progress->cache_capacity;
}

/* As soon as the cache is overrun, since the rest may take hours and only evicts the start. */
static void warn_of_size(const struct meter *meter)
{
    const blobd_warm_progress *last = &meter->last;
    if (meter->drawn_at != 0)
        fputs("\r\x1b[K", stderr);
    complain("the column (%s%s) is larger than the cache (%s), so only part of it stays: "
             "raise the server's --cache-disk or --cache-memory",
             size_text(last->bytes_done).text, last->rows_done < last->rows_total ? " so far" : "",
             size_text(last->cache_capacity).text);
}

static bool on_progress(void *context, const blobd_warm_progress *progress)
{
    struct meter *meter = context;
    meter->last = *progress;
    meter->version = progress->snapshot->version;
    if (!fits(progress) && !meter->has_warned) {
        warn_of_size(meter);
        meter->has_warned = true;
    }
    uint64_t now = clock_now();
    if (meter->has_bar && now - meter->drawn_at >= REDRAW_PERIOD) {
        draw(meter, now);
        meter->drawn_at = now;
    }
    return true;
}

static void summarize(const struct invocation *invocation, const struct meter *meter)
{
    const blobd_warm_progress *last = &meter->last;
    double seconds = (double)(clock_now() - meter->started_at) / SECOND;
    if (invocation->json)
        say_json(json_pack("{so so so so sb sf}", "version", json_of_number(meter->version), "rows",
                           json_of_number(last->rows_done), "bytes",
                           json_of_number(last->bytes_done), "cache_capacity",
                           json_of_number(last->cache_capacity), "fits", fits(last), "seconds",
                           seconds));
    else
        say("Read %s from %" PRIu64 " rows of version %" PRIu64 " into the %s in %.1f s.",
            size_text(last->bytes_done).text, last->rows_done, meter->version,
            last->cache_capacity > 0 ? "cache" : "kernel's page cache", seconds);
}

static enum exit_status run(const struct invocation *invocation)
{
    struct meter meter = {.has_bar = isatty(STDERR_FILENO), .started_at = clock_now()};
    blobd_error error;
    bool ok = blobd_client_connect(invocation->client, &error) &&
              blobd_warm_cache(invocation->client, &invocation->table, invocation->operands[1],
                               on_progress, &meter, &error);
    if (meter.drawn_at != 0) {
        draw(&meter, clock_now());
        fputc('\n', stderr);
    }
    if (!ok)
        return fail(&error);
    summarize(invocation, &meter);
    return EXIT_DONE;
}

const struct command WARM_COMMAND = {
    .name = "warm",
    .synopsis = "TABLE COLUMN [--version N|--tag TAG] [--branch BRANCH]",
    .summary = "Fill the server's cache with a blob column",
    .help = "Other clients' reads go first. A terminal gets a progress bar, and Ctrl-C stops the\n"
            "work. A table on local disk is read into the kernel's page cache.\n\n" SNAPSHOT_HELP,
    .options = TAKES_SNAPSHOT,
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
