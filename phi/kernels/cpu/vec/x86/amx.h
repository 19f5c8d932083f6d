// The tile registers of Intel's AMX, as gemm/tile_microkernel.h takes them.
//
// As assembly, since the code around it must run on processors that lack them, and since GCC's
// intrinsics do not tell the compiler which memory they touch.
#pragma once

#include "phi/kernels/cpu/vec/types.h"

namespace phi::inline v1::cpu::avx {

/// While it lives, tiles 0 to 3 are 16 rows of 16 sums, 4 and 5 are 16 rows of `depth` words, and 6
/// and 7 are `depth` rows of 16. `Sum` is float for words of two bfloat16s, and an integer for
/// words of four int8s.
template <class Sum>
class Amx {
 public:
  explicit Amx(std::int64_t depth) {
    const auto rows = static_cast<std::uint8_t>(depth);
    const auto bytes = static_cast<std::uint16_t>(4 * depth);
    const Shapes shapes = {
        1, {}, {64, 64, 64, 64, bytes, bytes, 64, 64}, {16, 16, 16, 16, 16, 16, rows, rows}};
    asm volatile("ldtilecfg %0" ::"m"(shapes));
  }
  // So that switching threads need not save them.
  ~Amx() { asm volatile("tilerelease" ::); }
  Amx(const Amx&) = delete;
  Amx& operator=(const Amx&) = delete;

  template <int kTile>
  PHI_INLINE void Zero() {
    asm volatile("tilezero %%tmm%c0" ::"i"(kTile));
  }

  /// Rows are `pitch` words apart.
  template <int kTile>
  PHI_INLINE void Load(const void* from, std::int64_t pitch) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(pitch), "i"(kTile) : "memory");
  }

  template <int kTile>
  PHI_INLINE void Store(void* to, std::int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(to), "r"(pitch), "i"(kTile) : "memory");
  }

  /// Adds the matrix product of tiles kA and kB to tile kSums.
  template <int kSums, int kA, int kB>
  PHI_INLINE void MultiplyAdd() {
    if constexpr (std::same_as<Sum, float>) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kA), "i"(kB));
    } else {
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kA), "i"(kB));
    }
  }

 private:
  struct alignas(64) Shapes {
    std::uint8_t palette;
    std::uint8_t reserved[15];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
  };
};

}  // namespace phi::inline v1::cpu::avx
