/* The messages that list the fields of a schema. */
#pragma once

enum {
    FIELD_NAME = 2,
    FIELD_ID = 3,
    FIELD_PARENT_ID = 4,
    FIELD_TYPE = 5,
    FIELD_NULLABLE = 6,
    FIELD_EXTENSION = 9,
    FIELD_METADATA = 10,
    FIELD_IS_PRIMARY_KEY = 12,
    FIELD_PRIMARY_KEY_POSITION = 13,
    FIELD_END,
};
enum { SCHEMA_FIELDS = 1, SCHEMA_METADATA = 5 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, ENTRY_END };
