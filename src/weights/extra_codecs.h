#pragma once

#include <cstddef>
#include <span>

// One block at a time, for the types that the ggml we link does not have.
namespace gallop::codecs {

// Q2_0 and PQ2_0, which differ only in the length of a block.
void decode_two_bit(std::span<const std::byte> block, std::span<float> out);
void encode_two_bit(std::span<const float> values, std::span<std::byte> block);

void decode_ptq1_0(std::span<const std::byte> block, std::span<float> out);
void encode_ptq1_0(std::span<const float> values, std::span<std::byte> block);

void decode_f8_e4m3(std::span<const std::byte> block, std::span<float> out);
void encode_f8_e4m3(std::span<const float> values, std::span<std::byte> block);

}  // namespace gallop::codecs
