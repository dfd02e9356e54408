/* The values of HTTP headers. Plain functions over text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum range_answer { RANGE_WHOLE, RANGE_PART, RANGE_UNSATISFIABLE };

/* What a Range header asks of `size` bytes. A part is never empty. As HTTP allows, a header that is
 * malformed, or has another unit or several ranges, gets the whole. */
enum range_answer range_parse(const char *header, uint64_t size, uint64_t *offset,
                              uint64_t *length);

enum etag_comparison { ETAG_STRONG, ETAG_WEAK };

/* Whether an If-Match or If-None-Match header covers `etag`, which is strong and has its quotes. */
bool etag_list_has(const char *header, const char *etag, enum etag_comparison comparison);

/* Whether a Host header is "localhost" or an IP address, which no DNS server has a say in. */
bool host_needs_no_dns(const char *header);

/* RFC 3339 to microseconds since 1970, rounded up. */
bool timestamp_parse(const char *text, int64_t *micros);
