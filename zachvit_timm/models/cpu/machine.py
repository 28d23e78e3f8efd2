"""What this processor has, as far as the kernels care."""

import torch

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
_FEATURES: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()

X86 = _CAPABILITY in ("AVX2", "AVX512")
LANES = 16 if _CAPABILITY == "AVX512" else 8  # float32 values in a vector
BLOCK = 8  # the side of a transposed square; head sizes are a multiple of it
PANEL = 2 * LANES  # columns that a linear layer's product makes together
BFLOAT16 = LANES == 16 and bool(_FEATURES.get("avx512_bf16"))
SLOW_BLAS = bool(_FEATURES.get("sse4a"))  # only AMD has it, and there PyTorch's BLAS runs at under half speed
