/* The routes. For rest/ only. */
#pragma once

#include "rest/exchange.h"

#define TABLE_PATH "v1/table/*"

/* table_routes.c */
extern const struct route table_names_route;
extern const struct route list_tables_route;
extern const struct route list_namespaces_route;
extern const struct route describe_route;
extern const struct route list_versions_route;
extern const struct route list_tags_route;
extern const struct route tag_version_route;
extern const struct route list_branches_route;
/* query_routes.c */
extern const struct route query_route;
extern const struct route count_rows_route;
/* fetch_routes.c */
extern const struct route fetch_blobs_route;
extern const struct route fetch_blob_ranges_route;
/* write_routes.c */
extern const struct route create_route;
extern const struct route insert_route;
extern const struct route create_multipart_route;
extern const struct route complete_multipart_route;
extern const struct route abort_multipart_route;
extern const struct route delete_route;
extern const struct route drop_route;
/* job_routes.c */
extern const struct route cancel_job_route;
/* monitor_routes.c */
extern const struct route health_route;
extern const struct route readiness_route;
extern const struct route metrics_route;
/* blob_route.c */
extern const struct route blob_route;

/* NULL if there is none. Fills in as many of `captures` as the route's pattern has. */
const struct route *route_find(const struct target *target, const char **captures);
/* Says why a target has no route. */
void route_explain_missing(const struct target *target, struct status *status);
