/* The daemon's counters and levels. Any thread. The names are public: see docs/operations.md. */
#pragma once

#include <stdint.h>

#define METRICS(X)                                                                                 \
    X(CONNECTIONS, "connections")                                                                  \
    X(ACCEPT_PAUSES, "accept_pauses_total")                                                        \
    X(TIMEOUTS, "client_timeouts_total")                                                           \
    X(TLS_HANDSHAKES, "tls_handshakes_total")                                                      \
    X(TLS_HANDSHAKES_FAILED, "tls_handshakes_failed_total")                                        \
    X(CALLS, "calls")                                                                              \
    X(CALLS_WAITING, "calls_waiting")                                                              \
    X(CALLS_REFUSED, "calls_refused_total")                                                        \
    X(CALLS_UNAUTHENTICATED, "calls_unauthenticated_total")                                        \
    X(READS, "reads_total")                                                                        \
    X(READS_FAILED, "reads_failed_total")                                                          \
    X(RANGES, "ranges_total")                                                                      \
    X(QUERIES, "queries_total")                                                                    \
    X(QUERIES_FAILED, "queries_failed_total")                                                      \
    X(QUERIES_RUNNING, "queries_running")                                                          \
    X(QUERIES_WAITING, "queries_waiting")                                                          \
    X(JOBS, "jobs_total")                                                                          \
    X(JOBS_FAILED, "jobs_failed_total")                                                            \
    X(JOBS_RUNNING, "jobs_running")                                                                \
    X(JOBS_QUEUED, "jobs_queued")                                                                  \
    X(JOB_ROWS, "job_rows_total")                                                                  \
    X(JOB_BYTES, "job_bytes_total")                                                                \
    X(UPLOADS, "uploads_total")                                                                    \
    X(UPLOADS_FAILED, "uploads_failed_total")                                                      \
    X(UPLOADS_RUNNING, "uploads_running")                                                          \
    X(UPLOAD_BYTES, "upload_bytes_total")                                                          \
    X(UPLOAD_SPILL_USED, "upload_spill_used_bytes")                                                \
    X(MULTIPART_UPLOADS, "multipart_uploads")                                                      \
    X(BYTES_SERVED, "bytes_served_total")                                                          \
    X(BYTES_ZERO_COPY, "bytes_zero_copy_total")                                                    \
    X(BYTES_PAGE_CACHE, "bytes_page_cache_total")                                                  \
    X(BYTES_FETCHED, "bytes_fetched_total")                                                        \
    X(BYTES_COALESCED, "bytes_coalesced_total")                                                    \
    X(BYTES_READ_AHEAD, "bytes_read_ahead_total")                                                  \
    X(BYTES_GIVEN_BACK, "bytes_given_back_total")                                                  \
    X(FETCHES, "fetches_total")                                                                    \
    X(FETCHES_CANCELLED, "fetches_cancelled_total")                                                \
    X(IO_MEMORY_LIMIT, "io_memory_limit_bytes")                                                    \
    X(IO_MEMORY_USED, "io_memory_used_bytes")                                                      \
    X(IO_MEMORY_PEAK, "io_memory_peak_bytes")                                                      \
    X(REQUEST_MEMORY_USED, "request_memory_used_bytes")                                            \
    X(METADATA_CACHE_USED, "metadata_cache_used_bytes")                                            \
    X(METADATA_BYTES_READ, "metadata_bytes_read_total")                                            \
    X(SCAN_BYTES_READ, "scan_bytes_read_total")                                                    \
    X(OPEN_FILES, "open_files")                                                                    \
    X(CACHE_MEMORY_LIMIT, "cache_memory_limit_bytes")                                              \
    X(CACHE_MEMORY_USED, "cache_memory_used_bytes")                                                \
    X(CACHE_MEMORY_HIT_BYTES, "cache_memory_hit_bytes_total")                                      \
    X(CACHE_DISK_LIMIT, "cache_disk_limit_bytes")                                                  \
    X(CACHE_DISK_USED, "cache_disk_used_bytes")                                                    \
    X(CACHE_DISK_PENDING, "cache_disk_pending_bytes")                                              \
    X(CACHE_DISK_HIT_BYTES, "cache_disk_hit_bytes_total")                                          \
    X(CACHE_DISK_ERRORS, "cache_disk_errors_total")                                                \
    X(CACHE_MISS_BYTES, "cache_miss_bytes_total")                                                  \
    X(S3_GETS, "s3_gets_total")                                                                    \
    X(S3_HEADS, "s3_heads_total")                                                                  \
    X(S3_LISTS, "s3_lists_total")                                                                  \
    X(S3_PUTS, "s3_puts_total")                                                                    \
    X(S3_COPIES, "s3_copies_total")                                                                \
    X(S3_POSTS, "s3_posts_total")                                                                  \
    X(S3_DELETES, "s3_deletes_total")                                                              \
    X(S3_BYTES_UPLOADED, "s3_bytes_uploaded_total")                                                \
    X(S3_BYTES_COPIED, "s3_bytes_copied_total")                                                    \
    X(S3_RETRIES, "s3_retries_total")                                                              \
    X(S3_HEDGES, "s3_hedges_total")                                                                \
    X(S3_THROTTLED, "s3_throttled_total")                                                          \
    X(S3_RATE_LIMIT, "s3_rate_limit_per_second")

enum metric {
#define METRIC_ENUMERATOR(id, name) METRIC_##id,
    METRICS(METRIC_ENUMERATOR)
#undef METRIC_ENUMERATOR
        METRIC_COUNT
};

void metric_add(enum metric metric, uint64_t amount);
void metric_subtract(enum metric metric, uint64_t amount);
void metric_set(enum metric metric, uint64_t value);
uint64_t metric_get(enum metric metric);
const char *metric_name(enum metric metric);
