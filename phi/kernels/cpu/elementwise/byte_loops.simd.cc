// The inner loops that go between bytes with a zero point and floats, or from bytes to bytes.
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/elementwise/byte_pair.h"
#include "phi/kernels/cpu/elementwise/float_loops.h"
#include "phi/kernels/cpu/vec/math.h"

namespace phi::inline v1::cpu {
namespace {

/// As many vectors of floats as make one of bytes.
constexpr int kGroup = 4;

std::byte* BlockOf(const LoopOperand& operand, std::int64_t block) {
  return operand.data + block * operand.step;
}

template <class Body>
PHI_INLINE void WithByteOrFloat(DType dtype, const Body& body) {
  if (dtype == DType::kInt8) return body(std::int8_t{});
  if (dtype == DType::kUInt8) return body(std::uint8_t{});
  body(float{});
}

const float* Floats(const LoopOperand& operand, std::int64_t block, float* buffer) {
  const std::byte* data = BlockOf(operand, block);
  if (operand.dtype == DType::kFloat32) return reinterpret_cast<const float*>(data);
  if (IsHalf(operand.dtype)) {
    ReadRun(operand.dtype, data, 1, kBlock, buffer);
  } else {
    WithByteOrFloat(operand.dtype, [&]<class T>(T) {
      for (int i = 0; i < kBlock; i += kLanes)
        Store(buffer + i, Load(reinterpret_cast<const T*>(data) + i));
    });
  }
  return buffer;
}

template <class F, class From, class To>
void ApplyToBlocks(const From* from, std::int64_t from_step, const float* scales,
                   const float* zero_points, To* to, std::int64_t blocks) {
  for (; blocks > 0; --blocks, from += from_step, to += kBlock) {
#pragma GCC unroll 1
    for (int first = 0; first < kBlock; first += kGroup * kLanes) {
      IntVec words[kGroup];
      Unroll<kGroup>([&](int i) __attribute__((always_inline)) {
        const int at = first + i * kLanes;
        const Vec result = F::Apply(Load(from + at), Load(scales + at), Load(zero_points + at));
        if constexpr (Byte<To>) {
          words[i] = __builtin_convertvector(result, IntVec);
        } else {
          Store(to + at, result);
        }
      });
      if constexpr (Byte<To>) StoreBits(to + first, isa::SaturateWords<To>(words));
    }
  }
}

// Bytes and float32 have loops of their own. 16-bit floats pass through a buffer.
template <class F>
void AffineLoop(const LoopArgs& args, std::int64_t blocks) {
  const LoopOperand& x = args.arguments[0];
  const LoopOperand& scale = args.arguments[1];
  const LoopOperand& zero_point = args.arguments[2];
  const LoopOperand& out = args.result;
  const bool is_regular =
      scale.step == 0 && zero_point.step == 0 && !IsHalf(x.dtype) && !IsHalf(out.dtype);
  const std::int64_t together = is_regular ? blocks : 1;
  alignas(64) std::array<std::array<float, kBlock>, 4> buffers;
  for (std::int64_t block = 0; block < blocks; block += together) {
    const float* scales = Floats(scale, block, buffers[0].data());
    const float* zero_points = Floats(zero_point, block, buffers[1].data());
    const void* from = IsHalf(x.dtype)
                           ? static_cast<const void*>(Floats(x, block, buffers[2].data()))
                           : BlockOf(x, block);
    void* to = IsHalf(out.dtype) ? static_cast<void*>(buffers[3].data()) : BlockOf(out, block);
    const std::int64_t step = x.step == 0 ? 0 : kBlock;
    WithByteOrFloat(x.dtype, [&]<class From>(From) {
      WithByteOrFloat(out.dtype, [&]<class To>(To) {
        ApplyToBlocks<F>(static_cast<const From*>(from), step, scales, zero_points,
                         static_cast<To*>(to), together);
      });
    });
    if (IsHalf(out.dtype)) WriteRun(buffers[3].data(), kBlock, out.dtype, BlockOf(out, block), 1);
  }
}

template <Byte T, class Combine>
void CombineBlocks(const BytePair pair, const LoopArgs args, std::int64_t blocks) {
  const auto apply = []<class F>(F, Vec x, BytePair::Affine affine) {
    return F::Apply(x, Broadcast(affine.scale), Broadcast(affine.zero_point));
  };
  for (std::int64_t block = 0; block < blocks; ++block) {
#pragma GCC unroll 1
    for (int first = 0; first < kBlock; first += kGroup * kLanes) {
      IntVec words[kGroup];
      Unroll<kGroup>([&](int i) __attribute__((always_inline)) {
        const auto real = [&](int argument) {
          const auto* bytes = reinterpret_cast<const T*>(BlockOf(args.arguments[argument], block));
          return apply(functors::DequantizeAffine(), Load(bytes + first + i * kLanes),
                       pair.arguments[argument]);
        };
        words[i] = __builtin_convertvector(
            apply(functors::QuantizeAffine(), Combine()(real(0), real(1)), pair.result), IntVec);
      });
      StoreBits(BlockOf(args.result, block) + first, isa::SaturateWords<T>(words));
    }
  }
}

}  // namespace

void CombineBytes(const BytePair& pair, const LoopArgs& args, std::int64_t blocks) {
  const auto combine = [&]<class T>(T) {
    pair.multiplies ? CombineBlocks<T, std::multiplies<>>(pair, args, blocks)
                    : CombineBlocks<T, std::plus<>>(pair, args, blocks);
  };
  args.result.dtype == DType::kInt8 ? combine(std::int8_t{}) : combine(std::uint8_t{});
}

Loop AffineLoopOf(std::string_view op) {
  return op == "quantize_affine" ? AffineLoop<functors::QuantizeAffine>
                                 : AffineLoop<functors::DequantizeAffine>;
}

void LookUpBytes(const std::uint8_t* table, const LoopArgs& args, std::int64_t blocks) {
  const LoopOperand from = args.arguments[0];
  const LoopOperand to = args.result;
  for (std::int64_t block = 0; block < blocks; ++block) {
    for (std::size_t i = 0; i < kBlock; i += sizeof(BitVec))
      StoreBits(BlockOf(to, block) + i,
                isa::LookUp(table, LoadBits<BitVec>(BlockOf(from, block) + i)));
  }
}

}  // namespace phi::inline v1::cpu
