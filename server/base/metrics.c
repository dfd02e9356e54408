#include "base/metrics.h"

#include <stdatomic.h>

/* A cache line each, so that loops which count different things do not slow one another. */
static struct {
    _Alignas(64) atomic_uint_fast64_t value;
} metrics[METRIC_COUNT];

void metric_add(enum metric metric, uint64_t amount)
{
    atomic_fetch_add_explicit(&metrics[metric].value, amount, memory_order_relaxed);
}

void metric_subtract(enum metric metric, uint64_t amount)
{
    atomic_fetch_sub_explicit(&metrics[metric].value, amount, memory_order_relaxed);
}

void metric_set(enum metric metric, uint64_t value)
{
    atomic_store_explicit(&metrics[metric].value, value, memory_order_relaxed);
}

uint64_t metric_get(enum metric metric)
{
    return atomic_load_explicit(&metrics[metric].value, memory_order_relaxed);
}

const char *metric_name(enum metric metric)
{
#define METRIC_NAME(id, name) name,
    static const char *const names[] = {METRICS(METRIC_NAME)};
#undef METRIC_NAME
    return names[metric];
}
