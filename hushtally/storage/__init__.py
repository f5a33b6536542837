"""Disks, buckets and brokers."""

from hushtally.storage.files import (
    FileInfo,
    canonical,
    delete,
    exists,
    folders_in,
    is_folder,
    join,
    links_to,
    names_in,
    read,
    reading,
    walk,
    write,
)

__all__ = [
    "FileInfo",
    "canonical",
    "delete",
    "exists",
    "folders_in",
    "is_folder",
    "join",
    "links_to",
    "names_in",
    "read",
    "reading",
    "walk",
    "write",
]
