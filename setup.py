"""Installs the top-level `transforms` and `pipelines` folders inside the one package."""

from setuptools import find_packages, setup

setup(
    packages=sorted(
        {*find_packages(include=["hushtally*"]), "hushtally.pipelines", "hushtally.transforms"}
    ),
    package_dir={
        "hushtally": "hushtally",
        "hushtally.pipelines": "pipelines",
        "hushtally.transforms": "transforms",
    },
    package_data={
        "hushtally": ["py.typed"],
        "hushtally.manifest": ["*.json"],
        "hushtally.dashboard": ["scripts/*.js", "templates/*"],
        "hushtally.wire": ["*.pyi"],
    },
    include_package_data=False,
)
