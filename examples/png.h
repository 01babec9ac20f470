// Writes an image as an uncompressed PNG, so that the examples need no library.
#pragma once
#include <cstdint>
#include <fstream>
#include <string>

namespace png {

inline std::string big_endian(uint32_t value) { return {char(value >> 24), char(value >> 16), char(value >> 8), char(value)}; }

inline std::string chunk(const char* type, const std::string& data) {
    uint32_t crc = ~0u;
    for (unsigned char byte : type + data) {
        crc ^= byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
    }
    return big_endian(data.size()) + type + data + big_endian(~crc);
}

// `pixels` holds four bytes for each: red, green, blue, alpha. A row is one deflate block, so it is under 64 KiB.
inline bool write(const char* path, const void* pixels, int width, int height) {
    std::string stream = "\x78\x01";
    uint32_t sum = 1, sum_of_sums = 0;
    for (int y = 0; y < height; y++) {
        std::string row = '\0' + std::string(static_cast<const char*>(pixels) + size_t(4) * width * y, 4 * width);
        size_t size = row.size();
        stream += {char(y == height - 1), char(size), char(size >> 8), char(~size), char(~size >> 8)};
        stream += row;
        for (unsigned char byte : row) sum = (sum + byte) % 65521, sum_of_sums = (sum_of_sums + sum) % 65521;
    }
    std::ofstream file(path, std::ios::binary);
    file << "\x89PNG\r\n\x1a\n"
         << chunk("IHDR", big_endian(width) + big_endian(height) + std::string{8, 6, 0, 0, 0})
         << chunk("IDAT", stream + big_endian(sum_of_sums << 16 | sum)) << chunk("IEND", "");
    return bool(file.flush());
}

}  // namespace png
