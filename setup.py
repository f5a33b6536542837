"""Installs the folders that `hushtally` links to inside the one package."""

from setuptools import find_packages, setup

LINKED = {
    # Under a name of its own, so that `hushtally-client` can be installed beside the server.
    "hushtally.audit.python_client": "clients/python/hushtally_client",
    "hushtally.pipelines": "pipelines",
    "hushtally.transforms": "transforms",
}

setup(
    packages=sorted({*find_packages(include=["hushtally*"]), *LINKED}),
    package_dir={"hushtally": "hushtally", **LINKED},
    package_data={
        "hushtally": ["py.typed"],
        "hushtally.manifest": ["*.json", "templates/*"],
        "hushtally.dashboard": ["scripts/*.js", "templates/*"],
        "hushtally.wire": ["*.pyi"],
    },
    include_package_data=False,
)
