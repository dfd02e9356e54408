/* The daemon's settings: defaults, then the file, then the flags. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "app/descriptors.h"
#include "base/observe/log.h"
#include "base/status.h"
#include "jobs/jobs.h"
#include "net/limits.h"
#include "net/tls.h"
#include "service/request/admission.h"
#include "service/service.h"
#include "store/s3/s3.h"
#include "table/catalog/catalog.h"

struct text_list {
    const char **items;
    size_t count;
    size_t capacity;
};

struct shutdown_limits {
    uint64_t delay_ms;
    uint64_t timeout_ms;
};

/* The "s3" section of one database. */
struct own_s3 {
    const char *database; /* the same pointer as its name */
    json_t *given;        /* borrowed from the configuration's */
    struct s3_options options;
};

/* Owns its arrays, and its strings through `strings`. Paths are absolute. */
struct config {
    const char *path; /* of the file, or NULL */
    bool is_reload;   /* so it is not in force until all of it has been accepted */
    json_t *given;    /* each setting that the file or a flag named, and its value there */

    const char *root;
    struct database *databases; /* after config_finish(), `root` is among them as "main" */
    size_t database_count;
    bool read_only;      /* every database */
    bool root_read_only; /* main */
    struct text_list allowed_prefixes;
    const char *state_dir;
    const char *cache_dir;
    struct text_list rpc_listen;
    struct text_list http_listen;
    uint64_t socket_mode;
    struct tls_files tls; /* TLS is on if `tls.certificate` is set */
    uint64_t loops;

    const char *keys_file; /* NULL: there are no keys */
    struct text_list host_names;
    bool insecure_no_keys;
    bool insecure_no_tls;
    struct admission_limits admission;

    uint64_t fitted_to; /* no setting: the limit that has lowered the defaults, or 0 */
    uint64_t most_default_loops;
    uint64_t io_memory;
    uint64_t cache_memory;
    uint64_t cache_disk;
    uint64_t metadata_cache_memory;
    uint64_t max_staleness_ms;
    uint64_t commit_attempts;
    uint64_t commit_window_ms;

    bool io_uring;
    bool direct_io;
    uint64_t page_cache;

    struct service_limits limits;
    struct connection_limits connection;
    uint64_t request_memory;
    uint64_t shared_memory;
    uint64_t open_files;
    struct descriptor_budget descriptors; /* no setting: it follows from them */

    uint64_t spare_turns; /* see turn_limits_shared() */
    uint64_t queries;     /* at once */
    uint64_t query_memory;
    uint64_t query_spill;
    uint64_t query_time_ms;
    uint64_t query_wait_ms;
    uint64_t query_stall_ms;
    uint64_t sql_size;
    uint64_t sql_depth;

    struct log_options log;
    uint64_t slow_request_ms;
    struct shutdown_limits shutdown;

    struct job_limits jobs;
    struct write_limits writes;
    struct upload_limits uploads;

    struct s3_options s3;
    struct own_s3 *own_s3;
    size_t own_s3_count;
    bool s3_hedging;
    bool s3_fetch_regions;
    uint64_t s3_requests_in_flight;
    uint64_t s3_merge_gap;
    uint64_t s3_max_get_size;

    struct text_list strings;
};

void config_init(struct config *config);
void config_clear(struct config *config);

/* Relative paths in the file are taken from the file's directory. */
bool config_load(struct config *config, const char *path, struct status *status);

/* Sets a top-level setting from a flag such as "--io-memory". A list takes all of `values`, and any
 * other setting the last. */
bool config_set_flag(struct config *config, const char *flag, const struct text_list *values,
                     struct status *status);

/* Fills in the defaults that depend on other settings or on the machine, and checks the whole. */
bool config_finish(struct config *config, struct status *status);

/* Borrows `text`. */
void text_list_add(struct text_list *list, const char *text);
