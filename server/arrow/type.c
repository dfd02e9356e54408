#include "arrow/type.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

#define SIMPLE(name, parts, bytes)                                                                 \
    [ARROW_##name] = {.kind = ARROW_##name, .layout = ARROW_LAYOUT_##parts, .width = (bytes)}

static const struct arrow_type SIMPLE_TYPES[] = {
    SIMPLE(NULL, NULL, 0),          SIMPLE(BOOL, BITS, 0),        SIMPLE(INT8, FIXED, 1),
    SIMPLE(INT16, FIXED, 2),        SIMPLE(INT32, FIXED, 4),      SIMPLE(INT64, FIXED, 8),
    SIMPLE(UINT8, FIXED, 1),        SIMPLE(UINT16, FIXED, 2),     SIMPLE(UINT32, FIXED, 4),
    SIMPLE(UINT64, FIXED, 8),       SIMPLE(FLOAT16, FIXED, 2),    SIMPLE(FLOAT32, FIXED, 4),
    SIMPLE(FLOAT64, FIXED, 8),      SIMPLE(DATE32, FIXED, 4),     SIMPLE(DATE64, FIXED, 8),
    SIMPLE(UTF8, BYTES, 4),         SIMPLE(LARGE_UTF8, BYTES, 8), SIMPLE(BINARY, BYTES, 4),
    SIMPLE(LARGE_BINARY, BYTES, 8),
};

static bool is_simple(enum arrow_kind kind)
{
    return kind < COUNT_OF(SIMPLE_TYPES);
}

const struct arrow_type *arrow_simple(enum arrow_kind kind)
{
    assert(is_simple(kind));
    return &SIMPLE_TYPES[kind];
}

static struct arrow_type *type_new(enum arrow_kind kind, enum arrow_layout layout, uint32_t width,
                                   const struct arrow_field *children, size_t count)
{
    struct arrow_type *type = xcalloc(1, sizeof *type + count * sizeof *children);
    struct arrow_field *copies = (struct arrow_field *)(type + 1);
    *type = (struct arrow_type){
        .kind = kind, .layout = layout, .width = width, .children = copies, .child_count = count};
    refcount_init(&type->refs);
    for (size_t i = 0; i < count; i++) {
        copies[i] = arrow_field_copy(&children[i]);
        type->depth = (uint32_t)max_u64(type->depth, children[i].type->depth + 1);
        type->weight += sizeof *type + strlen(copies[i].name) + copies[i].type->weight;
    }
    return type;
}

static struct arrow_type *temporal_new(enum arrow_kind kind, enum arrow_unit unit)
{
    struct arrow_type *type =
        type_new(kind, ARROW_LAYOUT_FIXED, kind == ARROW_TIME32 ? 4 : 8, NULL, 0);
    type->unit = unit;
    return type;
}

const struct arrow_type *arrow_time(enum arrow_unit unit)
{
    return temporal_new(unit <= ARROW_MILLISECOND ? ARROW_TIME32 : ARROW_TIME64, unit);
}

const struct arrow_type *arrow_timestamp(enum arrow_unit unit, const char *time_zone)
{
    struct arrow_type *type = temporal_new(ARROW_TIMESTAMP, unit);
    type->time_zone = time_zone != NULL ? xstrdup(time_zone) : NULL;
    return type;
}

const struct arrow_type *arrow_duration(enum arrow_unit unit)
{
    return temporal_new(ARROW_DURATION, unit);
}

const struct arrow_type *arrow_decimal(enum arrow_kind kind, int precision, int scale)
{
    assert(kind == ARROW_DECIMAL128 || kind == ARROW_DECIMAL256);
    struct arrow_type *type =
        type_new(kind, ARROW_LAYOUT_FIXED, kind == ARROW_DECIMAL128 ? 16 : 32, NULL, 0);
    type->precision = precision;
    type->scale = scale;
    return type;
}

const struct arrow_type *arrow_fixed_binary(uint32_t size)
{
    return type_new(ARROW_FIXED_BINARY, ARROW_LAYOUT_FIXED, size, NULL, 0);
}

const struct arrow_type *arrow_list(enum arrow_kind kind, const struct arrow_field *item)
{
    assert(kind == ARROW_LIST || kind == ARROW_LARGE_LIST || kind == ARROW_MAP);
    return type_new(kind, ARROW_LAYOUT_LIST, kind == ARROW_LARGE_LIST ? 8 : 4, item, 1);
}

const struct arrow_type *arrow_fixed_list(const struct arrow_field *item, uint32_t size)
{
    struct arrow_type *type = type_new(ARROW_FIXED_LIST, ARROW_LAYOUT_FIXED_LIST, 0, item, 1);
    type->list_size = size;
    return type;
}

const struct arrow_type *arrow_struct(const struct arrow_field *children, size_t count)
{
    return type_new(ARROW_STRUCT, ARROW_LAYOUT_STRUCT, 0, children, count);
}

const struct arrow_type *arrow_blob_struct(const struct arrow_field *children, size_t count)
{
    struct arrow_type *type = type_new(ARROW_STRUCT, ARROW_LAYOUT_STRUCT, 0, children, count);
    type->is_blob = true;
    return type;
}

const struct arrow_type *arrow_with_children(const struct arrow_type *type,
                                             const struct arrow_field *children)
{
    assert(type->kind >= ARROW_LIST && type->kind <= ARROW_STRUCT);
    struct arrow_type *like =
        type_new(type->kind, type->layout, type->width, children, type->child_count);
    like->list_size = type->list_size;
    return like;
}

const struct arrow_type *arrow_dictionary(enum arrow_kind index, const struct arrow_type *values)
{
    assert((arrow_is_signed(index) || arrow_is_unsigned(index)) && values->child_count == 0);
    struct arrow_field child = {.name = "", .type = values};
    struct arrow_type *type =
        type_new(ARROW_DICTIONARY, ARROW_LAYOUT_DICTIONARY, SIMPLE_TYPES[index].width, &child, 1);
    type->index = index;
    return type;
}

const struct arrow_type *arrow_type_ref(const struct arrow_type *type)
{
    if (!is_simple(type->kind))
        refcount_acquire((struct refcount *)&type->refs);
    return type;
}

/* NOLINTBEGIN(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */

void arrow_type_unref(const struct arrow_type *type)
{
    if (type == NULL || is_simple(type->kind) || !refcount_release((struct refcount *)&type->refs))
        return;
    for (size_t i = 0; i < type->child_count; i++)
        arrow_field_clear((struct arrow_field *)&type->children[i]);
    free((char *)type->time_zone);
    free((struct arrow_type *)type);
}

void arrow_field_clear(struct arrow_field *field)
{
    for (size_t i = 0; i < field->metadata_count; i++) {
        free((char *)field->metadata[i].key);
        free((uint8_t *)field->metadata[i].value.data);
    }
    free((struct arrow_pair *)field->metadata);
    free((char *)field->name);
    arrow_type_unref(field->type);
    *field = (struct arrow_field){0};
}

static bool same_text(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

bool arrow_type_equals(const struct arrow_type *a, const struct arrow_type *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind || a->width != b->width || a->list_size != b->list_size ||
        a->unit != b->unit || !same_text(a->time_zone, b->time_zone) ||
        a->precision != b->precision || a->scale != b->scale || a->index != b->index ||
        a->is_blob != b->is_blob || a->child_count != b->child_count)
        return false;
    for (size_t i = 0; i < a->child_count; i++) {
        const struct arrow_type *left = a->children[i].type, *right = b->children[i].type;
        if (a->kind == ARROW_STRUCT && strcmp(a->children[i].name, b->children[i].name) != 0)
            return false;
        if (!arrow_type_equals(left, right))
            return false;
    }
    return true;
}

bool arrow_type_has_blob(const struct arrow_type *type)
{
    for (size_t i = 0; i < type->child_count; i++) {
        if (arrow_type_has_blob(type->children[i].type))
            return true;
    }
    return type->is_blob;
}

__attribute__((format(printf, 2, 3))) static void say(struct arrow_type_name *name,
                                                      const char *format, ...)
{
    size_t used = strlen(name->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name->text + used, sizeof name->text - used, format, arguments);
    va_end(arguments);
}

static void say_type(struct arrow_type_name *name, const struct arrow_type *type)
{
    static const char *const KINDS[] = {"null",
                                        "bool",
                                        "int8",
                                        "int16",
                                        "int32",
                                        "int64",
                                        "uint8",
                                        "uint16",
                                        "uint32",
                                        "uint64",
                                        "halffloat",
                                        "float",
                                        "double",
                                        "date32[day]",
                                        "date64[ms]",
                                        "string",
                                        "large_string",
                                        "binary",
                                        "large_binary",
                                        "time32",
                                        "time64",
                                        "timestamp",
                                        "duration",
                                        "decimal128",
                                        "decimal256",
                                        "fixed_size_binary",
                                        "list",
                                        "large_list",
                                        "fixed_size_list",
                                        "map",
                                        "struct",
                                        "dictionary"};
    static const char *const UNITS[] = {"s", "ms", "us", "ns"};
    static_assert(COUNT_OF(KINDS) == ARROW_DICTIONARY + 1, "a name for each kind");

    say(name, "%s", type->is_blob ? "blob" : KINDS[type->kind]);
    if (is_simple(type->kind) || type->is_blob)
        return;
    if (type->time_zone != NULL) {
        say(name, "[%s, tz=%s]", UNITS[type->unit], type->time_zone);
    } else if (type->kind <= ARROW_DURATION) {
        say(name, "[%s]", UNITS[type->unit]);
    } else if (type->kind <= ARROW_DECIMAL256) {
        say(name, "(%d, %d)", type->precision, type->scale);
    } else if (type->kind == ARROW_FIXED_BINARY) {
        say(name, "[%u]", type->width);
    } else if (type->kind == ARROW_DICTIONARY) {
        say(name, "<values=");
        say_type(name, type->children[0].type);
        say(name, ", indices=%s>", KINDS[type->index]);
    } else {
        const struct arrow_type *parent = type->kind == ARROW_MAP ? type->children[0].type : type;
        say(name, "<");
        for (size_t i = 0; i < parent->child_count; i++) {
            say(name, "%s", i > 0 ? ", " : "");
            if (type->kind != ARROW_MAP)
                say(name, "%s: ", parent->children[i].name);
            say_type(name, parent->children[i].type);
        }
        say(name, ">");
        if (type->kind == ARROW_FIXED_LIST)
            say(name, "[%u]", type->list_size);
    }
}

/* NOLINTEND(misc-no-recursion) */

struct arrow_type_name arrow_type_name(const struct arrow_type *type)
{
    struct arrow_type_name name = {""};
    say_type(&name, type);
    size_t end = strlen(name.text);
    if (end == sizeof name.text - 1) {
        for (end -= strlen("..."); (name.text[end] & 0xc0) == 0x80;)
            end--; /* to the start of a character */
        memcpy(name.text + end, "...", sizeof "...");
    }
    return name;
}

const struct arrow_field *arrow_type_child(const struct arrow_type *type, const char *name)
{
    for (size_t i = 0; i < type->child_count; i++) {
        if (strcmp(type->children[i].name, name) == 0)
            return &type->children[i];
    }
    return NULL;
}

struct arrow_field arrow_field_copy(const struct arrow_field *field)
{
    struct arrow_pair *pairs = NULL;
    if (field->metadata_count > 0)
        pairs = xcalloc(field->metadata_count, sizeof *pairs);
    for (size_t i = 0; i < field->metadata_count; i++) {
        struct slice value = field->metadata[i].value;
        uint8_t *bytes = xcalloc(value.size + 1, 1);
        if (value.size > 0)
            memcpy(bytes, value.data, value.size);
        pairs[i] = (struct arrow_pair){xstrdup(field->metadata[i].key), {bytes, value.size}};
    }
    return (struct arrow_field){
        .name = xstrdup(field->name != NULL ? field->name : ""),
        .type = arrow_type_ref(field->type),
        .nullable = field->nullable,
        .metadata = pairs,
        .metadata_count = field->metadata_count,
    };
}

const struct slice *arrow_field_metadata(const struct arrow_field *field, const char *key)
{
    for (size_t i = 0; i < field->metadata_count; i++) {
        if (strcmp(field->metadata[i].key, key) == 0)
            return &field->metadata[i].value;
    }
    return NULL;
}

bool arrow_has_extension(const struct arrow_field *field, const char *name)
{
    const struct slice *value = arrow_field_metadata(field, ARROW_EXTENSION_KEY);
    return value != NULL && value->size == strlen(name) &&
           memcmp(value->data, name, value->size) == 0;
}
