#include "app/budgets.h"

#include "store/disk/ring.h"

static uint64_t lower(uint64_t value, uint64_t share, uint64_t least)
{
    return min_u64(value, max_u64(share / MIB * MIB, least));
}

/* Reads get under half of the limit. Queries, jobs and uploads, all at once, get about the rest. */
void budgets_fit(struct config *config, uint64_t limit)
{
    if (limit >= 16 * GIB)
        return;
    config->fitted_to = limit;
    config->io_memory = lower(config->io_memory, limit / 8, 8 * MIB);
    config->cache_memory = lower(config->cache_memory, limit / 8, 0);
    config->metadata_cache_memory = lower(config->metadata_cache_memory, limit / 16, 4 * MIB);
    config->request_memory = lower(config->request_memory, limit / 16, 8 * MIB);
    config->query_memory = lower(config->query_memory, limit / 24, 16 * MIB);
    config->writes.memory = lower(config->writes.memory, limit / 48, 8 * MIB);
    config->queries = clamp_u64(limit / (2 * GIB), 4, 16);
    config->jobs.running = clamp_u64(limit / (4 * GIB), 2, 4);
    config->uploads.running = clamp_u64(limit / GIB, 2, 16);
    config->spare_turns = 1;
    /* A small pod sees all the cores of its node, and each loop has a buffer for direct reads. */
    config->most_default_loops = max_u64(limit / 32 / RING_BOUNCE_SIZE, 2);
}
