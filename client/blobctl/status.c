/* blobctl status */
#include <inttypes.h>
#include <string.h>

#include "command.h"
#include "output.h"

/* 0 for a metric that the server does not have. */
static uint64_t metric(const blobd_status *status, const char *name)
{
    for (size_t i = 0; i < status->metric_count; i++) {
        if (strcmp(status->metrics[i]->name, name) == 0)
            return status->metrics[i]->value;
    }
    return 0;
}

static struct label size_of(const blobd_status *status, const char *name)
{
    return size_text(metric(status, name));
}

/* By bytes. Negative if nothing has been looked up in the cache. */
static double hit_rate(const blobd_status *status)
{
    double hits = (double)metric(status, "cache_memory_hit_bytes_total") +
                  (double)metric(status, "cache_disk_hit_bytes_total");
    double lookups = hits + (double)metric(status, "cache_miss_bytes_total");
    return lookups > 0 ? hits / lookups : -1;
}

static void print_json(const blobd_status *status)
{
    json_t *metrics = json_object();
    for (size_t i = 0; i < status->metric_count; i++)
        json_object_set_new(metrics, status->metrics[i]->name,
                            json_of_number(status->metrics[i]->value));
    double rate = hit_rate(status);
    say_json(json_pack("{so so so so so}", "version", json_of_text(status->version),
                       "uptime_seconds", json_of_number(status->uptime_seconds), "databases",
                       json_of_texts(status->databases, status->database_count), "cache_hit_rate",
                       rate >= 0 ? json_real(rate) : json_null(), "metrics", metrics));
}

static void print_level(const blobd_status *status, const char *title, const char *used,
                        const char *limit)
{
    if (metric(status, limit) == 0)
        say("%-14soff", title);
    else
        say("%-14s%s of %s", title, size_of(status, used).text, size_of(status, limit).text);
}

static void print_text(const blobd_status *status)
{
    uint64_t up = status->uptime_seconds;
    say("server        blobd %s, up %" PRIu64 "d %02u:%02u:%02u", status->version, up / 86400,
        (unsigned)(up / 3600 % 24), (unsigned)(up / 60 % 60), (unsigned)(up % 60));
    for (size_t i = 0; i < status->database_count; i++)
        say("%-14s%s", i == 0 ? "databases" : "", status->databases[i]);
    if (status->metric_count == 0) {
        say("metrics       only for a key with the scope admin:*/*");
        return;
    }
    say("connections   %" PRIu64, metric(status, "connections"));
    say("batches       %" PRIu64 " (%" PRIu64 " failed), %" PRIu64 " ranges",
        metric(status, "reads_total"), metric(status, "reads_failed_total"),
        metric(status, "ranges_total"));

    uint64_t served = metric(status, "bytes_served_total");
    uint64_t fetched = metric(status, "bytes_fetched_total");
    say("served        %s", size_text(served).text);
    if (served > 0)
        say("fetched       %s, %.2fx the bytes served", size_text(fetched).text,
            (double)fetched / (double)served);
    else
        say("fetched       %s", size_text(fetched).text);
    say("S3 GETs       %" PRIu64 " (%" PRIu64 " retries, %" PRIu64 " hedges, %" PRIu64
        " throttled)",
        metric(status, "s3_gets_total"), metric(status, "s3_retries_total"),
        metric(status, "s3_hedges_total"), metric(status, "s3_throttled_total"));

    if (hit_rate(status) < 0)
        say("hit rate      no cache lookups yet");
    else
        say("hit rate      %.1f%% (%s from memory, %s from disk, %s missed)",
            100 * hit_rate(status), size_of(status, "cache_memory_hit_bytes_total").text,
            size_of(status, "cache_disk_hit_bytes_total").text,
            size_of(status, "cache_miss_bytes_total").text);
    print_level(status, "memory cache", "cache_memory_used_bytes", "cache_memory_limit_bytes");
    print_level(status, "disk cache", "cache_disk_used_bytes", "cache_disk_limit_bytes");
    print_level(status, "I/O memory", "io_memory_used_bytes", "io_memory_limit_bytes");
}

static enum exit_status run(const struct invocation *invocation)
{
    blobd_error error;
    blobd_status *status = NULL;
    if (!blobd_client_connect(invocation->client, &error) ||
        (status = blobd_get_status(invocation->client, &error)) == NULL)
        return fail(&error);
    if (invocation->json)
        print_json(status);
    else
        print_text(status);
    blobd_free(status);
    return EXIT_DONE;
}

const struct command STATUS_COMMAND = {
    .name = "status",
    .synopsis = "[--json]",
    .summary = "Show the server's traffic, cache hit rate and memory",
    .help = "Counts run from the server's start. The hit rate is by bytes, over the memory and\n"
            "disk caches. --json gives every metric.\n",
    .run = run,
};
