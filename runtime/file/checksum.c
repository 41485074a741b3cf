#include "runtime/file/checksum.h"

/* remainders[k][b] is the CRC of the byte b followed by k zeros, so eight bytes go at once. */
typedef struct {
    uint32_t remainders[8][256];
} CrcTables;

static void fill_tables(CrcTables *tables) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int k = 0; k < 8; k++) {
            for (int bit = 0; bit < 8; bit++)
                crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
            tables->remainders[k][byte] = crc;
        }
    }
}

static uint32_t crc_update(const CrcTables *tables, uint32_t crc, const char *bytes, size_t size) {
    for (; size >= 8; bytes += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, bytes, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++)
            crc ^= tables->remainders[7 - k][(word >> (8 * k)) & 0xff];
    }
    for (size_t i = 0; i < size; i++)
        crc = (crc >> 8) ^ tables->remainders[0][(crc ^ (unsigned char)bytes[i]) & 0xff];
    return crc;
}

Checksum checksum_of(const TensorFile *file) {
    CrcTables tables;
    fill_tables(&tables);
    uint32_t sum = 0;
    for (int32_t i = 0; i < file->count; i++) {
        const StoredTensor *tensor = &file->tensors[i];
        uint32_t crc = crc_update(&tables, UINT32_MAX, tensor->name, strlen(tensor->name));
        sum += ~crc_update(&tables, crc, tensor->data, (size_t)tensor->bytes);
    }
    Checksum checksum;
    snprintf(checksum.digits, sizeof checksum.digits, "%08x", sum);
    return checksum;
}
