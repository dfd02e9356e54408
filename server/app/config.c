#include "app/config.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/accounts.h"
#include "app/budgets.h"
#include "app/exposure.h"
#include "app/machine.h"
#include "app/settings.h"
#include "base/alloc.h"
#include "base/observe/log.h"
#include "base/text/json_file.h"
#include "base/text/text.h"
#include "sched/cache/disk_cache.h"
#include "store/location.h"

#define DEFAULT_HTTP_ADDRESS "127.0.0.1:7460"
#define DEFAULT_RPC_ADDRESS "127.0.0.1:7461"
#define MAX_FILE_SIZE (1 * MIB)

void config_init(struct config *config)
{
    *config = (struct config){
        .given = or_abort(json_object()),
        .admission = {.calls = 65536, .calls_per_key = 16384, .wait_ms = 10000},
        .io_memory = 1 * GIB,
        .cache_memory = 1 * GIB,
        .metadata_cache_memory = 512 * MIB,
        .max_staleness_ms = 1000,
        .commit_attempts = DEFAULT_COMMIT_ATTEMPTS,
        .commit_window_ms = 300000,
        .io_uring = true,
        .direct_io = true,
        .most_default_loops = UINT64_MAX,
        .page_cache = machine_memory(),
        .limits = {.ranges_per_request = 1 << 20,
                   .request_size = 64 * MIB,
                   .streams = 4096,
                   .lease_seconds = 604800,
                   .reader_lease_seconds = 86400,
                   .leases = 256,
                   .stream_batch_size = 65536},
        .connection = DEFAULT_CONNECTION_LIMITS,
        .request_memory = 512 * MIB,
        .shared_memory = 512 * MIB,
        .spare_turns = 4,
        .query_memory = 1 * GIB,
        .query_spill = 64 * GIB,
        .uploads = {.running = 16,
                    .spool = 64 * GIB,
                    .row_size = 64 * MIB,
                    .wait_ms = 600000,
                    .stall_ms = 60000,
                    .multiparts = 1024,
                    .multipart_expiry_ms = 3600000},
        .query_time_ms = 3600000,
        .query_wait_ms = 120000,
        .query_stall_ms = 30000,
        .sql_size = 16 * MIB,
        .sql_depth = 200,
        .jobs = {.running = 4,
                 .queued = 1000,
                 .history = 10000,
                 .stall_ms = 5000,
                 .outage_ms = 1800000,
                 .idle_ms = 86400000},
        .writes = {.memory = DEFAULT_WRITER_MEMORY,
                   .fragment_rows = DEFAULT_FRAGMENT_ROWS,
                   .file_bytes = DEFAULT_FILE_BYTES,
                   .part_size = 32 * MIB},
        .log = DEFAULT_LOG_OPTIONS,
        .slow_request_ms = 10000,
        .shutdown = {.timeout_ms = 25000},
        .s3_hedging = true,
        .s3_fetch_regions = true,
        .s3_requests_in_flight = 512,
        .s3_merge_gap = 64 * KIB,
        .s3_max_get_size = 8 * MIB,
    };
    budgets_fit(config, machine_memory_limit());
}

void config_clear(struct config *config)
{
    for (size_t i = 0; i < config->strings.count; i++)
        free((char *)config->strings.items[i]);
    free(config->strings.items);
    json_decref(config->given);
    free(config->databases);
    free(config->own_s3);
    free(config->host_names.items);
    free(config->allowed_prefixes.items);
    free(config->rpc_listen.items);
    free(config->http_listen.items);
}

/* Borrowed from the configuration. */
static const char *working_directory(struct config *config)
{
    char *directory = getcwd(NULL, 0);
    return directory != NULL ? config_keep(config, directory) : "/";
}

bool config_load(struct config *config, const char *path, struct status *status)
{
    struct buffer text = {0};
    json_t *json = json_file_read(path, MAX_FILE_SIZE, &text, status);
    char *absolute =
        path[0] == '/' ? xstrdup(path) : xasprintf("%s/%s", working_directory(config), path);
    config->path = config_keep(config, xstrdup(absolute));
    bool loaded = json != NULL && settings_apply(config, json, dirname(absolute), status);
    size_t line = 0;
    if (!loaded && json != NULL) {
        char *name = xstrndup(status->message, strcspn(status->message, ":"));
        line = json_file_line_of(&text, name);
        free(name);
    }
    if (line > 0)
        status_prefix(status, "line %zu", line);
    if (!loaded)
        status_prefix(status, "%s", path);
    free(absolute);
    json_decref(json);
    buffer_clear(&text);
    return loaded;
}

bool config_set_flag(struct config *config, const char *flag, const struct text_list *values,
                     struct status *status)
{
    char *name = xstrdup(flag + strlen("--"));
    for (char *dash; (dash = strchr(name, '-')) != NULL;)
        *dash = '_';
    json_t *all = or_abort(json_array());
    for (size_t i = 0; i < values->count; i++)
        json_array_append_new(all, json_string_nocheck(values->items[i]));
    json_t *value = text_ends_with(name, "_listen") ? all : json_array_get(all, values->count - 1);
    json_t *settings = or_abort(json_pack("{sO}", name, value));

    struct status failure;
    bool set = settings_apply(config, settings, working_directory(config), &failure);
    if (!set)
        status_set(status, failure.code, "%s%s", flag, failure.message + strlen(name));
    json_decref(settings);
    json_decref(all);
    free(name);
    return set;
}

static bool choose_state_dir(struct config *config, struct status *status)
{
    const char *systemd = getenv("STATE_DIRECTORY");
    const char *xdg = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    char *path = NULL;
    if (systemd != NULL && systemd[0] == '/')
        path = xstrndup(systemd, strcspn(systemd, ":"));
    else if (xdg != NULL && xdg[0] == '/')
        path = xasprintf("%s/blobd", xdg);
    else if (home != NULL && home[0] == '/')
        path = xasprintf("%s/.local/state/blobd", home);
    else
        return FAIL(status, STATUS_INVALID_ARGUMENT, "HOME is not set, so give --state-dir");
    char *location = location_parse(path, NULL, status);
    free(path);
    config->state_dir = location != NULL ? config_keep(config, location) : NULL;
    return location != NULL;
}

static bool check_readable(const struct config *config, const char *location, const char *what,
                           struct status *status)
{
    struct stat info;
    if (location_is_s3(location))
        return true;
    if (stat(location, &info) != 0 || access(location, X_OK) != 0)
        status_set_errno(status, errno, location);
    else if (!S_ISDIR(info.st_mode))
        status_set(status, STATUS_INVALID_ARGUMENT, "%s is not a directory", location);
    else if (location_is_within(location, config->state_dir) ||
             location_is_within(location, config->cache_dir))
        status_set(status, STATUS_INVALID_ARGUMENT,
                   "%s lies in the state or cache directory, which blobd never serves", location);
    else
        return true;
    status_prefix(status, "%s", what);
    return false;
}

static void fit_to_machine(struct config *config)
{
    if (config->fitted_to > 0 && !config->is_reload)
        log_info("the default budgets are lowered to fit a memory limit of %" PRIu64 " MiB",
                 config->fitted_to / MIB);
    cpu_set_t cpus;
    uint64_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint64_t)CPU_COUNT(&cpus) : 1;
    if (config->loops == 0)
        config->loops = min_u64(cores, config->most_default_loops);
    /* A query may be waiting for S3, so a small machine runs more than it has cores. */
    if (config->queries == 0)
        config->queries = max_u64(config->loops, 16);
    struct rlimit descriptors = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    config->descriptors = descriptors_share_out(descriptors.rlim_cur, config->loops,
                                                config->connection.connections, config->open_files);
    config->connection.connections = config->descriptors.connections;
    config->open_files = config->descriptors.open_files;
    uint64_t total = descriptors_total(&config->descriptors);
    if (total > descriptors.rlim_cur)
        log_warning("under full load blobd needs %" PRIu64
                    " file descriptors, and may have %" PRIu64
                    ": raise its limit, or lower limits.connections or limits.open_files",
                    total, (uint64_t)descriptors.rlim_cur);
}

bool config_finish(struct config *config, struct status *status)
{
    if (!config->is_reload)
        log_configure(&config->log); /* for the warnings below */
    if (config->root == NULL && config->database_count == 0)
        return FAIL(status, STATUS_INVALID_ARGUMENT,
                    "there is nothing to serve: give --root DIR or --root s3://BUCKET/PREFIX");
    if (config->cache_disk > 0 && config->cache_disk < DISK_CACHE_MIN_CAPACITY)
        return FAIL(status, STATUS_INVALID_ARGUMENT, "the disk cache must be 0 or at least 1MiB");
    if ((config->tls.certificate == NULL) != (config->tls.key == NULL) ||
        (config->tls.client_ca != NULL && config->tls.key == NULL))
        return FAIL(status, STATUS_INVALID_ARGUMENT, "TLS needs both tls.certificate and tls.key");
    if (config->root != NULL) {
        config->databases =
            xreallocarray(config->databases, config->database_count + 1, sizeof(struct database));
        memmove(config->databases + 1, config->databases,
                config->database_count++ * sizeof(struct database));
        config->databases[0] = (struct database){"main", config->root, config->root_read_only};
    }
    for (size_t i = 0; i < config->database_count; i++)
        config->databases[i].is_read_only |= config->read_only;
    if (config->state_dir == NULL && !choose_state_dir(config, status))
        return false;
    if (config->cache_dir == NULL)
        config->cache_dir = config_keep(config, xasprintf("%s/cache", config->state_dir));
    else if (config->cache_disk == 0)
        log_warning("cache_dir is set, but there is no disk cache until cache_disk gives its size");
    if (config->rpc_listen.count == 0)
        text_list_add(&config->rpc_listen, DEFAULT_RPC_ADDRESS);
    if (config->http_listen.count == 0)
        text_list_add(&config->http_listen, DEFAULT_HTTP_ADDRESS);
    config->s3.no_hedging = !config->s3_hedging;
    fit_to_machine(config);

    for (size_t i = 0; i < config->database_count; i++) {
        if (text_ends_with(config->databases[i].root, ".lance"))
            log_warning("%s looks like a table, but a root is the directory that holds the tables",
                        config->databases[i].root);
        if (!check_readable(config, config->databases[i].root, "root", status))
            return false;
    }
    for (size_t i = 0; i < config->allowed_prefixes.count; i++) {
        if (!check_readable(config, config->allowed_prefixes.items[i], "allowed_prefixes", status))
            return false;
    }
    return accounts_finish(config, status) && exposure_check(config, status);
}
