/* GetStatus and grpc.health.v1. They answer on the loop, so they work while storage hangs. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "health/health.pb-c.h"
#include "rpc/methods.h"
#include "rpc/wire.h"

enum { HEALTH_SERVING = 1, HEALTH_SERVICE_UNKNOWN = 3 };

static void get_status(struct call *call, const ProtobufCMessage *request)
{
    (void)request;
    struct service *service = call_service(call);
    Blobd__V1__GetStatusResponse response = BLOBD__V1__GET_STATUS_RESPONSE__INIT;
    response.version = BLOBD_VERSION;
    response.uptime_seconds = (clock_now() - service->started_at) / SECOND;

    struct name_list databases;
    service_list_databases(service, call_caller(call), &databases);
    response.databases = databases.names;
    response.n_databases = databases.count;

    service_publish_metrics(service);
    response.n_metrics = service_may_see_metrics(call_caller(call)) ? METRIC_COUNT : 0;
    response.metrics = new_messages(&blobd__v1__metric__descriptor, response.n_metrics);
    for (size_t i = 0; i < response.n_metrics; i++) {
        response.metrics[i]->name = (char *)metric_name((enum metric)i);
        response.metrics[i]->value = metric_get((enum metric)i);
    }
    wire_append_message(call_reply(call), &response.base);
    name_list_clear(&databases);
    free(response.metrics);
    call_succeed(call);
}

/* False if the service is unknown. */
static bool send_health(struct call *call, const ProtobufCMessage *request)
{
    const char *name =
        ((const Grpc__Health__V1__HealthCheckRequest *)(const void *)request)->service;
    bool known = name[0] == '\0' || strcmp(name, BLOB_SERVICE) == 0;
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = known ? HEALTH_SERVING : HEALTH_SERVICE_UNKNOWN;
    wire_append_message(call_reply(call), &response.base);
    return known;
}

static void check_health(struct call *call, const ProtobufCMessage *request)
{
    struct status status;
    if (send_health(call, request)) {
        call_succeed(call);
    } else {
        status_set(&status, STATUS_NOT_FOUND, "blobd has no service of that name");
        call_fail(call, &status);
    }
}

/* The health never changes while the daemon listens, so the call just stays open. */
static void watch_health(struct call *call, const ProtobufCMessage *request)
{
    send_health(call, request);
    call_wake(call);
}

const struct rpc_method get_status_method = {"/" BLOB_SERVICE "/GetStatus",
                                             &blobd__v1__get_status_request__descriptor,
                                             .start = get_status, .entry = ENTRY_KEY_ONLY};

const struct rpc_method health_check_method = {"/grpc.health.v1.Health/Check",
                                               &grpc__health__v1__health_check_request__descriptor,
                                               .start = check_health, .entry = ENTRY_FREE};

const struct rpc_method health_watch_method = {"/grpc.health.v1.Health/Watch",
                                               &grpc__health__v1__health_check_request__descriptor,
                                               .start = watch_health, .entry = ENTRY_FREE};
