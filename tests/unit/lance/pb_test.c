#include "lance/pb.h"

#include "support/unit.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})

START_TEST(unpacks_known_fields_and_skips_the_rest)
{
    struct slice message = BYTES("\x08\x96\x01"
                                 "\x12\x01x"
                                 "\x49"
                                 "12345678"
                                 "\x55"
                                 "1234"
                                 "\x18\x00"
                                 "\x12\x02yz");
    struct pb_field in[5];
    ck_assert(pb_unpack(message, in, COUNT_OF(in)));
    ck_assert_uint_eq(in[1].value, 150);
    ck_assert(pb_equals(in[2].bytes, "yz"));
    ck_assert(pb_has(in[3]) && in[3].value == 0);
    ck_assert(!pb_has(in[4]));
    ck_assert_uint_eq(pb_count(message, 2), 2);
}
END_TEST

START_TEST(refuses_broken_framing)
{
    const struct slice messages[] = {
        BYTES("\x08"),
        BYTES("\x08\x80"),
        BYTES("\x00\x00"),
        BYTES("\x0B"),
        BYTES("\x12\x02x"),
        BYTES("\x09\x01"),
        BYTES("\x12\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01"),
        BYTES("\x08\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x02"),
        BYTES("\x88\x80\x80\x80\x80\x01\x00"),
    };
    struct pb_field in[3];
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        ck_assert_msg(!pb_unpack(messages[i], in, COUNT_OF(in)), "message %zu", i);
        ck_assert_msg(!pb_choice(messages[i], in), "message %zu", i);
    }
}
END_TEST

UNIT_MAIN("lance/pb", unpacks_known_fields_and_skips_the_rest, refuses_broken_framing)
