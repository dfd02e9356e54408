#include "app/daemon.h"

#include <stdlib.h>
#include <unistd.h>

#include "app/state_dir.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "net/listeners.h"
#include "rest/door.h"
#include "rpc/door.h"
#include "sched/disk_cache.h"
#include "sched/sched.h"
#include "service/callers.h"

/* Disk workers wait for the disk. Table workers also wait for S3, so there are more of them, and in
 * a pool of their own, where they cannot starve the reads that they wait for. */
enum { DISK_FETCHES = 64, DISK_WORKERS = DISK_FETCHES + 16, TABLE_WORKERS = 512 };
#define TIDY_INTERVAL (15 * SECOND)

struct daemon {
    const struct config *config;
    int state_lock;
    char *spill_dir;
    struct loops *loops;
    struct workers *disk_workers;
    struct storage *storage;
    struct disk_cache *disk_cache;
    struct service service;
    struct listeners *listeners;
    uint64_t tidied_at;
};

static struct daemon *new_daemon(const struct config *config)
{
    struct daemon *daemon = NEW(struct daemon);
    daemon->config = config;
    daemon->state_lock = -1;
    daemon->spill_dir = xasprintf("%s/spill", config->state_dir);
    daemon->tidied_at = clock_now();
    return daemon;
}

static bool start_storage(struct daemon *daemon, size_t forbidden_count, struct status *status)
{
    const struct config *config = daemon->config;
    daemon->loops = loops_start(config->loops, status);
    if (daemon->loops == NULL)
        return false;
    daemon->disk_workers = workers_new("blobd-disk", DISK_WORKERS);

    struct text_list allowed = {0};
    for (size_t i = 0; i < config->database_count; i++)
        text_list_add(&allowed, config->databases[i].root);
    for (size_t i = 0; i < config->allowed_prefixes.count; i++)
        text_list_add(&allowed, config->allowed_prefixes.items[i]);
    const char *const forbidden[] = {config->state_dir, config->cache_dir};
    const struct storage_options options = {.allowed = allowed.items,
                                            .allowed_count = allowed.count,
                                            .writable = allowed.items, /* the roots */
                                            .writable_count = config->database_count,
                                            .forbidden = forbidden,
                                            .forbidden_count = forbidden_count,
                                            .max_open_files = config->open_files,
                                            .s3 = &config->s3};
    daemon->storage = storage_new(&options, daemon->loops, daemon->disk_workers, status);
    free(allowed.items);
    return daemon->storage != NULL;
}

static bool open_directories(struct daemon *daemon, struct status *status)
{
    const struct config *config = daemon->config;
    daemon->state_lock = state_dir_lock(config->state_dir, status);
    if (daemon->state_lock < 0 || !make_directories(config->cache_dir, status) ||
        !make_directories(daemon->spill_dir, status))
        return false;
    if (config->cache_disk > 0)
        daemon->disk_cache = disk_cache_open(config->cache_dir, config->cache_disk, status);
    return config->cache_disk == 0 || daemon->disk_cache != NULL;
}

static struct query_runner *new_query_runner(const struct daemon *daemon)
{
    const struct config *config = daemon->config;
    const struct query_runner_options options = {
        .limits = {.time = config->query_time_ms * MILLISECOND,
                   .memory = config->query_memory,
                   .spill = config->query_spill,
                   .sql_size = config->sql_size,
                   .depth = (uint32_t)config->sql_depth},
        .concurrency = config->queries,
        .max_wait = config->query_wait_ms * MILLISECOND,
        .max_stall = config->query_stall_ms * MILLISECOND,
        .spill_directory = daemon->spill_dir,
    };
    return query_runner_new(&options, daemon->service.env.catalog);
}

static void start_service(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    const struct sched_options sched_options = {.io_memory = config->io_memory,
                                                .cache_memory = config->cache_memory,
                                                .disk_cache = daemon->disk_cache,
                                                .disk_cache_capacity = config->cache_disk,
                                                .disk_fetches = DISK_FETCHES,
                                                .remote_fetches = config->s3_requests_in_flight,
                                                .remote_gap = config->s3_merge_gap,
                                                .remote_split = config->s3_max_get_size};
    const struct catalog_options catalog_options = {.databases = config->databases,
                                                    .database_count = config->database_count,
                                                    .cache_bytes = config->metadata_cache_memory,
                                                    .max_staleness =
                                                        config->max_staleness_ms * MILLISECOND};
    struct service *service = &daemon->service;
    struct read_env *env = &service->env;
    env->workers = workers_new("blobd-table", TABLE_WORKERS);
    env->sched = sched_new(&sched_options, daemon->loops, daemon->disk_workers);
    env->catalog = catalog_new(&catalog_options, daemon->storage, env->sched, env->workers);
    service->callers = callers_new(
        &(struct callers_options){config->databases, config->database_count,
                                  config->allowed_prefixes.items, config->allowed_prefixes.count});
    service->queries = new_query_runner(daemon);
    service->limits = config->limits;
    service->request_memory.limit = config->request_memory;
    service->started_at = clock_now();
}

static bool open_door(struct daemon *daemon, const struct text_list *addresses,
                      const struct protocol *protocol, struct status *status)
{
    for (size_t i = 0; i < addresses->count; i++) {
        struct address address;
        if (!address_parse(addresses->items[i], &address, status) ||
            !listeners_add(daemon->listeners, &address, protocol, &daemon->service, status))
            return false;
    }
    return true;
}

static bool open_doors(struct daemon *daemon, struct status *status)
{
    daemon->listeners = listeners_new(daemon->loops);
    return open_door(daemon, &daemon->config->rpc_listen, &grpc_protocol, status) &&
           open_door(daemon, &daemon->config->http_listen, &http_protocol, status);
}

bool daemon_check(const struct config *config, struct status *status)
{
    struct daemon *daemon = new_daemon(config);
    bool valid = start_storage(daemon, 0, status); /* the directories need not exist yet */
    daemon_stop(daemon);
    return valid;
}

struct daemon *daemon_start(const struct config *config, struct status *status)
{
    struct daemon *daemon = new_daemon(config);
    if (open_directories(daemon, status) && start_storage(daemon, 2, status)) {
        start_service(daemon);
        if (open_doors(daemon, status))
            return daemon;
    }
    daemon_stop(daemon);
    return NULL;
}

uint64_t daemon_tick(struct daemon *daemon)
{
    catalog_tick(daemon->service.env.catalog);
    uint64_t now = clock_now();
    if (now - daemon->tidied_at >= TIDY_INTERVAL) {
        daemon->tidied_at = now;
        storage_tidy(daemon->storage);
        sched_tidy(daemon->service.env.sched);
    }
    return clamp_u64(daemon->config->max_staleness_ms * MILLISECOND / 8, 10 * MILLISECOND, SECOND);
}

static void stop_service(struct daemon *daemon)
{
    struct read_env *env = &daemon->service.env;
    listeners_free(daemon->listeners);
    storage_abort(daemon->storage);
    while (metric_get(METRIC_CALLS) > 0)
        usleep(MILLISECOND);
    query_runner_free(daemon->service.queries);
    workers_drain(env->workers);
    while (!sched_is_idle(env->sched))
        usleep(MILLISECOND);
    workers_drain(daemon->disk_workers);
    loops_stop(daemon->loops);
    callers_free(daemon->service.callers);
    catalog_free(env->catalog);
    workers_free(env->workers);
    sched_free(env->sched);
}

void daemon_stop(struct daemon *daemon)
{
    if (daemon->service.env.sched != NULL)
        stop_service(daemon);
    if (daemon->loops != NULL)
        loops_stop(daemon->loops);
    storage_free(daemon->storage);
    workers_free(daemon->disk_workers);
    loops_free(daemon->loops);
    if (daemon->disk_cache != NULL)
        disk_cache_close(daemon->disk_cache);
    if (daemon->state_lock >= 0)
        close(daemon->state_lock);
    free(daemon->spill_dir);
    free(daemon);
}
