#include "app/budgets.h"

#include "app/machine.h"
#include "store/disk/ring.h"
#include "support/unit.h"

static uint64_t worst_case(const struct config *config)
{
    uint64_t reads = config->io_memory * 3 / 2 + config->cache_memory +
                     config->metadata_cache_memory + config->request_memory +
                     config->most_default_loops * RING_BOUNCE_SIZE;
    uint64_t queries = config->queries + config->spare_turns;
    uint64_t jobs = config->jobs.running + config->spare_turns;
    uint64_t uploads = config->uploads.running + config->spare_turns;
    return reads + (queries + jobs) * config->query_memory +
           (jobs + uploads) * config->writes.memory;
}

START_TEST(the_budgets_add_up_to_less_than_the_limit)
{
    for (uint64_t limit = 512 * MIB; limit < 16 * GIB; limit += 100 * MIB) {
        struct config config;
        config_init(&config);
        budgets_fit(&config, limit);
        ck_assert_uint_lt(worst_case(&config), limit);
        ck_assert_uint_ge(config.io_memory, min_u64(64 * MIB, machine_memory_limit() / 16));
        config_clear(&config);
    }
}
END_TEST

UNIT_MAIN("budgets", the_budgets_add_up_to_less_than_the_limit)
