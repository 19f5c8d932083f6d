// For code that both the host compiler and nvcc build.
#pragma once

#ifdef __CUDACC__
#define PHI_INLINE __host__ __device__ __forceinline__
#else
#define PHI_INLINE [[gnu::always_inline]] inline
#endif
