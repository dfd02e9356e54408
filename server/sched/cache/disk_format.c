#include "sched/cache/disk_format.h"

#include <xxhash.h>
/* The same hashes by the widest vectors that the processor has, where the library offers that. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include "base/alloc.h"

static const uint8_t magic[8] = {'b', 'l', 'o', 'b', 'd', 's', 'e', 'g'};

/* Where the fields are. A header and a label both end with a checksum of the rest. */
enum { HEADER_VERSION = 8, HEADER_INDEX_POSITION = 12 };
enum { LABEL_OFFSET = 32, LABEL_LENGTH = 40, LABEL_POSITION = 44 };

_Static_assert(sizeof(struct disk_key) == LABEL_OFFSET, "a key is stored and compared as bytes");

static void put_le32(uint8_t *at, uint32_t value)
{
    value = htole32(value);
    memcpy(at, &value, sizeof value);
}

static void put_le64(uint8_t *at, uint64_t value)
{
    value = htole64(value);
    memcpy(at, &value, sizeof value);
}

static void put_checksum(uint8_t *bytes, size_t size)
{
    size_t covered = size - DISK_CHECKSUM_SIZE;
    put_le64(bytes + covered, XXH3_64bits(bytes, covered));
}

static bool checksum_holds(const uint8_t *bytes, size_t size)
{
    size_t covered = size - DISK_CHECKSUM_SIZE;
    return load_le64(bytes + covered) == XXH3_64bits(bytes, covered);
}

static void hash_text(const char *text, uint64_t seed, uint8_t *out)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(text, strlen(text), seed);
    put_le64(out, hash.low64);
    put_le64(out + sizeof hash.low64, hash.high64);
}

struct disk_key disk_key_of_location(const char *location)
{
    struct disk_key key = {0};
    hash_text(location, 0, key.location);
    return key;
}

struct disk_key disk_key_of_version(const char *location, uint64_t size, const char *tag)
{
    struct disk_key key = disk_key_of_location(location);
    hash_text(tag, size, key.identity);
    return key;
}

void disk_records_add(struct disk_records *records, const struct disk_record *record)
{
    records->items = xgrow(records->items, records->count, &records->capacity, sizeof *record);
    records->items[records->count++] = *record;
}

uint32_t disk_records_end(const struct disk_records *records)
{
    if (records->count == 0)
        return DISK_HEADER_SIZE;
    const struct disk_record *last = &records->items[records->count - 1];
    return last->position + disk_record_size(last->length);
}

uint32_t disk_record_size(uint32_t length)
{
    uint32_t chunks = (length + DISK_CHUNK_SIZE - 1) / DISK_CHUNK_SIZE;
    return DISK_LABEL_SIZE + length + chunks * DISK_CHECKSUM_SIZE;
}

uint32_t disk_chunk_position(const struct disk_record *record, uint32_t chunk)
{
    return record->position + disk_record_size(chunk * DISK_CHUNK_SIZE);
}

uint32_t disk_chunk_size(const struct disk_record *record, uint32_t chunk)
{
    return (uint32_t)min_u64(record->length - chunk * DISK_CHUNK_SIZE, DISK_CHUNK_SIZE);
}

uint64_t disk_chunk_checksum(const struct disk_record *record, uint32_t chunk, const uint8_t *data)
{
    uint64_t offset = record->offset + (uint64_t)chunk * DISK_CHUNK_SIZE;
    uint64_t seed = XXH3_64bits_withSeed(&record->key, sizeof record->key, offset);
    return XXH3_64bits_withSeed(data, disk_chunk_size(record, chunk), seed);
}

void disk_encode_header(uint32_t index_position, uint8_t out[DISK_HEADER_SIZE])
{
    memcpy(out, magic, sizeof magic);
    put_le32(out + HEADER_VERSION, DISK_FORMAT_VERSION);
    put_le32(out + HEADER_INDEX_POSITION, index_position);
    put_checksum(out, DISK_HEADER_SIZE);
}

void disk_encode_label(const struct disk_record *record, uint8_t out[DISK_LABEL_SIZE])
{
    memcpy(out, &record->key, sizeof record->key);
    put_le64(out + LABEL_OFFSET, record->offset);
    put_le32(out + LABEL_LENGTH, record->length);
    put_le32(out + LABEL_POSITION, record->position);
    put_checksum(out, DISK_LABEL_SIZE);
}

bool disk_parse_header(struct slice bytes, uint32_t *index_position)
{
    if (bytes.size < DISK_HEADER_SIZE || memcmp(bytes.data, magic, sizeof magic) != 0 ||
        load_le32(bytes.data + HEADER_VERSION) != DISK_FORMAT_VERSION ||
        !checksum_holds(bytes.data, DISK_HEADER_SIZE))
        return false;
    *index_position = load_le32(bytes.data + HEADER_INDEX_POSITION);
    return true;
}

/* Adds the record whose label is at `at` in `bytes`, if it is the next one and ends by `limit`. */
static bool parse_label(struct slice bytes, size_t at, uint64_t limit, struct disk_records *records)
{
    if (!range_fits(at, DISK_LABEL_SIZE, bytes.size))
        return false;
    const uint8_t *label = bytes.data + at;
    struct disk_record record = {.offset = load_le64(label + LABEL_OFFSET),
                                 .length = load_le32(label + LABEL_LENGTH),
                                 .position = load_le32(label + LABEL_POSITION)};
    memcpy(&record.key, label, sizeof record.key);
    if (!checksum_holds(label, DISK_LABEL_SIZE) || record.length == 0 ||
        record.length > DISK_MAX_RECORD || !range_fits(record.offset, record.length, UINT64_MAX) ||
        record.position != disk_records_end(records) ||
        !range_fits(record.position, disk_record_size(record.length),
                    min_u64(limit, DISK_MAX_SEGMENT)))
        return false;
    disk_records_add(records, &record);
    return true;
}

bool disk_parse_index(struct slice index, uint32_t index_position, struct disk_records *records)
{
    size_t at = 0;
    records->count = 0;
    while (parse_label(index, at, index_position, records))
        at += DISK_LABEL_SIZE;
    if (at == index.size && disk_records_end(records) == index_position)
        return true;
    records->count = 0;
    return false;
}

void disk_parse_records(struct slice segment, struct disk_records *records)
{
    records->count = 0;
    while (parse_label(segment, disk_records_end(records), segment.size, records)) {
    }
}
