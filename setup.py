"""Builds the CPU kernels where it can. Everything else is in pyproject.toml."""

from setuptools import Extension, setup

FOLDER = "src/forethought/engine/native"

setup(
    ext_modules=[
        Extension(
            "forethought.engine.native.kernels",
            sources=[f"{FOLDER}/{name}.c" for name in ("attention", "elementwise", "linear")],
            depends=[f"{FOLDER}/vectors.h"],
            extra_compile_args=["-O3", "-fopenmp", "-fno-strict-aliasing"],
            extra_link_args=["-fopenmp"],
            optional=True,
        )
    ]
)
