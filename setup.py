"""Builds the CPU kernels where it can. Everything else is in pyproject.toml."""

from setuptools import Extension, setup

FOLDER = "src/forethought/engine/native"

setup(
    ext_modules=[
        Extension(
            f"forethought.engine.native.{variant}_kernels",
            sources=[f"{FOLDER}/{name}.c" for name in ("attention", "layer", "linear")],
            depends=[f"{FOLDER}/{name}.h" for name in ("kernels", "vectors", "avx2", "avx512")],
            define_macros=[(f"WITH_{variant.upper()}", None)],
            extra_compile_args=["-O3", "-fopenmp", "-fno-strict-aliasing"],
            extra_link_args=["-fopenmp"],
            optional=True,
        )
        for variant in ("bf16", "avx512", "avx2")
    ]
)
