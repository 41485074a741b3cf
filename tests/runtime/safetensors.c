/* The reader of safetensors files, on what no library would write. */
#include "runtime/file/safetensors.h"

#include "tests/support/suite.h"

#include <math.h>

#define TENSOR(name, dtype, shape, offsets)                                                        \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

static const struct {
    const char *header;
    size_t data_size;
    const char *message;
} refused[] = {
    {"{" TENSOR("a", "F32", "2", "0,8") "}", 7, "cut short, within 'a'"},
    {"{" TENSOR("a", "F32", "2", "0,8") "}", 9, "goes on after its last tensor"},
    {"{" TENSOR("a", "F32", "3", "0,8") "}", 8, "does not match its shape"},
    {"{" TENSOR("a", "F32", "2", "8,0") "}", 8, "does not match its shape"},
    {"{" TENSOR("a", "F32", "4294967296,4294967296", "0,0") "}", 0, "does not match its shape"},
    {"{" TENSOR("a", "F32", "99999999999999999999", "0,8") "}", 8, "header is damaged"},
    {"{" TENSOR("a", "F32", "-2", "0,8") "}", 8, "header is damaged"},
    {"{" TENSOR("a", "F32", "2.0", "0,8") "}", 8, "header is damaged"},
    {"{" TENSOR("a", "F32", "2", "0,8,8") "}", 8, "header is damaged"},
    {"{" TENSOR("a", "F32", "1,1,1,1,1,1,1,1,1", "0,4") "}", 4, "9 dimensions"},
    {"{" TENSOR("a", "F8_E4M3", "2", "0,2") "}", 2, "the type F8_E4M3"},
    {"{" TENSOR("a\\u0000b", "F32", "2", "0,8") "}", 8, "header is damaged"},
    {"{" TENSOR("a", "U8", "2", "0,2") "," TENSOR("a", "U8", "2", "2,4") "}", 4, "appears twice"},
    {"{" TENSOR("a", "U8", "2", "0,2") "," TENSOR("b", "U8", "2", "1,3") "}", 3, "overlaps"},
    {"{" TENSOR("a", "U8", "2", "1,3") "}", 3, "follows a gap"},
    {"{" TENSOR("a", "U8", "2", "0,2") "} x", 2, "header is damaged"},
    {"{\"a\":{\"dtype\":\"U8\",\"shape\":[2]}}", 2, "header is damaged"},
    {"{\"a\":[[[[[[[[[[[[[[[[[[[[", 0, "header is damaged"},
    {"{\"a", 0, "header is damaged"},
    {"[]", 0, "not a safetensors file"},
};

typedef struct {
    char bytes[512];
    Heap heap;
    TensorFile file;
    polc_status status;
} Reading;

static bool parse(Reading *reading, const char *header, const void *data, size_t data_size) {
    uint64_t length = strlen(header);
    memcpy(reading->bytes, &length, sizeof length);
    char *end = stpcpy(reading->bytes + sizeof length, header);
    if (data)
        memcpy(end, data, data_size);
    return tensor_file_parse(reading->bytes, sizeof length + length + data_size, &reading->heap,
                             &reading->file, &reading->status);
}

START_TEST(a_bad_file_is_refused) {
    Reading reading = {0};
    ck_assert(!parse(&reading, refused[_i].header, NULL, refused[_i].data_size));
    ck_assert_int_eq(reading.status.code, POLC_BAD_FILE);
    ck_assert_msg(strstr(reading.status.message, refused[_i].message), "%s",
                  reading.status.message);
    heap_clear(&reading.heap);
}
END_TEST

START_TEST(a_header_past_the_limit_is_refused_unread) {
    Reading reading = {"\1\0\0\0\0\1\0\0{"};
    ck_assert(!tensor_file_parse(reading.bytes, (size_t)1 << 50, &reading.heap, &reading.file,
                                 &reading.status));
    ck_assert_ptr_nonnull(strstr(reading.status.message, "limit of 100000000 bytes"));
    ck_assert_ptr_null(reading.heap.blocks);
}
END_TEST

START_TEST(json_may_be_spelled_in_any_way) {
    Reading reading = {0};
    ck_assert(parse(
        &reading,
        "{ \"\\u00e9\\ud83d\\ude00\\n\" : {\n\t\"data_offsets\": [ 0, 1 ], "
        "\"shape\": [], \"dtype\": \"U8\" },\r\n"
        "\"__metadata__\": {\"format\": \"pt\"}, " TENSOR("empty", "F32", "0,3", "1,1") " }   ",
        "\7", 1));
    const StoredTensor *tensor = tensor_file_find(&reading.file, "\xc3\xa9\xf0\x9f\x98\x80\n");
    ck_assert_int_eq(reading.file.count, 2);
    ck_assert(tensor && tensor->ndim == 0 && tensor->data[0] == 7);
    heap_clear(&reading.heap);
}
END_TEST

START_TEST(halves_convert_exactly) {
    static const uint16_t halves[] = {0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00, 0x8000, 0x7e00};
    static const float expected[] = {1, -2.5f, 0x1p-24f, 65504, -INFINITY, -0.0f};
    Reading reading = {0};
    ck_assert(parse(&reading, "{" TENSOR("a", "F16", "7", "0,14") "}", halves, sizeof halves));
    const float *floats = stored_tensor_as(reading.file.tensors, (polc_dtype){POLC_FLOAT, 32, 1},
                                           &reading.heap, &reading.status);
    ck_assert_mem_eq(floats, expected, sizeof expected);
    ck_assert_float_nan(floats[6]);
    heap_clear(&reading.heap);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("safetensors");
    tcase_add_loop_test(tests, a_bad_file_is_refused, 0, sizeof refused / sizeof *refused);
    tcase_add_test(tests, a_header_past_the_limit_is_refused_unread);
    tcase_add_test(tests, json_may_be_spelled_in_any_way);
    tcase_add_test(tests, halves_convert_exactly);
    Suite *suite = suite_create("safetensors");
    suite_add_tcase(suite, tests);
    return suite;
}
